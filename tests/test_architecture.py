import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import netviz
from tests.runs import drifting

PACKAGE = Path(netviz.__file__).parent
# Each folder may import these, and whatever they may.
DIRECT = {
    "basics": set(),
    "maths": {"basics"},
    "runfile": {"maths"},
    "recording": {"runfile", "maths", "torch"},
    "tables": {"basics"},
    "tasks": {"recording", "tables"},
    "sources": {"recording", "tables"},
    "analysis": {"runfile", "maths"},
    "wording": {"analysis"},
    "drawing": {"wording", "matplotlib", "imageio"},
    "film": {"drawing", "av"},
    "reports": {"film"},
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
        ("netviz.Recorder; import netviz.recording.torch_adapter", ["matplotlib", "av"]),
    ],
)
def test_each_half_loads_only_what_it_needs(tmp_path, code, absent):
    drifting(tmp_path / "run.npz")
    check = f"import sys, netviz; {code}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=tmp_path, text=True).strip() == "[]"


SOURCES = {file: ast.parse(file.read_text(encoding="utf-8")) for file in PACKAGE.rglob("*.py")}


def nodes(kind):
    return [
        (file, node) for file, tree in SOURCES.items() for node in ast.walk(tree) if isinstance(node, kind)
    ]


def test_folders_are_small_and_classes_say_what_they_are():
    assert max(Counter(file.parent for file in SOURCES if file.stem != "__init__").values()) <= 15
    classes = [node for _, node in nodes(ast.ClassDef)]
    assert [node.name for node in classes if not ast.get_docstring(node)] == []
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []


def test_only_the_command_line_knows_flags():
    texts = [(file, node.value) for file, node in nodes(ast.Constant) if isinstance(node.value, str)]
    assert {file.parent.name for file, text in texts if re.search(r"(^|\s)--[a-z]", text)} == {"cli"}


def test_one_module_uses_what_is_private_to_torch():
    own = {node.name for _, node in nodes(ast.FunctionDef)} | {"_getframe"}
    own |= {node.attr for _, node in nodes(ast.Attribute) if ast.unparse(node.value) == "self"}
    private = [
        (f, n.attr) for f, n in nodes(ast.Attribute) if re.match("_[^_]", n.attr) and n.attr not in own
    ]
    # python-pptx and openpyxl have no public way to these.
    office = {"_content_type", "_worksheet_path"}
    assert {file.name for file, name in private if name not in office} == {"torch_private.py"}


def test_only_the_writer_writes_runs():
    users = [
        f
        for f in [*SOURCES, *Path(__file__).parent.rglob("*.py")]
        if any(n.startswith("netviz.runfile.writing.files") for n in imports(f))
    ]
    assert [file.name for file in users] == ["writer.py"]


def module_name(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def running_imports(node):
    """What is imported anywhere below this node, except for the type checker alone."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from running_imports(child)


def circle_among(trees):
    """Modules that import each other in a circle, or an empty list."""
    graph = {
        module: {name if name in trees else name.rpartition(".")[0] for name in running_imports(tree)}
        for module, tree in trees.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_circle():
    assert circle_among({module_name(file): tree for file, tree in SOURCES.items()}) == []


@pytest.mark.parametrize(
    ("source", "is_circle"),
    [
        ("from p import b", True),
        ("def late():\n    from p.b import name", True),
        ("if TYPE_CHECKING:\n    import p.b", False),
    ],
)
def test_a_circle_is_found_inside_a_function_and_not_among_types(source, is_circle):
    assert bool(circle_among({"p.a": ast.parse(source), "p.b": ast.parse("import p.a")})) == is_circle
