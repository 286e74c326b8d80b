"""A picture has one line of small print, no cut name and no empty half of a column."""

import numpy as np
import pytest
import torch

from netviz.drawing.canvas import Canvas, short_name
from netviz.drawing.panels.chart import ChartPanel
from netviz.drawing.small_print import SmallPrint
from netviz.drawing.training import TrainingScene
from netviz.maths.tsne import pushed_apart
from netviz.options import Options, parse_options
from tests.models import Gpt, counting
from tests.pictures import faults, scene_of, words
from tests.recording import zoo
from tests.runs import drifting


def lines_of(*notes, size=(1280, 720)):
    canvas = Canvas(Options(size=size))
    for wordings in notes:
        canvas.note(*wordings)
    return SmallPrint(canvas).lines


def test_a_thing_is_said_once():
    assert lines_of(["smoothed"], ["2 of 64"], ["smoothed"], ["held-out: 2 of 64"]) == [
        "smoothed · held-out: 2 of 64"
    ]
    assert lines_of() == lines_of([""]) == []


def test_keys_give_way_and_what_must_be_said_takes_another_line():
    assert lines_of(["sampled"], ["a key " * 40, ""], ["a long way " * 20, "brief"]) == ["sampled · brief"]
    first, second = "left out " * 12, "estimated " * 12
    assert lines_of([first], [second]) == [first, second]


def test_more_lines_push_the_panels_up(tmp_path):
    run = drifting(tmp_path / "r.npz", [3] * 14, untraced="a reason that goes on " * 2)
    scene = scene_of(run, main="network", edges="change", size="portrait", text="large")
    assert len(scene._small_print.lines) > 1 and not faults(scene.canvas.figure)


@pytest.mark.parametrize(
    ("name", "room", "short"),
    [
        ("encoder.layers.0", "layers.0", "layers.0"),
        ("hidden12", "hidden", "12"),
        ("rel_position_bias", "position_bias", "position_bias"),
    ],
)
def test_a_name_loses_whole_words(name, room, short):
    canvas = Canvas(Options())
    assert short_name(canvas, name, canvas.measure(room) + 1) == short


def test_a_lone_chart_fills_its_column(tmp_path):
    chart = scene_of(drifting(tmp_path / "r.npz")).panels[-1]
    assert isinstance(chart, ChartPanel) and chart._plot.rect.height > 500


@pytest.mark.parametrize("model", ["adder", "gpt"])
def test_large_text_under_a_square_title_keeps_the_loss(tmp_path, model):
    loss = {"loss": (np.arange(11) * 10, np.linspace(1, 0.1, 11))}
    if model == "adder":
        run = drifting(tmp_path / "r.npz", (8, 8, 5), metrics=loss)
    else:
        torch.manual_seed(0)
        run = zoo.record(tmp_path / "r.npz", Gpt(), counting()[0])
    scene = TrainingScene([run], parse_options(text="large", title="").for_part(864, 475))
    scene.show(scene.end)
    assert [panel.chart.name for panel in scene.panels[1:]] == ["loss"]
    assert not faults(scene.canvas.figure) and not any("…" in text for text in words(scene.canvas.figure))


def test_a_clump_opens_up_where_it_is():
    points = np.vstack([np.random.default_rng(0).normal(0, 3, (25, 2)), np.zeros((2, 2)), [[300, 300]]])
    parted = pushed_apart(points, 12)
    gaps = np.abs(parted[:, None] - parted).max(axis=2) + 99 * np.eye(len(points))
    assert gaps.min() > 10 and np.abs(parted[:-1]).max() < 60
    np.testing.assert_allclose(parted[-1], [300, 300], atol=0.1)
