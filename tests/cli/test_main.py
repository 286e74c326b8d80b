import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from netviz.cli.main import main
from tests.pictures import gif_frames, mp4_frames
from tests.runs import drifting


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drifting(Path("run.npz"), metrics={"loss": ([0, 100], [1, np.nan])}, title="A \x1b[2J run")


def netviz(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", ["", *main.commands])
def test_every_help_has_an_example(command):
    assert f"netviz {command}" in netviz(f"{command} --help").output.partition("Example")[2]


def test_render_is_quiet_in_a_pipe_and_names_each_file_with_its_size():
    result = netviz("render run.npz --size 320x180 --duration 0.4")
    assert result.stderr == ""
    paths = [Path("outputs/run.mp4"), Path("outputs/run.gif")]
    assert result.stdout.splitlines() == [f"Wrote {p} ({p.stat().st_size / 1000:.1f} kB)" for p in paths]


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("render gone.npz", 1, "gone.npz"),
        ("render run.npz --fps 0", 2, "--fps must be"),
        ("render run.npz --metrics f1", 1, "No metric is called 'f1'"),
        ("info gone.npz", 1, "gone.npz"),
    ],
)
def test_errors_are_short_and_name_the_cause(line, code, cause):
    result = netviz(line)
    assert (result.exit_code, cause in result.stderr) == (code, True)
    assert len(result.stderr.splitlines()) <= 4


def test_info_as_text_and_as_strict_json():
    text = netviz("info run.npz").output
    assert "Snapshots: 11, steps 0 to 100" in text
    assert "weight 4×3, bias 4; relu" in text
    assert "A  [2J run" in text
    facts = json.loads(netviz("info run.npz --json").output, parse_constant=pytest.fail)
    assert [layer["name"] for layer in facts["layers"]] == ["fc1", "fc2"]
    assert facts["metrics"]["loss"]["last"] is None


def test_the_demo_goes_from_nothing_to_films_and_a_report():
    assert "256 of 256 training sums right" in netviz("demo").output
    assert sorted(path.suffix for path in Path("outputs").iterdir()) == [".gif", ".html", ".mp4", ".npz"]
    assert len(mp4_frames("outputs/adder.mp4", every=30)) == 10
    assert sum(delay for _, delay in gif_frames("outputs/adder.gif", pictures=False)) == 12_000
    assert Path("outputs/adder.gif").stat().st_size < 5e6
