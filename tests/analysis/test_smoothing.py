import numpy as np
import pytest

from netviz.maths.smoothing import smoothed


def test_smoothing_removes_noise_without_lag():
    steps = np.arange(2000)
    truth = np.where(steps < 1000, 2.0, 1.0)
    smooth = smoothed(truth + np.random.default_rng(0).normal(0, 0.1, 2000))
    assert abs(np.argmax(smooth < 1.5) - 1000) <= 3
    assert smooth[200:900].std() < 0.02


def test_a_smooth_curve_is_left_alone():
    assert smoothed(np.exp(-np.arange(500) / 50)) is None


def test_one_huge_value_does_not_spoil_the_smoothing_after_it():
    values = 1 + np.random.default_rng(0).normal(0, 0.1, 1000)
    values[100] = 1e30
    assert smoothed(values)[200:990] == pytest.approx(1, abs=0.15)


def test_a_loss_that_falls_through_many_decades_keeps_its_early_size_and_its_late_digits():
    trend = np.concatenate([np.geomspace(100, 1e-13, 600), np.full(1400, 1e-13)])
    values = trend * np.random.default_rng(0).uniform(0.2, 1.8, 2000)
    line = smoothed(values)
    assert line[21] == pytest.approx(values[14:29].mean())
    assert line[1500] == pytest.approx(values[1460:1541].mean(), rel=1e-9, abs=0)
