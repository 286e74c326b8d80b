from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from matplotlib.text import Text
from torch import nn

import netviz
from netviz.analysis.explanation import explanation
from netviz.drawing.canvas import own_settings
from netviz.drawing.stories import story_of
from netviz.film.frames import frames
from netviz.options import parse_options
from netviz.wording.numbers import cells
from tests.chains import recorded, recorded_task


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    torch.manual_seed(0)
    wide = nn.Sequential(
        nn.Linear(300, 40),
        nn.GELU(),
        nn.Linear(40, 9),
        nn.ReLU(),
        nn.Linear(9, 9),
        nn.Linear(9, 30),
        nn.LogSoftmax(1),
    )
    x, y = 40 * torch.randn(8, 300), torch.arange(8) * 4
    probe = netviz.Probe(x, y, output_names=[f"$a_rather_long^name$ {number}" for number in range(30)])
    return {
        "adder": recorded_task(folder / "adder.npz"),
        "chain": recorded_task(folder / "chain.npz", task="chain"),
        "perceptron": recorded_task(folder / "perceptron.npz", task="multi-perceptron", steps=5),
        "wide": recorded(folder / "wide.npz", wide, x, y, nn.NLLLoss(), steps=0, probe=probe),
    }


@pytest.fixture(autouse=True)
def settings():
    with own_settings():
        yield


def scene_of(run, size=None, options=None, **choice):
    options = options or parse_options(size=size)
    story = story_of(explanation(run, **choice), options)
    return story.scene(options, range(len(story.acts)), on_slides=options.framed)


def large(size):
    """A shape by its name, or the pixels that are left under a template's title."""
    options = parse_options(text="large", size=size if isinstance(size, str) else None)
    return options if isinstance(size, str) else replace(options, title="").for_part(*size)


def texts(scene, t):
    scene.show(t)
    shown = [artist for artist in scene.canvas.figure.artists if artist.get_visible()]
    return [text for artist in shown for text in artist.findobj(Text) if text.get_text()]


def words(scene, t):
    return " ".join(text.get_text() for text in texts(scene, t))


def box(canvas, text):
    (x, baseline), size = text.get_position(), text.get_fontsize() / canvas.points
    width = text.get_window_extent(canvas.figure.canvas.get_renderer()).width / canvas.zoom
    left = x - width * {"left": 0, "center": 0.5, "right": 1}[text.get_horizontalalignment()]
    return left + 1, baseline - 0.75 * size, left + width - 1, baseline + 0.1 * size


def assert_legible(scene, least, margin):
    canvas = scene.canvas
    for page in scene.pages:
        boxes = [(box(canvas, text), text) for text in texts(scene, page)]
        for (left, top, right, bottom), text in boxes:
            assert text.get_fontsize() >= least - 1e-6, text
            assert margin < left < right + 2 < canvas.rect.right - margin, (page, text)
            assert margin < top < bottom < canvas.rect.bottom - margin, (page, text)
        for (a, first), (b, second) in combinations(boxes, 2):
            assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1], (page, first, second)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("adder", "16:9"),
        ("adder", "4:3"),
        ("chain", "16:9"),
        ("chain", "square"),
        ("perceptron", "16:9"),
        ("perceptron", "portrait"),
        ("wide", "16:9"),
        ("wide", "square"),
    ],
)
def test_no_text_is_small_clipped_or_overlapping(runs, name, size):
    assert_legible(scene_of(runs[name], size), 14, margin=8)


@pytest.mark.parametrize("name", ["adder", "chain", "wide"])
@pytest.mark.parametrize("size", ["16:9", "4:3", "square", "portrait", (1152, 484), (931, 504)], ids=str)
def test_large_text_is_22_pixels_in_every_shape_and_under_a_templates_title(runs, name, size):
    assert_legible(scene_of(runs[name], options=large(size)), 22, margin=0)


