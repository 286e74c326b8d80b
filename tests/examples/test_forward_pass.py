import runpy
from pathlib import Path

import imageio.v3 as iio

SCRIPT = Path(__file__).parents[2] / "examples" / "forward_pass.py"


def test_the_ways_agree_and_are_charted(tmp_path, capsys):
    main = runpy.run_path(SCRIPT)["main"]
    main.__globals__["EXAMPLES"] = 8
    main(tmp_path / "chart.png")
    assert "agree" in capsys.readouterr().out
    assert iio.imread(tmp_path / "chart.png").shape[:2] == (360, 960)
