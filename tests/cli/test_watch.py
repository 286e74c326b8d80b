import subprocess
import sys
import time

import pytest

import netviz
from netviz.api.watch import Follower
from netviz.options import parse_options
from tests.sources.test_arrays import Student


def test_it_waits_for_a_run_and_ends_with_its_last_picture(tmp_path):
    command = [sys.executable, "-m", "netviz", "watch", "run.npz", "-o", "now.png", "--size", "640x360"]
    student, picture = Student(), tmp_path / "now.png"
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert "now.png" in watcher.stdout.readline()
            with student.recorder(tmp_path / "run.npz") as rec:
                student.train(rec, 3)
                while not picture.exists() and watcher.poll() is None:
                    time.sleep(0.1)
                early = picture.read_bytes()
                student.train(rec, 30)
            assert watcher.wait(120) == 0
        finally:
            watcher.kill()
    netviz.render(tmp_path / "run.npz", tmp_path / "end.png", size="640x360")
    assert early != picture.read_bytes() == (tmp_path / "end.png").read_bytes()


def test_it_follows_a_run_that_is_restarted_and_draws_nothing_twice(tmp_path):
    follower, student = Follower(tmp_path / "run.npz", parse_options(size="320x180")), Student()
    assert follower.picture() is None
    for steps in (9, 4):
        with student.recorder(tmp_path / "run.npz") as rec:
            student.train(rec, steps)
        assert follower.picture() and follower.run.steps[-1] == steps
        assert follower.picture() is None


def test_live_outside_a_notebook_points_to_the_command(tmp_path):
    with pytest.raises(netviz.NetvizError, match="netviz watch"):
        Student().recorder(tmp_path / "run.npz", live=True)
    assert not list(tmp_path.iterdir())
