"""Crashes, full disks, old runs, second recorders, forks and notebooks."""

import errno
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import netviz
from netviz.basics.files import UnbufferedFile
from netviz.recording import process, recording
from tests.recording.zoo import mlp, record, train

X = torch.randn(5, 4, generator=torch.Generator().manual_seed(1))

# No optimizer: making one takes longer than all the rest.
SCRIPT = """
import sys, time, torch, netviz
model = torch.nn.Linear(4, 2)
recorders = [netviz.Recorder(model, path=path, every=1000) for path in sys.argv[1:]]
for step in range(1, 8):
    time.sleep(1.1 * (step == 7))
    for rec in recorders:
        rec.step()
        rec.log(loss=step)
assert "matplotlib" not in sys.modules
"""


def files(path):
    return sorted(file.name for file in path.parent.iterdir())


def awaited(path, ready):
    """The run, once `ready` holds of it."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if ready(run := netviz.load(path)):
                return run
        except netviz.NetvizError:
            pass
        time.sleep(0.02)
    raise TimeoutError


def started(path, **options):
    model = mlp(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    rec = netviz.Recorder(model, optimizer, path, **options)
    return rec, lambda steps: train(model, optimizer, steps, X, recorder=rec)


@pytest.mark.cpu_only("it runs in a process of its own")
def test_a_stalled_and_then_killed_run_keeps_its_last_step(path):
    with subprocess.Popen([sys.executable, "-c", SCRIPT + "time.sleep(200)", path]) as child:
        try:
            awaited(path, lambda run: run.metrics and run.metrics["loss"].steps[-1] == run.steps[-1] == 7)
            with pytest.raises(netviz.NetvizError, match="Another recorder is writing"):
                started(path, overwrite=True)
        finally:
            child.kill()
    journal = path.with_name("run.npz.journal").read_bytes()
    assert netviz.load(path).steps.tolist() == [0, 7]
    record(path, mlp(4, 2), X)
    assert files(path) == ["run-1.npz.draft", "run-1.npz.journal", "run.npz"]
    assert path.with_name("run-1.npz.journal").read_bytes() == journal
    assert netviz.load(path.with_name("run-1.npz")).metrics["loss"].values.tolist() == list(range(1, 8))


@pytest.mark.cpu_only("it runs in a process of its own")
def test_an_uncaught_exception_still_finishes_the_files(path):
    script = SCRIPT.replace("1.1", "0") + "import os; os.chdir('..'); raise KeyboardInterrupt"
    subprocess.run([sys.executable, "-c", script, "a.npz", "b.npz"], cwd=path.parent, capture_output=True)
    run = netviz.load(path.with_name("b.npz"))
    assert (files(path), run.steps.tolist(), run.header.state) == (["a.npz", "b.npz"], [0, 7], "interrupted")


@pytest.mark.cpu_only("the journal gains a record at each tick, and the stand-in is slow")
def test_a_live_run_can_be_read_at_once_and_stays_readable(path, monkeypatch):
    monkeypatch.setattr(recording, "FRESH", 0)
    monkeypatch.setattr(recording, "PROVISIONAL_SHARE", float("inf"))
    rec, step = started(path, every=1000, listen=False)
    assert netviz.load(path).steps.tolist() == [0]
    step(3)
    live = awaited(path, lambda run: run.steps[-1] == 3)
    size = path.with_name("run.npz.journal").stat().st_size
    step(200)
    awaited(path, lambda run: run.steps[-1] == 203)
    assert path.with_name("run.npz.journal").stat().st_size < size + 200 * 30, "provisional snapshots pile up"
    rec.close()
    assert (live.tables["steps"].read().tolist(), live.header.state) == ([0, 3], "recording")
    assert netviz.load(path).steps.tolist() == [0, 203]


def test_an_old_run_is_moved_aside_unless_it_is_overwritten(path, capsys):
    for steps in (1, 2, 3):
        record(path, mlp(4, 2), X, steps=steps)
    assert f"Moved the earlier {path} to {path.with_name('run-2.npz')}" in capsys.readouterr().err
    record(path, mlp(4, 2), X, steps=4, overwrite=True)
    assert {name: netviz.load(path.with_name(name)).steps[-1] for name in files(path)} == {
        "run-1.npz": 1,
        "run-2.npz": 2,
        "run.npz": 4,
    }


@pytest.mark.parametrize("failure", ["before the first step", "a full disk"])
def test_a_run_is_overwritten_only_by_one_that_succeeds(path, failure, monkeypatch, capsys, recwarn):
    record(path, mlp(4, 2), X, steps=3)
    rec, step = started(path, overwrite=True)
    if failure == "a full disk":
        step(2)
        monkeypatch.setattr(UnbufferedFile, "put", no_space)
    rec.close(interrupted=failure == "before the first step")
    assert netviz.load(path.with_name("run-1.npz")).steps[-1] == 3
    assert "Moved the earlier" in capsys.readouterr().err


def test_a_second_recorder_is_refused_and_the_first_goes_on(path):
    rec, step = started(path)
    with rec:
        with pytest.raises(netviz.NetvizError, match="Another recorder is writing"):
            started(path.parent / "." / ".." / path.parent.name / "run.npz")
        step(2)
    assert (files(path), netviz.load(path).steps[-1]) == (["run.npz"], 2)


def test_a_notebook_cell_takes_over_from_its_interrupted_self(path, monkeypatch):
    monkeypatch.setattr(process, "notebook_cell", lambda: 1)
    _, step = started(path)
    step(3)
    monkeypatch.setattr(process, "notebook_cell", lambda: 2)
    second, _ = started(path)
    second.close()
    old = netviz.load(second.moved_to)
    assert (old.steps[-1], old.header.state) == (3, "interrupted")


def test_a_notebook_cell_leaves_a_training_thread_alone(path, monkeypatch):
    monkeypatch.setattr(process, "notebook_cell", lambda: 1)
    rec, step = started(path)
    stepped, finish = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (step(1), stepped.set(), finish.wait(60)))
    with rec:
        thread.start()
        stepped.wait(60)
        monkeypatch.setattr(process, "notebook_cell", lambda: 2)
        with pytest.raises(netviz.NetvizError, match="Another recorder"):
            started(path)
        finish.set()
        thread.join()


def test_a_full_disk_warns_once_keeps_what_there_is_and_lets_training_go_on(path, monkeypatch):
    rec, step = started(path, every=1)
    step(3)
    awaited(path, lambda run: run.steps[-1] == 3)
    put = UnbufferedFile.put

    def full(file, data):
        put(file, data[:5])
        no_space()

    monkeypatch.setattr(UnbufferedFile, "put", full)
    monkeypatch.setattr("zipfile.ZipFile.open", no_space)
    with pytest.warns(RuntimeWarning, match="No space left on device") as caught:
        step(2)
        rec._adapter.logbook.writer.flush()
        step(5)
        rec.close()
    assert (len(caught), files(path)) == (1, ["run.npz.draft", "run.npz.journal"])
    assert netviz.load(path).steps.tolist() == [0, 1, 2, 3]


def test_closing_writes_no_snapshot_again_and_a_full_disk_then_loses_none(path, monkeypatch):
    rec, step = started(path, every=1)
    step(3)
    draft = path.with_name("run.npz.draft").stat()
    rec.close()
    assert os.path.samestat(draft, path.stat())

    rec, step = started(path, every=1, overwrite=True)
    step(3)
    monkeypatch.setattr("zipfile.ZipFile.open", no_space)
    with pytest.warns(RuntimeWarning, match="No space left on device"):
        rec.close()
    assert netviz.load(path).steps.tolist() == [0, 1, 2, 3]


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_its_own_failure_never_raises_even_where_warnings_do(path, monkeypatch, capsys):
    rec, step = started(path, every=1)
    step(2)
    monkeypatch.setattr("netviz.recording.capture.snapshots.fetch", no_space)
    step(2)
    rec.close()
    run = netviz.load(path)
    assert capsys.readouterr().err.count("stopped recording") == 1
    assert (run.steps[-1], run.header.state, files(path)) == (2, "interrupted", ["run.npz"])


@pytest.mark.parametrize("name", ["a b/run 12:30.npz", "训练/运行.npz", "no-extension", "[x]*.npz"])
def test_odd_paths(tmp_path, name):
    if os.name == "nt" and set(name) & set(":*"):
        pytest.skip("Windows has no such names")
    assert record(tmp_path / name, mlp(4, 2), X).steps[-1] == 2
    assert files(tmp_path / name) == [Path(name).name]


@pytest.mark.parametrize("name", [".", "file/run.npz", "x" * 300, "x" * 250])
def test_a_path_that_cannot_be_written_fails_at_once(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(netviz.NetvizError, match="Cannot write"):
        started(tmp_path / name)
    assert files(tmp_path / "file") == ["file"]


def test_a_read_only_folder_fails_at_once_and_its_run_still_opens(path):
    record(path, mlp(4, 2), X)
    path.parent.chmod(0o555)
    try:
        if os.access(path.parent, os.W_OK):
            pytest.skip("this user may write anywhere")
        with pytest.raises(netviz.NetvizError, match="Cannot write"):
            started(path)
        assert netviz.load(path).steps[-1] == 2
    finally:
        path.parent.chmod(0o755)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will create")
def test_forked_workers_neither_write_nor_hold_the_run(path):
    rec, step = started(path)

    def collate(batch):
        rec.close()
        return batch

    loader = DataLoader(
        range(4), num_workers=1, persistent_workers=True, multiprocessing_context="fork", collate_fn=collate
    )
    with rec:
        for _ in loader:
            step(1)
    assert netviz.load(path).metrics["loss"].steps.tolist() == [1, 2, 3, 4]
    record(path, mlp(4, 2), X)  # while the worker still lives
    assert files(path) == ["run-1.npz", "run.npz"]
