"""What Windows, its shells and a cluster's file system do otherwise. `.ci/wine` runs these on Windows."""

import errno
import gc
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

import netviz
from netviz.cli import shell
from netviz.runfile.writing.lock import RunLock
from tests.chains import recorded_task
from tests.pictures import QUICK
from tests.runs import drifting


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONIOENCODING"}
    done = subprocess.run(
        [sys.executable, "-m", "netviz", *words], capture_output=True, env=environment | variables
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_loaded_run_does_not_block_its_path_and_stays_readable(overwrite):
    path, weights = Path("运行.npz"), [np.zeros((2, 1))]
    loaded = []
    for steps in (3, 5):
        with netviz.Recorder(lambda: weights, path=path, overwrite=overwrite) as rec:
            for _ in range(steps):
                weights[0] += 1
                rec.step()
            rec._adapter.logbook.writer.flush()
            loaded.append(netviz.load(path))  # as `netviz watch` holds the journal
        loaded.append(netviz.load(path))
    assert [run.values[-1][0] for run in loaded] == [2, 3, 7, 8]
    assert loaded[2].reload().header.state == "finished"
    del loaded
    gc.collect()
    assert len(list(Path().iterdir())) == (1 if overwrite else 2)


def test_piped_output_holds_any_name():
    netviz.Recorder(lambda: [np.ones((2, 1))], title="甲 δ").close()
    assert "甲 δ" in command("info", "run.npz", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0").decode()
    assert b"\\u7532" in command("info", "run.npz", PYTHONIOENCODING="cp1252")


def test_a_pattern_of_layers_is_not_one_of_files_and_a_pattern_of_runs_is():
    for name in ("hidden-a.npz", "hidden-b.npz"):
        recorded_task(Path(name), task="xor", steps=2)
    command("render", "hidden*.npz", "--layers", "hidden*", "-o", "a.svg")
    assert "hidden-a" in Path("a.svg").read_text("utf-8") and "hidden-b" in Path("a.svg").read_text("utf-8")


def test_commands_are_quoted_as_the_systems_shell_reads_them():
    words = ["my table.csv", "8,8", "encoder.*", "#0b1e3a", "a&b", 'say "hi"', "C:\\my runs\\", "", "it's"]
    line = shell.command_line([sys.executable, "-c", "import sys; print(sys.argv[1:])", *words])
    assert subprocess.check_output(line, shell=True, text=True).strip() == repr(words)


def test_windows_gets_double_quotes(monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    assert shell.as_flag("data", "my table.csv") == '--data "my table.csv"'
    assert shell.as_flag("data", r"C:\tables\a.csv") == r"--data C:\tables\a.csv"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no flock")
@pytest.mark.parametrize("refusal", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_one_recorder_works_and_a_second_is_refused(monkeypatch, refusal):
    without_flock = f"import fcntl\ndef flock(*_): raise OSError({refusal}, 'no locks')\n"
    exec(without_flock, names := {})
    monkeypatch.setattr("fcntl.flock", names["flock"])
    second = "import netviz, numpy; netviz.Recorder(lambda: [numpy.ones((2, 1))]).close()"

    def other_process():
        code = f"{without_flock}fcntl.flock = flock\n{second}"
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr

    with closing(RunLock(Path("run.npz"))):
        assert "Another recorder is writing run.npz" in other_process()
    assert other_process() == "" and [file.name for file in Path().iterdir()] == ["run.npz"]


def test_an_mp4_beyond_level_5_1_says_so():
    run = drifting(Path("run.npz"))
    assert "level" not in str(netviz.render(run, "a.mp4", **QUICK))
    for fps, within in ((30, True), (60, False)):
        result = netviz.render(run, "a.mp4", size="4k", fps=fps, duration=0.01, panels="none")
        with av.open("a.mp4") as film:
            assert (film.streams.video[0].codec_context.extradata[3] <= 51) == within
        assert ("PowerPoint and Media Player" in str(result)) != within
