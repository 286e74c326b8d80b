import ast
import subprocess
import sys
from pathlib import Path

import pytest

import netviz
from tests.runs import drifting

PACKAGE = Path(netviz.__file__).parent
# Each folder may import these, and whatever they may.
DIRECT = {
    "runfile": set(),
    "maths": set(),
    "recording": {"runfile", "maths", "torch"},
    "tasks": {"recording"},
    "analysis": {"runfile", "maths"},
    "wording": {"analysis"},
    "drawing": {"wording", "matplotlib"},
    "film": {"drawing", "av"},
    "reports": {"film", "imageio"},
}
FRONT = {"api", "cli"}
WATCHED = {*DIRECT, *FRONT, "torch", "matplotlib", "av", "imageio"}


def allowed(name):
    return {name}.union(*map(allowed, DIRECT.get(name, ())))


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_folder_has_a_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == {*DIRECT, *FRONT}


@pytest.mark.parametrize("folder", DIRECT)
def test_imports_run_one_way(folder):
    for file in (PACKAGE / folder).rglob("*.py"):
        found = {name.removeprefix("netviz.").split(".")[0] for name in imports(file)}
        assert found & WATCHED <= allowed(folder), file


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import netviz.cli.main", ["numpy", "torch", "matplotlib"]),
        ("netviz.render('run.npz', 'a.gif', size='320x180', duration=0.2)", ["torch", "matplotlib.pyplot"]),
        ("netviz.Recorder", ["matplotlib", "av"]),
    ],
)
def test_each_half_loads_only_what_it_needs(tmp_path, code, absent):
    drifting(tmp_path / "run.npz")
    check = f"import sys, netviz; {code}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=tmp_path, text=True).strip() == "[]"