@pytest.mark.parametrize("size", ["16:9", "4:3", (1152, 484), (997, 560)], ids=str)
def test_large_text_takes_more_pages_and_keeps_every_unit_of_the_adder(runs, size):
    scene, story = (
        scene_of(runs["adder"], options=large(size), example="7+1"),
        explanation(runs["adder"], example="7+1"),
    )
    pages, info = [words(scene, page) for page in scene.pages], story.chain.probe.info
    assert len(pages) == 13 and not any("⋮" in page for page in pages[:-1])
    assert all(name in pages[0] for name in (*info.input_names, *info.output_names))
    assert "1 1 1 0 1 0 0 0" in pages[1] and "7 + 1 = " in pages[4]
    deltas = " ".join(cells(story.learning.gradients[0].delta[0]))
    assert deltas in pages[6] and deltas in pages[7]


def test_a_network_that_fits_beside_its_arithmetic_keeps_its_pages(runs):
    assert len(scene_of(runs["chain"], options=large("16:9")).pages) == 8


@pytest.mark.parametrize("text", ["large", "normal"])
def test_of_a_wide_layer_the_way_back_shows_the_largest_deltas(runs, text):
    options = replace(large((997, 560)), text=text)
    story = story_of(told := explanation(runs["wide"]), options)
    scene = story.scene(options, [story.topics.index("chain-rule") - 1], on_slides=True)
    delta = told.learning.gradients[0].delta[0]
    shown = words(scene, 1).split("δ 1 =")[-1]
    assert all(text in shown for text in cells(delta[np.argsort(-np.abs(delta))[:4]]))


def test_a_neuron_a_layer_and_a_batch_share_their_numbers(runs):
    scene, weight = scene_of(runs["perceptron"], example=0), runs["perceptron"].layers[0].weight[-1]
    inputs, page = runs["perceptron"].probe.inputs.read(), words(scene, scene.pages[-1])
    for shapes in ("(1 × 10) · (10 × 1) = (1 × 1)", "(1 × 10) · (10 × 2) = (1 × 2)", "(512 × 10) · (10 × 2)"):
        assert shapes in page
    assert page.count(f"{inputs[0] @ weight[0]:.2f}") >= 3


def test_the_matrix_on_screen_is_the_transpose_of_torchs_weight(runs):
    scene, weight = scene_of(runs["adder"], example="3+5"), runs["adder"].layers[1].weight[-1]
    assert " ".join(
        f"{value:.2f}".replace("-", "−").replace("−0.00", "0.00") for value in weight.T.flat
    ) in words(scene, 2)


def test_the_answer_is_marked_right_or_wrong(runs):
    assert "3 + 5 = 8 ✓ Right" in words(scene_of(runs["adder"], example="3+5"), 3)
    assert "3 + 5 = 31 ✗ Wrong: it should be 8" in words(scene_of(runs["adder"], example="3+5", at=0), 3)


def test_the_worked_case_is_written_out(runs):
    scene = scene_of(runs["chain"], at=0)
    assert "E = Σ (o − t)² = 36" in words(scene, 4)
    assert "∂E/∂w 1 1,1 = 12 × 2 × 1 = 24" in words(scene, 6)
    update = words(scene, 7)
    assert (
        "2 − 0.01 × 24 = 1.76" in update and "before 36 after 20.5" in update and "illustration" not in update
    )


def test_adam_is_called_an_illustration_and_the_legend_names_the_dots(runs):
    scene = scene_of(runs["adder"])
    assert "An illustration: the run used Adam." in words(scene, 7)
    assert "dot = activation" in words(scene, 1)


def test_a_frame_depends_on_its_time_alone_and_matches_a_still(runs):
    scene = scene_of(runs["adder"], "640x360")
    first, later, _, again = (frame.copy() for frame in frames(scene, np.array([0.3, 0.4, 6.2, 0.3])))
    assert (first == again).all() and (first != later).any()
    scene = scene_of(runs["adder"])
    [filmed] = (frame[..., None].view(np.uint8).astype(int) for frame in frames(scene, np.array([5.0])))
    scene.canvas.figure.canvas.draw()
    difference = filmed - np.asarray(scene.canvas.figure.canvas.buffer_rgba())
    assert np.abs(difference.reshape(18, 40, 32, 40, 4).mean(axis=(1, 3))).max() < 8


def test_cells_keep_their_meaning_when_short():
    assert cells(np.array([1.0, 0.0, -3.0])) == ["1", "0", "−3"]
    assert cells(np.array([-12.346, -0.001])) == ["−12.35", "0.00"]
    assert cells(np.array([-3.2e-5, 0.0])) == ["−3e−5", "0"]
