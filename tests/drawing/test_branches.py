"""The map tells layers that work side by side from layers in series."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from matplotlib.collections import LineCollection
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from netviz.analysis.model.blocks import Block, ModelStructure
from netviz.analysis.model.graph import CellGraph
from netviz.analysis.model.movement import movement
from tests.pictures import faults, scene_of, words
from tests.recording.zoo import Net, record


def linears(*names, width=4):
    return {name: nn.Linear(width, width) for name in names}


def attend(net, x):
    return (net.q(x) @ net.k(x).mT).softmax(-1) @ net.v(x)


def stack(make):
    return Net(
        lambda net, x: net.blocks(net.stem(x)), stem=nn.Linear(4, 4), blocks=nn.Sequential(make(), make())
    )


def names(cells):
    return {cell.name.split(".")[-1] for cell in cells}


@pytest.fixture
def mapped(tmp_path):
    def make(model, x=None):
        run = record(tmp_path / "r.npz", model, torch.randn(3, 5, 4) if x is None else x)
        return run, ModelStructure(CellGraph(run))

    return make


def test_no_wire_runs_from_q_to_k_or_from_k_to_v(mapped):
    run, found = mapped(stack(lambda: Net(lambda net, x: x + net.o(attend(net, x)), **linears(*"qkvo"))))
    [branch] = found.columns[1].branches
    assert [names(branch.feeders[cell]) for cell in branch.cells] == [set(), set(), set(), set("qkv")]
    scene = scene_of(run, main="map")
    boxes = {cell.name: box for cell, box in scene.panels[0].maps[0].places.cells.items()}
    q, v, o = (boxes[f"blocks.0.{name}"] for name in "qvo")
    uprights = [
        (a[0], min(a[1], b[1]), max(a[1], b[1]))
        for lines in scene.canvas.figure.findobj(LineCollection)
        for way in lines.get_segments()
        for a, b in pairwise(way)
        if a[0] == b[0] and a[1] != b[1]
    ]
    assert not any(q.left < x < q.right and top < v.y and bottom > q.y for x, top, bottom in uprights)
    assert any(q.right < x < q.right + 12 and (top, bottom) == (q.y, o.y) for x, top, bottom in uprights)


def test_separate_heads_share_a_cell_that_measures_them_all(mapped):
    def block():
        heads = nn.ModuleList(Net(attend, **linears(*"qkv")) for _ in range(8))
        return Net(lambda net, x: x + net.o(sum(head(x) for head in net.heads)), heads=heads, **linears("o"))

    run, found = mapped(stack(block))
    assert [len(column.roles) for column in found.columns[1:]] == [4, 4]
    cell = next(cell for cell in found.cells if cell.name == "blocks.0.heads.0.v")
    weights = np.array(
        [run.parameters[f"blocks.0.heads.{n}.v.weight"].at(s) for s in (0, -1) for n in range(8)]
    )
    moved = np.linalg.norm(weights[8:] - weights[:8]) / np.linalg.norm(weights[:8])
    assert movement(run, found.cells).values[-1, cell.number] == pytest.approx(moved, rel=1e-3)
    assert "8 layers that work side by side" in " ".join(words(scene_of(run, main="map").canvas.figure))


def test_experts_share_their_cells_even_if_some_got_no_examples(mapped):
    def forward(net, x):
        return net.head(torch.cat([expert(x[: n % 3]) for n, expert in enumerate(net.experts)]))

    experts = nn.ModuleList(nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 4)) for _ in range(10))
    _, found = mapped(Net(forward, experts=experts, **linears("head")))
    assert [(cell.title, len(cell.twins)) for cell in found.cells] == [
        ("experts.0–9.0", 9),
        ("experts.0–9.1", 9),
        ("head", 0),
    ]


def test_blocks_in_series_keep_their_cells_though_all_read_one_memory(mapped):
    def forward(net, x):
        memory = net.encoder(x)
        for block in net.blocks:
            x = block.own(x) * block.cross(memory)
        return x

    blocks = nn.ModuleList(nn.ModuleDict(linears("own", "cross")) for _ in range(6))
    assert len(mapped(Net(forward, blocks=blocks, **linears("encoder")))[1].cells) == 13


def test_a_siamese_network_has_each_shortcut_once(mapped):
    tower = stack(lambda: Net(lambda net, x: net.b(net.a(x)) + net.down(x), **linears("a", "b", "down")))
    _, found = mapped(Net(lambda net, x: net.tower(x) * net.tower(x + 1), tower=tower))
    [branch] = found.columns[1].branches
    assert names(branch.cells) == {"a", "b"} and names([branch.on_shortcut]) == {"down"}


def test_an_inception_module_is_one_block_of_parallel_branches(mapped):
    def block():
        parts = {f"branch{n}": nn.Sequential(nn.Linear(4, 2 + n), nn.Linear(2 + n, 1)) for n in (2, 3)}
        parts["branch1"] = nn.Linear(4, 2)
        return Net(lambda net, x: torch.cat([part(x) for part in net.children()], -1), **parts)

    _, found = mapped(stack(block))
    assert [column.path for column in found.columns[1:]] == [("blocks", "0"), ("blocks", "1")]
    [branch] = found.columns[1].branches
    assert sorted(map(len, branch.feeders.values())) == [0, 0, 0, 1, 1]


def test_branches_on_one_input_stand_above_each_other(mapped):
    paths = nn.ModuleList(nn.Sequential(nn.Linear(4, 2 + n), nn.Linear(2 + n, 1)) for n in range(3))

    def forward(net, x):
        x = net.stem(x)
        return net.head(torch.cat([path(x) for path in net.paths], -1))

    _, found = mapped(Net(forward, stem=nn.Linear(4, 4), paths=paths, head=nn.Linear(3, 1)))
    assert not any(isinstance(column, Block) for column in found.columns)
    assert [len(column) for column in found.columns] == [1, 3, 3, 1]


def test_each_tower_has_a_line(mapped):
    def tower():
        return stack(lambda: Net(lambda net, x: x + net.b(net.a(x)), **linears("a", "b")))

    model = Net(
        lambda n, x: n.head(torch.cat([n.user(x), n.item(x)], -1)),
        user=tower(),
        item=tower(),
        head=nn.Linear(8, 1),
    )
    scene = scene_of(mapped(model)[0], main="map")
    places = scene.panels[0].maps[0].places
    assert [band.columns[0][0].name for band in places.bands] == ["user.stem", "item.stem"]
    assert not faults(scene.canvas.figure)


def test_a_packed_sequence_is_one_input_and_an_lstm_has_a_column_for_each_layer(mapped):
    packed = pack_padded_sequence(torch.randn(5, 3, 4), [2, 5, 3], enforce_sorted=False)

    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(4, 6, 2), nn.Linear(6, 2)

        def forward(self, words):
            return self.head(self.lstm(words)[1][0][-1])

    run, found = mapped(Reader(), packed)
    assert [node.name for node in run.header.nodes if node.kind == "input"] == ["words"]
    assert [names(column) for column in found.columns] == [{"ih_l0", "hh_l0"}, {"ih_l1", "hh_l1"}, {"head"}]


def test_an_lstm_has_one_cell_for_its_one_output(tmp_path):
    model = Net(
        lambda net, x: net.head(net.lstm(x)[0]), lstm=nn.LSTM(4, 6, 2, batch_first=True), head=nn.Linear(6, 2)
    )
    x = torch.randn(40, 5, 4)
    run = record(tmp_path / "r.npz", model, x, probe=x)
    outputs, change = (scene_of(run, main="map", edges=edges).panels[0] for edges in ("outputs", "change"))
    assert names(outputs.structures[0].cells) == {"lstm", "head"}
    assert len(change.structures[0].cells) == 5
