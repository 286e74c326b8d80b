import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.analysis.landscape import Landscape
from netviz.drawing.answers.plane import FittedCurve
from netviz.drawing.panels.landscape import LandscapePanel
from tests.chains import recorded, recorded_task
from tests.pictures import drawn, faults, filmed, scene_of, words


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines")
    return [recorded_task(folder / f"{lr}.npz", task="line", lr=lr) for lr in (0.01, 0.1, 0.26, 5.0)]


def test_the_surface_of_two_parameters_is_the_loss_itself(lines):
    land, probe = Landscape(lines), lines[0].probe
    ws, bs, heights = land.surface(land.window(1.3))
    x, y = probe.inputs.read().ravel(), probe.targets.ravel()
    np.testing.assert_allclose(
        heights, ((ws[:, None] * x + bs[:, None, None] - y) ** 2).mean(axis=2), rtol=1e-5
    )
    [layer] = lines[2].layers
    np.testing.assert_allclose(land.descents[2].points, np.column_stack([layer.weight[:, 0], layer.bias]))


def test_a_rate_that_is_too_small_still_shows_the_minimum_and_a_blow_up_does_not_set_the_scale(lines):
    for runs in (lines[:1], lines):
        centre, half = Landscape(runs).window(1.3)
        assert (np.abs(centre - (1.5, 0.5)) < half).all() and half.max() < 10


@pytest.mark.parametrize("text", ["normal", "large"])
def test_compared_runs_share_the_surface_and_the_fitted_points(lines, text):
    scene = scene_of(*lines, text=text)
    assert isinstance(scene.panels[0], LandscapePanel) and isinstance(scene.panels[-1], FittedCurve)
    assert {"lr 0.01", "lr 5", "w →", "↑ b"} <= set(words(scene.canvas.figure))
    assert not faults(scene.canvas.figure)


def test_a_frame_depends_on_its_time_alone_and_matches_a_still(lines):
    scene = scene_of(*lines[:3])
    np.testing.assert_array_equal(filmed(scene, 30, 2, 7.5), frame := filmed(scene, 7.5))
    assert np.abs(frame - drawn(scene.canvas.figure)).mean() < 1


def test_a_plane_gives_its_variance_and_keeps_the_recorded_loss(tmp_path):
    run = recorded_task(tmp_path / "xor.npz", task="xor")
    land = Landscape([run])
    [descent], path = land.descents, run.values.read().astype(float)
    powers = np.linalg.svd(path - path.mean(axis=0), compute_uv=False) ** 2
    assert land.variance == pytest.approx(powers[:2].sum() / powers.sum())
    np.testing.assert_allclose(descent.losses, run.metrics["loss"].values, rtol=1e-4)
    at_origin = land.surface((np.zeros(2), np.ones(2)), most=25)[2][12, 12]
    assert at_origin == pytest.approx(descent.losses.min(), rel=1e-3)
    assert f"{land.variance:.1%} of the path's variance" in " ".join(
        words(netviz.figure(run, main="landscape"))
    )


def test_what_has_no_surface_is_refused_with_the_reason(lines, tmp_path):
    noisier = recorded_task(tmp_path / "noisy.npz", task="line", noise=1.0)
    with pytest.raises(netviz.NetvizError, match="cannot share a surface, as their examples differ"):
        netviz.figure([lines[0], noisier], main="landscape")
    assert not isinstance(scene_of(lines[0], noisier).panels[0], LandscapePanel)
    model = nn.Sequential(nn.Conv1d(1, 1, 2), nn.Flatten())
    run = recorded(tmp_path / "conv.npz", model, torch.randn(5, 1, 2), torch.randn(5, 1))
    with pytest.raises(netviz.NetvizError, match="is not a dense layer"):
        netviz.figure(run, main="landscape")
