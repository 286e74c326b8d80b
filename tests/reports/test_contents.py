"""What the reports say, for the runs that are easy to get wrong."""

import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest

from netviz.api.render import render
from netviz.api.report import report
from netviz.cli.shell import report_commands
from netviz.drawing.plot import Axis
from netviz.options import parse_options
from netviz.reports.layers import gradient_norm, pooled
from netviz.reports.plots import line
from netviz.runfile.header import Edge, Node, ParameterInfo, ProbeInfo
from netviz.wording.verdict import caveats, summaries, verdict_table
from tests.runs import build, dense, drifting, probe_tables


def diverged(path):
    weights = np.ones((4, 2, 2)) * np.array([1, 1e30, np.inf, np.nan])[:, None, None]
    losses = {"loss": ([0, 10, 20, 30], [1, 1e38, np.inf, np.nan])}
    return dense(path, [weights], metrics=losses, gradients=weights.reshape(4, 4))


def partly_stored(path):
    info = ParameterInfo("fc1.weight", (2, 1000), (None, (3, 500)))
    statistics = np.float32([[[0, 0.25, -1, 1, np.nan]], [[0, 0.75, -2, 2, 7]]])
    nodes = (Node("fc1", "dense", 2, {"weight": "fc1.weight"}),)
    tensors, tables = {"fc1.weight": np.ones((2, 2, 2))}, {"statistics": statistics}
    return build(path, tensors, nodes, [], tables=tables, parameters=(info,), state="interrupted")


def regression(path):
    tables = probe_tables([0], np.ones((2, 1, 8, 8)), np.zeros((2, 1)), [[[2], [-2]]], held_out=True)
    return drifting(path, (64, 1), snapshots=1, tables=tables, probe=ProbeInfo("values", population=90))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (diverged, ["Training diverged", "first NaN or infinity", "gaps are NaN", "cut off"]),
        (partly_stored, ["Nothing to judge by", "interrupted", "stored in part", "s.d. 0.2500 → 0.7500"]),
        (
            regression,
            ["RMS error 2.0000 on 2 held-out", "2 of 90 examples", "Furthest off", 'alt="The input"'],
        ),
    ],
)
def test_awkward_runs(tmp_path, make, said):
    outputs = [tmp_path / "run.html", tmp_path / "run.pptx"]
    report(make(tmp_path / "run.npz"), outputs, size="320x180", duration=0.1)
    text = outputs[0].read_text("utf-8")
    assert [phrase for phrase in said if phrase not in text] == []
    assert not re.search(r'( d|style)="[^"]*(nan|inf)', text)


def test_a_comparison_has_a_column_for_each_run_and_says_which_only_fits(tmp_path):
    fitted = drifting(tmp_path / "a.npz", metrics={"loss": ([5], [0.5])}, seed=1, config={"lr": 0.1})
    both = {"loss": ([9], [0.25]), "val_loss": ([9], [2]), "test_loss": ([9], [3])}
    found = summaries([fitted, drifting(tmp_path / "b.npz", metrics=both, config={"lr": 1})])
    table = verdict_table(found)
    assert table.columns == ["lr 0.1", "lr 1"]
    assert {name: [cell and cell.value for cell in cells] for name, cells in table.rows.items()} == {
        "Loss, training": ["0.5000", "0.2500"],
        "Loss, held-out": [None, "2.0000"],
        "test_loss, held-out": [None, "3.0000"],
    }
    (note,) = caveats(found)
    assert note.startswith("lr 0.1: Nothing held out")


def test_layer_statistics_are_those_of_its_tensors_joined(tmp_path):
    gradients = np.random.default_rng(0).normal(size=(11, 16))
    gradients[0] = gradients[:, 12:] = np.nan  # none at the start, and frozen biases
    run = drifting(tmp_path / "run.npz", (3, 4), gradients=gradients)
    parameters, values = list(run.parameters.values()), run.tables["values"].read()
    expected = [measure(values, axis=1) for measure in (np.mean, np.std, np.min, np.max)]
    np.testing.assert_allclose(pooled(parameters), expected, atol=1e-5)
    some, norms = gradient_norm(parameters)
    assert some.tolist() == [False] + [True] * 10
    np.testing.assert_allclose(norms, np.linalg.norm(gradients[1:, :12], axis=1), rtol=1e-5)


def test_a_line_breaks_at_nan_and_keeps_a_spike_among_a_million_points():
    path = line(Axis(0, 4), Axis(0, 2), np.arange(5), np.array([0, 1, np.nan, 2, np.inf]))
    assert path == "M0.0,1000 0.0,1000 250.0,500M750.0,0 750.0,0"
    values = np.zeros(10**6)
    values[500_001] = 2
    path = line(Axis(0, 10**6), Axis(0, 2), np.arange(10**6), values)
    assert "500.0,0 " in path
    assert len(path) < 20_000


def test_the_commands_survive_a_shell(tmp_path):
    run = drifting(tmp_path / "my run.npz", command="netviz record --task xor")
    options = parse_options(title="it's $5", size="4:3", panels="none", captions=False, at="0,last")
    record, again = map(shlex.split, report_commands([run], options, ".html"))
    assert record == ["netviz", "record", "--task", "xor", "-o", "my run.npz"]
    assert again[2:] == [
        *("my run.npz", "-o", "report.html", "--size", "1024x768", "--title", "it's $5"),
        *("--panels", "none", "--no-captions", "--at", "0,last"),
    ]


def test_names_stay_text_in_an_svg(tmp_path):
    title, layer, metric, label = "<script>$1 & $2", "<b>_l", "<i>&m", "<c&"
    nodes = [Node("input", "input", 3), Node(layer, "dense", 2, {"weight": "w"})]
    run = build(
        tmp_path / "run.npz",
        {"w": np.ones((2, 2, 3))},
        nodes,
        [Edge(0, 1)],
        metrics={metric: ([0, 10], [1, 2])},
        tables=probe_tables([0], np.zeros((1, 3)), [0], [[[1, 0]]]),
        probe=ProbeInfo("classes", output_names=(label, "other")),
    )
    picture = ElementTree.parse(render(run, tmp_path / "run.svg", title=title).paths[0])
    assert {title, layer, metric, label} <= {text.text for text in picture.findall(".//{*}text")}


def test_a_finding_names_its_layers_as_the_pictures_do(tmp_path):
    nodes = [Node("input", "input", 2), *(Node(name, "dense", 2, {"weight": name}) for name in "02")]
    weights = np.ones((3, 2, 2)) * np.array([1, 2, np.nan])[:, None, None]
    run = build(tmp_path / "run.npz", {"0": weights, "2": weights}, nodes, [Edge(0, 1), Edge(1, 2)])
    page = report(run, tmp_path / "run.html", size="320x180", duration=0.1).paths[0].read_text("utf-8")
    assert re.search(r"step 20</a>\s+layer 1</p>", page)
