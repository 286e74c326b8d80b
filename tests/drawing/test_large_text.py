from dataclasses import replace

import pytest

from netviz.drawing.training import TrainingScene
from netviz.options import parse_options
from tests.chains import recorded_task
from tests.pictures import faults, scene_of
from tests.runs import drifting


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    tasks = [
        recorded_task(folder / f"{task}.npz", task=task, steps=60, holdout=0.2) for task in ("adder", "blobs")
    ]
    return [*tasks, drifting(folder / "deep.npz", [40] * 12)]


@pytest.mark.parametrize("size", ["16:9", "4:3", "square", "portrait"])
@pytest.mark.parametrize("at", [None, "0,last"])
def test_nothing_is_under_22_pixels_and_nothing_overlaps(runs, size, at):
    for run in runs:
        figure = scene_of(run, text="large", size=size, at=at).canvas.figure
        assert not faults(figure, least=22)


def test_a_picture_on_part_of_a_slide_keeps_22_pixels_of_the_slide(runs):
    for run in runs:
        scene = TrainingScene([run], replace(parse_options(text="large"), title="").for_part(1150, 480))
        scene.show(scene.end)
        figure = scene.canvas.figure
        assert scene.canvas.size == (1150, 480) and not faults(figure, least=22 * 72 / figure.dpi)


def test_a_users_own_panel_grows_too(runs):
    scene = scene_of(runs[0], text="large", panels=lambda ax, run, step: ax.plot(run.steps))
    scene.canvas.png()
    assert not [fault for fault in faults(scene.canvas.figure, least=22) if fault.startswith("small")]
