from dataclasses import replace

import numpy as np
import pytest

from netviz import NetvizError
from netviz.analysis.model.columns import choose_layers
from netviz.analysis.model.weights import WeightSurvey
from netviz.analysis.model.wiring import Wiring
from netviz.runfile.header import Edge, Node, ParameterInfo
from tests.pictures import scene_of, words
from tests.runs import build, dense, drifting


def wire(run, max_units=None, room=6, patterns=None):
    shown = choose_layers(run.header, room, patterns)
    return Wiring(run, shown, WeightSurvey(run), max_units, dict.fromkeys(range(len(run.nodes)), 30))


def weights_on(run, lines):
    """{(source unit, target unit): the last value of the weight drawn between them}"""
    pairs = zip(lines.source.units[lines.starts], lines.target.units[lines.ends], strict=True)
    return dict(zip(pairs, run.tables["values"][-1][lines.index], strict=True))


def layer(name, kind, units, **more):
    return Node(name, kind, units, {"weight": name}, **more)


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(1, *shape)


def test_a_wide_layer_shows_the_units_that_changed_most(tmp_path):
    weight = np.ones((2, 40, 50))
    weight[1, [3, 17], 7] = weight[1, 3, 44] = 5
    inputs, units = wire(dense(tmp_path / "r.npz", [weight]), max_units=2).blocks.values()
    assert (list(inputs.units), list(units.units)) == ([7, 44], [3, 17])


def test_weights_stored_the_other_way_round_join_the_same_units(tmp_path):
    nodes = [Node("x", "input", 2), layer("w", "dense", 3, transposed=True)]
    run = build(tmp_path / "r.npz", {"w": counting(2, 3)}, nodes, [Edge(0, 1)])
    assert weights_on(run, wire(run).lines[0]) == {(i, j): 1 + 3 * i + j for i in range(2) for j in range(3)}


def test_concatenated_inputs_get_their_own_columns_of_the_matrix(tmp_path):
    nodes = [Node("a", "input", 2), Node("b", "input", 1), layer("w", "dense", 1)]
    run = build(tmp_path / "r.npz", {"w": counting(1, 3)}, nodes, [Edge(0, 2, offset=1), Edge(1, 2)])
    assert [weights_on(run, lines) for lines in wire(run).lines] == [{(0, 0): 2, (1, 0): 3}, {(0, 0): 1}]


def test_grouped_channels_are_joined_only_within_their_group_by_one_real_weight(tmp_path):
    nodes = [Node("x", "input", 4), layer("w", "conv", 2, groups=2)]
    run = build(tmp_path / "r.npz", {"w": -counting(2, 2, 3)}, nodes, [Edge(0, 1)])
    assert weights_on(run, wire(run).lines[0]) == {(0, 0): -3, (1, 0): -6, (2, 1): -9, (3, 1): -12}


def test_flattened_channels_and_norm_layers(tmp_path):
    nodes = [Node("x", "input", 1), layer("c", "conv", 2), layer("n", "norm", 2), layer("d", "dense", 1)]
    tensors = {"c": counting(2, 1, 3), "n": counting(2), "d": counting(1, 8)}
    run = build(tmp_path / "r.npz", tensors, nodes, [Edge(0, 1), Edge(1, 2), Edge(2, 3, span=4)])
    _, norm, flat = (weights_on(run, lines) for lines in wire(run).lines)
    assert (norm, flat) == ({(0, 0): 1, (1, 1): 2}, {(0, 0): 4, (1, 0): 8})


def test_a_layer_stored_in_part_keeps_its_true_unit_numbers(tmp_path):
    nodes = [Node("x", "input", 100), Node("w", "dense", 50, {"weight": "w", "bias": "b"})]
    info = ParameterInfo("w", (50, 100), ((4, 9), (20, 70)))
    run = build(
        tmp_path / "r.npz",
        {"w": counting(2, 2), "b": counting(50)},
        nodes,
        [Edge(0, 1)],
        parameters=(info, ParameterInfo("b", (50,))),
        tables={"statistics": np.zeros((1, 1, 5))},
    )
    assert weights_on(run, wire(run).lines[0]) == {(20, 4): 1, (70, 4): 2, (20, 9): 3, (70, 9): 4}
    assert list(run.tables["values"][0][wire(run).blocks[1].biases]) == [5, 10]
    assert "large layers were recorded in part" in " ".join(words(scene_of(run).canvas.figure))


@pytest.mark.parametrize("edges", [[], [Edge(0, 1, offset=None)]])
def test_no_lines_join_layers_unless_the_trace_showed_which_unit_feeds_which(tmp_path, edges):
    nodes = [layer("a", "dense", 2), layer("b", "dense", 2)]
    wiring = wire(build(tmp_path / "r.npz", {"a": counting(2, 2), "b": counting(2, 2)}, nodes, edges))
    assert [lines.source.layer for lines in wiring.lines] == [None, None]
    assert wiring.arrows == edges


def test_a_deep_model_shows_its_ends_and_counts_the_rest(tmp_path):
    shown = choose_layers(drifting(tmp_path / "r.npz", [2] * 21).header, 6)
    assert shown.columns == [[0], [1], [2], [3], [4], [], [20]]
    assert (shown.drawn, shown.total) == (5, 20)
    assert all(edge.target != 20 for edge in shown.edges)


def test_a_layer_that_was_never_used_is_left_out_and_counted(tmp_path):
    nodes = [layer("a", "dense", 2), replace(layer("b", "dense", 2), used=False)]
    shown = choose_layers(
        build(tmp_path / "r.npz", {"a": counting(2, 2), "b": counting(2, 2)}, nodes, []).header, 6
    )
    assert (shown.columns, shown.unused) == ([[0]], 1)


def test_layers_are_chosen_by_pattern(tmp_path):
    header = drifting(tmp_path / "r.npz", [2] * 6).header
    assert choose_layers(header, 6, ["fc[34]"]).columns == [[], [3], [4], []]
    with pytest.raises(NetvizError, match=r"No layer matches 'head'.*fc1, fc2"):
        choose_layers(header, 6, ["head"])


def test_too_many_lines_are_refused(tmp_path):
    with pytest.raises(NetvizError, match="Lower `max_units`"):
        wire(drifting(tmp_path / "r.npz", (300, 200), snapshots=1), max_units=300)
