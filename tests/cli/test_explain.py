import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import netviz
from netviz.cli.main import main
from tests.chains import recorded_task
from tests.pictures import mp4_frames


@pytest.fixture(autouse=True)
def xor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return recorded_task(Path("run.npz"), task="xor", steps=5)


def explain(line):
    return CliRunner().invoke(main, ["explain", "run.npz", *shlex.split(line)])


def test_a_film_plays_every_page_for_four_seconds():
    result = explain("--example 1,0 --size 320x180 --fps 2")
    assert "Wrote outputs/run-explain.gif" in result.output.replace("\\", "/")
    film = np.array(mp4_frames("outputs/run-explain.mp4"))
    assert film.shape == (8 * 4 * 2, 180, 320, 3) and (film[0] != film[-1]).any()


def test_a_still_shows_the_last_page_of_the_act(xor):
    netviz.explain(xor, "answer.svg", example="1,0", act="forward", title="$5 <b>")
    svg = Path("answer.svg").read_text(encoding="utf-8")
    assert "page 3 of 8" in svg and "$5 &lt;b&gt;" in svg and "chain rule" not in svg


def test_without_a_target_it_plays_the_first_act_and_says_why():
    result = explain("--input 0.2,1.5 -o last.svg")
    assert "--expected" in result.output
    assert "page 3 of 4" in Path("last.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--page 9", "pages 1 to 8"),
        ("--act encore", "forward, backward, update"),
        ("--input 0,1 --act update", "there is no target"),
        ("--at 0,5", "one step"),
        ("--at 99", "steps 0 to 5"),
        ("--duration 0", "--duration"),
        ("--size 2000x800", "twice as wide"),
        ("-o run.npz", "is an input"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(line, cause):
    result = explain(line)
    assert isinstance(result.exception, SystemExit) and cause in result.output
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["run.npz"]
