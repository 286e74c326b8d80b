import importlib
from pathlib import Path

import imageio.v3 as iio

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_ways_agree_and_are_charted(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    script = importlib.import_module("forward_pass")
    monkeypatch.setattr(script, "EXAMPLES", 8)
    script.main(tmp_path / "chart.png")
    assert "agree" in capsys.readouterr().out
    assert iio.imread(tmp_path / "chart.png").shape[:2] == (360, 960)
