import re

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager

import netviz
from netviz import NetvizError
from netviz.drawing.artists.cells import Cells
from netviz.drawing.theme import DARK, choose_theme, contrast
from netviz.options import Options
from netviz.runfile.header import ProbeInfo
from netviz.wording.numbers import format_percent, format_tick
from tests.pictures import drawn, faults, filmed, rgb, scene_of, words
from tests.runs import adder, dense, drifting, probe_tables

RIGHT = np.random.default_rng(1).random((16, 16)) < np.linspace(0, 1, 11)[:, None, None]
STEPS = np.arange(11) * 10


def cells_of(scene, shape):
    return next(a for a in scene.canvas.changing if isinstance(a, Cells) and a.colours.shape[:2] == shape)


def test_the_grid_agrees_with_the_curve_cell_by_cell(tmp_path):
    scene = scene_of(adder(tmp_path / "r.npz", RIGHT))
    grid = cells_of(scene, (16, 16))
    ys, xs = (spans.mean(axis=1).astype(int) for spans in (grid.rows, grid.columns))
    for t in (0, 34, 79.9, 100):
        lit = (filmed(scene, t)[ys[:, None], xs] == rgb(DARK.accuracy)).all(axis=2)
        assert (lit[::-1] == RIGHT[int(t // 10)]).all()
        shown = {f"{lit.sum()} of 256 right", f"sums {lit.mean():.1%}", f"step {int(t // 10) * 10}"}
        assert shown <= set(words(scene.canvas.figure))


def test_held_out_cells_are_marked_and_counted_apart(tmp_path):
    scene = scene_of(adder(tmp_path / "r.npz", RIGHT, held_out=np.arange(256) < 16))
    assert {"train 240 of 240", "held-out 16 of 16"} <= set(words(scene.canvas.figure))
    colours = cells_of(scene, (16, 16)).colours
    assert (colours[-1] != colours[0]).any(axis=1).all()


def test_the_confusion_matrix_has_true_classes_in_rows(tmp_path):
    tables = probe_tables([0], np.zeros((3, 3)), [0, 0, 1], [[[0, 1], [0, 1], [0, 1]]])
    scene = scene_of(drifting(tmp_path / "r.npz", snapshots=1, tables=tables, probe=ProbeInfo("classes")))
    lit = (cells_of(scene, (2, 2)).colours[..., :3] == rgb(DARK.accuracy)).all(axis=2)
    assert lit.tolist() == [[False, True], [False, True]]
    assert "1 of 3 right" in words(scene.canvas.figure)


def test_the_boundary_has_the_first_input_across_and_the_second_up(tmp_path):
    second, first = np.mgrid[-1:1:8j, -1:1:8j]
    tables = probe_tables([0], np.full((20, 2), 0.1), np.zeros((20, 1)), np.zeros((1, 20, 1)))
    tables["probe/plane"] = np.float32((first > 0) & (second < 0))[None, ..., None]
    info = ProbeInfo("bits", plane=(-1, 1, -1, 1))
    scene = scene_of(drifting(tmp_path / "r.npz", (2, 1), snapshots=1, tables=tables, probe=info))
    plane = next(a for a in scene.canvas.changing if isinstance(a, Cells)).colours.astype(int)
    corners = plane[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert list(corners[:, 2] > corners[:, 0]) == [False, False, False, True]


def test_a_noisy_curve_is_smoothed_and_its_number_is_that_of_its_dot(tmp_path):
    loss = 1 + np.random.default_rng(0).random(101)
    scene = scene_of(drifting(tmp_path / "r.npz", metrics={"loss": (np.arange(101), loss)}))
    scene.show(55.5)
    assert {"bold curve = smoothed", "step 55", f"{loss[51:60].mean():.4f}"} <= set(
        words(scene.canvas.figure)
    )


def test_ticks_lose_no_digit():
    found = [format_tick(value) for value in (0, -0.25, 1500, 12_500, 1_000_025, 1.25e-5, 1e-10, 3e20)]
    assert found == ["0", "−0.25", "1500", "12.5k", "1.000025M", "1.25e−5", "1e−10", "3e20"]


def test_percentages_never_round_to_perfect():
    assert [format_percent(share) for share in (0.99999, 1, 1e-6, 0)] == ["99.9%", "100.0%", "0.1%", "0.0%"]


@pytest.mark.parametrize("size", ["16:9", "4:3", "square", "portrait", "2560x1080"])
def test_no_text_is_small_clipped_or_overlapping_in_any_shape(tmp_path, size):
    sums = adder(tmp_path / "a.npz", RIGHT)
    wide = drifting(tmp_path / "b.npz", (100, 50, 40, 30, 30, 20, 20, 10), size=0.01, title="Long " * 40)
    for runs, options in [([sums], {}), ([wide], {}), ([sums, wide], {}), ([sums], {"at": "0,50,last"})]:
        assert faults(netviz.figure(runs, size=size, **options)) == []


@pytest.mark.parametrize(
    "loss",
    [
        np.zeros(11),
        -np.arange(11.0),
        np.full(11, np.nan),
        [2, 1, 1e9, 1e300, np.inf, *[np.nan] * 6],
        [1e-30] * 11,
    ],
)
def test_odd_losses_give_a_sensible_picture(tmp_path, loss):
    figure = scene_of(drifting(tmp_path / "r.npz", metrics={"loss": (STEPS, loss)})).canvas.figure
    assert faults(figure) == []
    assert any(re.fullmatch(r"NaN|0\.0000|−10\.00|1\.00e−30", word) for word in words(figure))


def test_one_snapshot_without_metrics_or_biases(tmp_path):
    scene = scene_of(dense(tmp_path / "r.npz", [np.ones((1, 2, 3))]))
    assert {"step 0", "ring = no bias"} <= set(words(scene.canvas.figure))
    assert (
        scene.panels[0].networks[0].strokes.segments[..., 0].max() > 1100
    )  # the network takes the whole width


def test_epochs_go_on_the_axis(tmp_path):
    shown = words(scene_of(drifting(tmp_path / "r.npz", steps_per_epoch=25)).canvas.figure)
    assert {"epoch", "4"} <= set(shown)


def test_panels_can_be_chosen(tmp_path):
    run = adder(tmp_path / "r.npz", RIGHT)
    titles = {"Training loss", "Training accuracy", "Every a + b"}
    assert titles & set(words(netviz.figure(run, panels="loss,answers"))) == titles - {"Training accuracy"}
    assert not titles & set(words(netviz.figure(run, panels="none")))


def test_milestones_are_captioned_once_passed_unless_turned_off(tmp_path):
    run = adder(tmp_path / "r.npz", RIGHT)

    def captions(**options):
        return [word for word in words(netviz.figure(run, **options)) if word.startswith("▼ step 100")]

    assert [len(captions()), len(captions(at=90)), len(captions(captions=False))] == [1, 0, 0]


def test_moments_stand_side_by_side_on_one_scale(tmp_path):
    run = drifting(tmp_path / "r.npz")
    scene = scene_of(run, at="0,52,last")
    assert {"step 0", "step 50", "step 100"} <= set(words(scene.canvas.figure))
    for network, step in zip(scene.panels[0].networks, (0, 50, 100), strict=True):
        assert (network.strokes.levels == scene_of(run, at=step).panels[0].networks[0].strokes.levels).all()
    with pytest.raises(NetvizError, match="outside the run: steps 0 to 100"):
        scene_of(run, at=101)


def test_runs_of_different_length_and_shape_share_one_scale(tmp_path):
    small = dense(tmp_path / "small.npz", [np.full((3, 2, 2), 0.5)])
    large = dense(tmp_path / "large.npz", [np.full((9, 1, 3), 1.0)])
    scene = scene_of(small, large)
    assert {"≥ 1", "2-2, ends at 20", "3-1", "step 80"} <= set(words(scene.canvas.figure))
    assert scene.panels[0].networks[0].strokes.levels[0] < scene.panels[0].networks[1].strokes.levels[0]
    with pytest.raises(NetvizError, match="up to 4 runs"):
        scene_of(*[small] * 5)


@pytest.mark.parametrize("title", ["$5 to $10", "cost_$_a_$", "_private", r"\frac{a}", "<b>&</b>"])
def test_titles_are_drawn_as_typed_whatever_the_users_settings(tmp_path, title):
    run = drifting(tmp_path / "r.npz")
    plain = drawn(netviz.figure(run, title=title))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40, "lines.linestyle": ":"}):
        before = dict(matplotlib.rcParams.copy().items())
        figure = netviz.figure(run, title=title)
        assert dict(matplotlib.rcParams.copy().items()) == before
    assert title in words(figure)
    assert (drawn(figure) == plain).all()


def test_chinese_uses_an_installed_font(tmp_path):
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no Chinese font is installed")
    run = drifting(tmp_path / "r.npz")
    # A missing glyph would warn, which fails the test, and would look the same for both.
    assert (drawn(netviz.figure(run, title="学习")) != drawn(netviz.figure(run, title="加法"))).any()


@pytest.mark.parametrize("background", ["#0b1e3a", "#fdf6e3", "#777777", "#ff0000", "#2be65a"])
def test_text_is_readable_on_any_background(background):
    theme = choose_theme(Options(background=background))
    assert min(contrast(colour, background) for colour in (theme.text, theme.muted)) >= 4.5
    assert min(contrast(colour, background) for colour in (theme.negative, theme.positive)) >= 2
