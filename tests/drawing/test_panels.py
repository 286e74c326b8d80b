"""Any panel can be the main one or a small one, in films, stills and comparisons."""

import traceback
from pathlib import Path

import numpy as np
import pytest
from matplotlib.axes import Axes

import netviz
from netviz import NetvizError
from netviz.drawing.artists.cells import Cells
from netviz.drawing.theme import LIGHT
from tests.chains import recorded_task
from tests.pictures import QUICK, drawn, faults, filmed, gif_frames, rgb, scene_of, texts, words
from tests.runs import drifting

STEPS = np.arange(11) * 10


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("tasks"), ("adder", "xor", "blobs", "wave")
    return {name: recorded_task(folder / f"{name}.npz", task=name, steps=20) for name in names}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return drifting(
        Path("r.npz"), metrics=dict.fromkeys(["loss", "reward", "val_f1"], (STEPS, 1 / (1 + STEPS)))
    )


def place(figure, title):
    return next(text.get_position() for text in texts(figure) if text.get_text() == title)


def test_panels_stand_in_the_order_given(run):
    figure = netviz.figure(run, main="reward", panels="val_f1,network,loss")
    assert place(figure, "reward")[0] < 100 < place(figure, "val f1")[0]
    assert place(figure, "val f1")[1] < place(figure, "fc1")[1] < place(figure, "Loss")[1]


def test_the_boundary_fills_the_slide(tasks):
    scene = scene_of(tasks["blobs"], main="answers", panels="none")
    [plane] = [artist for artist in scene.canvas.changing if isinstance(artist, Cells)]
    assert np.ptp(plane.rows) * np.ptp(plane.columns) > 0.6 * 1280 * 720
    assert words(netviz.figure(tasks["blobs"], main="answers")).count("Decision boundary") == 1


@pytest.mark.parametrize("size", ["16:9", "4:3", "portrait"])
@pytest.mark.parametrize("task", ["adder", "xor", "blobs", "wave"])
def test_every_panel_is_readable_in_every_place(tasks, task, size):
    run = tasks[task]
    for runs, options in [
        (run, {"main": "answers", "panels": "network,loss"}),
        (run, {"main": "loss"}),
        ([run, tasks["blobs"]], {}),
        (run, {"main": "answers", "at": "0,last"}),
    ]:
        assert faults(netviz.figure(runs, size=size, **options)) == []


def test_comparisons_show_the_answers_of_each_run(tasks):
    titles = {"Every a + b", "Truth table", "Decision boundary", "Fitted curve"}
    assert titles <= set(words(netviz.figure(list(tasks.values()), panels="answers")))
    assert {"Truth table", "Fitted curve"} <= set(words(netviz.figure([tasks["xor"], tasks["wave"]])))


def test_each_moment_has_its_own_answers(tasks):
    def counts(**options):
        return [
            word for word in words(netviz.figure(tasks["blobs"], **options)) if word.endswith("of 200 right")
        ]

    assert counts(at="0,last", panels="answers") == counts(at=0) + counts()
    assert counts(at=0) != counts()


def test_compared_charts_alone_still_say_which_run_is_which(tasks):
    shown = " ".join(words(netviz.figure([tasks["xor"], tasks["wave"]], main="loss", panels="none")))
    assert "xor" in shown and "wave" in shown


@pytest.mark.parametrize("option", ["main", "panels"])
@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("answers", r"r\.npz has no answers.*probe="),
        ("accuracy", "rec.log.*probe"),
        ("wether", "loss, reward.*network"),
    ],
)
def test_a_panel_that_the_run_cannot_give_says_what_to_record(run, tasks, option, name, remedy):
    with pytest.raises(NetvizError, match=remedy):
        netviz.render(run, "a.gif", **{option: name})
    assert not Path("a.gif").exists()
    with pytest.raises(NetvizError, match=r"r\.npz has no answers"):
        netviz.figure([tasks["xor"], run], **{option: "answers"})


def test_too_many_panels_are_refused_and_not_dropped(tasks):
    with pytest.raises(NetvizError, match="will not fit"):
        netviz.figure(tasks["xor"], panels=[lambda *_: None for _ in range(6)])


def test_a_function_draws_on_real_axes_in_the_theme(run):
    calls = []

    def draw(ax, given, step):
        calls.append((type(ax), given, step, len(ax.lines), len(ax.figure.axes)))
        ax.plot([0, 1], [0, 1e-4 * step])
        ax.twinx().set_ylabel("right")
        ax.set(title=f"Mine at {step}", xlabel="across", ylabel="up")

    scene = scene_of(run, panels=["loss", draw], theme="light")
    frame = filmed(scene, 35)
    assert calls[-1] == (Axes, run, 30, 0, 1)
    assert (frame[400:, 820:] == rgb(LIGHT.series[0])).all(axis=2).sum() > 200
    assert np.abs(frame - drawn(scene.canvas.figure))[400:, 820:].max() == 0
    assert (frame == filmed(scene_of(run, panels=["loss", draw], theme="light"), 100, 0, 35)).all()
    assert "Mine at 30" in words(scene.canvas.figure)
    box = scene.canvas.figure.subfigs[0].bbox
    assert all(
        box.padded(1).contains(*corner)
        for ax in scene.canvas.figure.axes
        for corner in ax.get_tightbbox().corners()
    )


def test_a_gif_keeps_the_colours_of_a_users_panel(run):
    def draw(ax, run, step):
        ax.imshow(np.arange(64).reshape(8, 8), cmap="viridis", aspect="auto")

    frame, _ = gif_frames(netviz.render(run, "a.gif", panels=draw, duration=0.2).paths[0])[-1]
    assert (
        np.quantile(np.abs(frame - drawn(netviz.figure(run, panels=draw)))[100:, 820:].max(axis=2), 0.99) < 12
    )


@pytest.mark.parametrize("output", ["a.gif", "a.mp4", "a.png", "%d.svg", "%d.png"])
def test_an_error_in_a_function_keeps_its_traceback_and_leaves_no_file(run, output):
    def draw(ax, run, step):
        if step > 50:
            Path("missing.csv").read_text()

    with pytest.raises(FileNotFoundError) as caught:
        netviz.render(run, output, panels=[draw], **QUICK)
    assert "draw" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert [path.name for path in Path().iterdir()] == ["r.npz"]


def test_a_function_serves_comparisons_and_reports(run, tasks):
    def draw(ax, run, step):
        ax.set_title(f"{run.path.stem} {step}")

    assert {"r 100", "xor 20"} <= set(words(netviz.figure([run, tasks["xor"]], main=draw)))
    assert "made in Python" in netviz.report(run, "a.html", panels=[draw], **QUICK).paths[0].read_text(
        "utf-8"
    )
