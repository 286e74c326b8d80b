"""Under `netviz run`, a script lives and ends as it does under Python."""

import os
import re
import subprocess
import sys

import pytest

import netviz

TRAINING = """
import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def train(steps):
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.ones(3, 2)).square().mean().backward()
        optimizer.step()
"""
HABITS = """
import atexit, gc, gzip, os, signal, sys, threading, time
log, packed = open("log.csv", "w"), gzip.open("log.gz", "wt")
def note(line):
    print(line, file=log)
class Last:
    def __del__(self):
        print("finalised")
last = Last()
last.cycle = last
atexit.register(lambda: print("at exit", sys.modules["__main__"].note is note, file=sys.stderr))
threading.Thread(target=lambda: (time.sleep(0.2), note("a thread"))).start()
for line in range(100):
    note(line)
print(gc.get_threshold(), gc.get_freeze_count(), gc.isenabled(), signal.getsignal(signal.SIGTERM))
print(sys.stdout.encoding, sys.stdout.errors, sys.argv, sys.path[0], __file__, __package__)
print(sorted(globals().keys() - {"__cached__"}))
print(type(__builtins__), type(__loader__), __spec__ and __spec__.name, sys.stdin.read())
"""
ENDINGS = (
    "pass",
    "sys.exit(3)",
    "sys.exit('no data')",
    "raise KeyboardInterrupt",
    "raise EOFError from ValueError()",
    "raise BrokenPipeError(32, 'Broken pipe')",
    "sys.excepthook = lambda kind, *_: print(kind); 1 / 0",
    "def (",
)


def ending(folder, source, *arguments, **options):
    """All that a script leaves behind, less what netviz says and writes."""
    (folder / "train.py").write_text(source)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        input="typed",
        capture_output=True,
        text=True,
        **options,
    )
    logs = {file.name: file.stat().st_size for file in folder.glob("log.*")}
    errors = done.stderr.splitlines()
    said = [line for line in errors if line.startswith("netviz ") or re.match(r"  .*: (from|none,) ", line)]
    return (done.returncode, done.stdout, [line for line in errors if line not in said], logs), said


@pytest.mark.parametrize("last_line", ENDINGS)
def test_files_streams_status_and_exit_handlers(tmp_path, last_line):
    alone, _ = ending(tmp_path, HABITS + last_line, "train.py", "-h")
    assert ending(tmp_path, HABITS + last_line, "-m", "netviz", "run", "train.py", "-h")[0] == alone


def test_only_netviz_s_own_warnings_are_bare_sentences(tmp_path):
    source = f"{TRAINING}import warnings\nwarnings.warn('mine')\nexamples = torch.ones(3, 7) * 9\ntrain(3)"
    alone, _ = ending(tmp_path, source, "train.py")
    left, said = ending(tmp_path, source, "-m", "netviz", "run", "--probe", "examples", "train.py")
    assert left == alone and said[0].startswith("netviz goes on without the probe.")


def test_a_module(tmp_path):
    alone, _ = ending(tmp_path, HABITS, "-m", "train", "-h")
    assert ending(tmp_path, HABITS, "-m", "netviz", "run", "-m", "train", "-h")[0] == alone


def test_a_training_that_goes_on_in_a_thread_and_at_exit_and_leaves_its_folder(tmp_path):
    source = f"""{TRAINING}{HABITS}
threading.Thread(target=lambda: (time.sleep(0.3), train(3))).start()
atexit.register(train, 2)
os.mkdir("gone"), os.chdir("gone"), os.name == "nt" and os.chdir(".."), os.rmdir(f"{{sys.path[0]}}/gone")
"""
    alone, _ = ending(tmp_path, source, "train.py")
    watched, said = ending(tmp_path, source, "-m", "netviz", "run", "train.py")
    assert watched == alone and alone[3]["log.csv"] > 290
    assert "run.npz" in said[0] and netviz.load(tmp_path / "run.npz").steps[-1] == 5


def test_overwrite_keeps_the_old_run_if_nothing_trains(tmp_path):
    (tmp_path / "run.npz").write_text("earlier")
    source = TRAINING + "model(torch.ones(2)).backward(); open('no-data.csv')"
    _, said = ending(tmp_path, source, "-m", "netviz", "run", "--overwrite", "train.py")
    assert "recorded nothing" in said[0]
    assert {file.name: file.read_text() for file in tmp_path.glob("*.npz*")} == {"run.npz": "earlier"}


def test_on_a_full_disk_it_claims_only_the_steps_that_it_wrote(tmp_path):
    resource = pytest.importorskip("resource")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))}
    (status, *_), said = ending(tmp_path, TRAINING + "train(300)", "-m", "netviz", "run", "train.py", **limit)
    written = netviz.load(tmp_path / "run.npz").steps[-1]
    assert status == 0 and f"only up to step {written} of 300" in said[-1]


def test_nothing_of_netviz_lands_in_the_logs_of_a_model_that_writes_them(tmp_path):
    source = """
import logging, sys, torch
logging.basicConfig(filename="log.debug", level=logging.DEBUG)
log, logger, sys.stderr = open("log.csv", "w"), logging.getLogger("net"), open("log.errors", "w")
class Net(torch.nn.Linear):
    def forward(self, x):
        print(len(x), file=log), print("forward"), log.write("again"), logger.info("forward")
        with open("log.more", "a") as more:
            more.write("forward")
        return super().forward(x)
model, x, y = Net(2, 2), torch.ones(3, 2), torch.ones(3).long()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(20):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""
    alone, _ = ending(tmp_path, source, "train.py")
    for file in tmp_path.glob("log.*"):
        file.unlink()
    assert ending(tmp_path, source, "-m", "netviz", "run", "train.py")[0] == alone
    assert alone[3]["log.csv"] >= 140 and netviz.load(tmp_path / "run.npz").header.untraced is None
