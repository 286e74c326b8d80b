import subprocess
import sys

import pytest

from tests.runs import drifting

SCRIPT = """
import netviz, netviz.cli.main
{}
from matplotlib.lines import Line2D
line = Line2D([], [])
line.set(lw=7)
print(line.get_linewidth(), "solid_joinstyle" in Line2D.set.__doc__ + Line2D.__init__.__doc__)
"""


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("netviz.cli.main.main(['render', 'run.npz', '-o', 'a.png'], standalone_mode=False)", "7.0 False"),
        ("netviz.render('run.npz', 'a.png')", "7.0 True"),
    ],
)
def test_only_the_command_does_without_the_docstrings_of_matplotlib(tmp_path, code, printed):
    drifting(tmp_path / "run.npz")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT.format(code)], cwd=tmp_path, text=True)
    assert output.splitlines()[-1] == printed
