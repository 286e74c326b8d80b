"""The tasks show what the course says that they show."""

import numpy as np
import pytest

import netviz
from netviz.drawing.answers.plane import Boundary
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import prepare
from tests.chains import recorded_task
from tests.pictures import faults, scene_of, words


def test_one_neuron_solves_and_and_or_but_not_xor(tmp_path):
    runs = [recorded_task(tmp_path / f"{task}.npz", task=task, hidden=()) for task in ("and", "or", "xor")]
    assert [run.metrics["accuracy"].values[-1] == 1 for run in runs] == [True, True, False]
    assert words(scene_of(*runs).canvas.figure).count("Decision boundary") == 3

    [panel] = (panel for panel in scene_of(runs[0]).panels if isinstance(panel, Boundary))
    area, (left, right, low, high), [layer] = panel._area, runs[0].probe.info.plane, runs[0].layers
    xs, ys = panel._border.get_data()
    a, b = (
        left + (xs - area.left) / area.width * (right - left),
        low + (area.bottom - ys) / area.height * (high - low),
    )
    np.testing.assert_allclose(np.column_stack([a, b]) @ layer.weight[-1, 0] + layer.bias[-1], 0, atol=0.02)
    assert len(xs) > 10


def test_digits_pass_93_percent_held_out_and_show_their_fields_and_space(tmp_path):
    run = recorded_task(tmp_path / "digits.npz", task="digits")
    assert run.metrics["val_accuracy"].values[-1] > 0.93 and run.probe.held_out.sum() == 359
    assert "probability" in words(netviz.figure(run))
    figure = netviz.figure(run, main="network")
    assert "fields, 8 × 8" in " ".join(words(figure)) and "What the last hidden layer sees" in words(figure)
    assert not faults(figure)


def test_weight_decay_cures_overfitting(tmp_path):
    same = {"task": "wave", "samples": 60, "noise": 0.4, "holdout": 0.5, "hidden": (16, 16), "steps": 2000}
    over, cured = (
        recorded_task(tmp_path / f"{decay}.npz", weight_decay=decay, **same) for decay in (0.0, 0.005)
    )
    assert [finding.kind for finding in netviz.check(over).findings] == ["overfitting"]
    assert not netviz.check(cured).findings
    assert over.metrics["val_loss"].values[-1] > 1.5 * cured.metrics["val_loss"].values[-1]


def test_decay_under_sgd_adds_to_the_gradient(tmp_path):
    [layer] = recorded_task(tmp_path / "run.npz", task="line", weight_decay=0.5, steps=1).layers
    assert layer.weight[1] == pytest.approx(
        layer.weight[0] - 0.1 * (layer.weight_gradient[1] + 0.5 * layer.weight[0])
    )


def test_noise_is_the_deviation_from_the_shape():
    task = prepare(RecordOptions(task="line", samples=5000, noise=0.7)).task
    assert len(task.inputs) == 5000
    assert np.std(task.targets - (1.5 * task.inputs + 0.5)) == pytest.approx(0.7, rel=0.05)
    with pytest.raises(netviz.NetvizError, match="is for the tasks line, wave"):
        RecordOptions(task="adder", noise=0.1)
