import base64
from pathlib import Path

import pytest
from click.testing import CliRunner

from netviz.cli.main import main
from netviz.film import writing
from tests.runs import drifting

QUICK = ["--size", "320x180", "--duration", "0.2"]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drifting(tmp_path / "run.npz")
    return lambda *words: CliRunner().invoke(main, ["report", *words, *QUICK])


def test_the_default_is_a_page_in_outputs(report):
    assert report("run.npz").output.startswith(f"Wrote {Path('outputs', 'run.html')} (")
    assert [path.name for path in Path("outputs").iterdir()] == ["run.html"]


def test_page_and_films_come_from_one_pass(report, monkeypatch):
    passes, film = [], writing.film
    monkeypatch.setattr(writing, "film", lambda *arguments: passes.append(film(*arguments)))
    result = report("run.npz", "-o", "a.gif", "-o", "a.html", "-o", "a.mp4")
    assert [line.split()[1] for line in result.output.splitlines()] == ["a.gif", "a.html", "a.mp4"]
    assert len(passes) == 1
    assert base64.b64encode(Path("a.mp4").read_bytes()) in Path("a.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["missing.npz"], 1, "no such file"),
        (["run.npz", "-o", "run.npz"], 1, "is an input"),
        (["run.npz", "-o", "talk.key"], 1, ".html, .pptx"),
        (["run.npz", "-o", "run.npz/talk.pptx"], 1, "Cannot write"),
        (["run.npz", "-o", "a.html", "-o", "a.mp4", "--at", "5000"], 1, "outside the run"),
        (["run.npz", "-o", "a.gif"], 1, "use render"),
        (["run.npz"] * 5 + ["-o", "a.html"], 1, "up to 4 runs"),
        (["run.npz", "--theme", "pink"], 2, "dark or light"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(report, words, code, cause):
    result = report(*words)
    assert (result.exit_code, cause in result.output) == (code, True), result.output
    assert [path.name for path in Path().iterdir()] == ["run.npz"]
