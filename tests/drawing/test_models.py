"""Real models, from the recorder to the picture."""

import numpy as np
import pytest
import torch
from matplotlib.lines import Line2D
from torch import nn

import netviz
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.shapes import Shapes
from netviz.drawing.network import arrows
from netviz.drawing.theme import DARK
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import record_task
from tests.pictures import drawn, faults, filmed, rgb, scene_of, texts, words
from tests.recording import zoo


def encoder():
    block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return nn.Sequential(nn.Embedding(20, 8), block)


MODELS = {
    "quickstart": (zoo.Quickstart, [(1, 28, 28)], ["12 fields, 28 × 28", "recorded in part"]),
    "cnn": (zoo.MnistCnn, [(1, 28, 28)], ["conv 3×3", "12 kernels, 3 × 3"]),
    "residual": (zoo.ResidualMlp, [(64,)], ["⊕ = added", "of 8 layers shown"]),
    "resnet": (lambda: zoo.resnet18(8), [(3, 32, 32)], ["norm layers left out", "ring = no bias"]),
    "lstm": (zoo.Lstm, [(5, 8)], ["recurrent", "ih_l0"]),
    "two heads": (zoo.TwoHeads, [(32,), (32,)], ["upper", "lower", "digit", "parity"]),
    "encoder": (encoder, [], ["embedding", "attention"]),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_layer_is_labelled_and_filmed_as_it_is_drawn(tmp_path, name):
    torch.manual_seed(0)
    make, shapes, expected = MODELS[name]
    inputs = [torch.randn(2, *shape) for shape in shapes] or [torch.randint(20, (2, 6))]
    scene = scene_of(zoo.record(tmp_path / "r.npz", make(), *inputs), main="network")
    shown = " | ".join(words(scene.canvas.figure))
    assert [phrase for phrase in expected if phrase not in shown] == []
    assert faults(scene.canvas.figure) == []
    assert np.abs(filmed(scene, scene.end) - drawn(scene.canvas.figure)).mean() < 3


def test_a_caption_among_lines_stands_on_the_plain_background(tmp_path):
    model = zoo.Net(lambda net, x: (net.left(x), net.right(x)), left=nn.Linear(16, 8), right=nn.Linear(16, 8))
    scene = scene_of(zoo.record(tmp_path / "r.npz", model, torch.randn(2, 16)), main="network")
    [caption] = [text for text in texts(scene.canvas.figure) if text.get_text() == "left"]
    (left, bottom), (right, top) = caption.get_window_extent().get_points().astype(int)
    caption.set_visible(False)
    assert (filmed(scene, scene.end)[720 - top : 720 - bottom, left:right] == rgb(DARK.background)).all()


def test_arrows_point_forward_where_columns_are_cramped(tmp_path):
    run = zoo.record(tmp_path / "r.npz", encoder(), torch.randint(20, (2, 6)))
    lines = [a for a in scene_of(run, run, main="network").canvas.changing if isinstance(a, Line2D)]
    shafts = [line.get_xdata() for line in lines if line.get_linewidth() == arrows.WIDTH]
    assert shafts
    assert all(xs[0] < xs[-1] for xs in shafts)


def test_a_batch_of_plain_numbers_is_one_input(tmp_path):
    model = zoo.Net(lambda net, x: net.slope * x, slope=nn.Parameter(torch.tensor(1.0)))
    scene = scene_of(zoo.record(tmp_path / "r.npz", model, torch.randn(8)))
    assert [len(a.circles) for a in scene.canvas.changing if isinstance(a, Shapes)] == [1]


def test_a_truth_table_shows_the_recorded_outputs_and_marks_them(tmp_path):
    record_task(RecordOptions(task="xor", steps=3), tmp_path / "r.npz", say=lambda _: None)
    run = netviz.load(tmp_path / "r.npz")
    outputs, shown = run.probe.outputs[-1][:, 0], words(netviz.figure(run))
    marks = ["✓" if right else "✗" for right in (outputs > 0.5) == [0, 1, 1, 0]]
    assert {"Truth table", *(f"{output:.3f}" for output in outputs)} <= set(shown)
    assert [word for word in shown if word in "✓✗"] == marks


def test_a_tile_shows_its_neuron_over_the_plane_and_a_boundary_each_class(tmp_path):
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh())
    with torch.no_grad():
        model[0].weight[:], model[0].bias[:] = torch.tensor([[3, 0], [0, 3], [-3, -3]]), 0
    corners = torch.tensor([[-1.0, -1], [1, 1]])
    netviz.Recorder(model, path=tmp_path / "r.npz", probe=(corners, torch.tensor([2, 0]))).close()
    scene = scene_of(netviz.load(tmp_path / "r.npz"), nodes="activations")
    _, neurons, boundary = (a.colours.astype(int) for a in scene.canvas.changing if isinstance(a, Cells))

    def high(tile):
        """Top left, top right, bottom left, bottom right: blue and not amber."""
        found = tile[[1, 1, -2, -2], [1, -2, 1, -2]]
        return (found[:, 2] > found[:, 0]).tolist()

    assert [high(tile) for tile in np.split(neurons, 3)[:2]] == [
        [False, True, False, True],
        [True, True, False, False],
    ]
    for place, winner in (((-1, -1), 0), ((0, 0), 1), ((-1, 0), 2)):
        tint = boundary[place][:3] - rgb(DARK.background)
        inks = [rgb(ink) - rgb(DARK.background) for ink in DARK.series[:3]]
        assert np.argmax([tint @ ink / np.linalg.norm(ink) for ink in inks]) == winner
