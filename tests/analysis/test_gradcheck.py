from dataclasses import replace

import numpy as np
import pytest

from netviz.analysis import gradcheck
from netviz.analysis.gradcheck import check_layers
from netviz.cli.gradcheck import _lines
from netviz.maths.activations import ACTIVATIONS, activation
from netviz.maths.losses import LOSSES
from netviz.maths.network import Dense
from tests.chains import random_layers

X = np.random.default_rng(2).normal(size=(12, 3))
BITS = np.random.default_rng(3).integers(2, size=(12, 2))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_passes_with_no_parameter_passed_over(name):
    checks = check_layers(random_layers([3, 4, 2], [name, name]), X, BITS, LOSSES["mse"])
    assert [(check.passed, check.checked, check.kinks) for check in checks] == [(True, 16, 0), (True, 10, 0)]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("spread", [1, 15, 60])
def test_saturated_sigmoids_raise_no_false_alarm(loss, spread):
    layers = random_layers([3, 4, 2], ["sigmoid", "sigmoid"], spread=spread)
    assert all(check.passed for check in check_layers(layers, X, BITS, LOSSES[loss]))


def test_units_exactly_at_the_relu_kink_raise_no_false_alarm():
    at_kink = Dense(np.zeros((3, 4)), np.zeros(4), activation("relu"))
    first, second = check_layers([at_kink, *random_layers([4, 2], [None])], X, BITS, LOSSES["mse"])
    assert first.passed and first.kinks == 16
    assert second.passed and not second.kinks


@pytest.mark.parametrize("name", ["sigmoid", "relu"])
@pytest.mark.parametrize("factor", [-1, 0, 1.001])
def test_a_planted_wrong_gradient_fails_in_its_own_layer(name, factor):
    first, second = random_layers([3, 4, 2], [name, None])
    wrong = replace(first.activation, back=lambda z, upstream: factor * first.activation.back(z, upstream))
    checks = check_layers([replace(first, activation=wrong), second], X, BITS, LOSSES["mse"])
    assert [check.passed for check in checks] == [False, True]


def test_a_large_layer_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(gradcheck, "BUDGET", 1e8)
    checks = check_layers(random_layers([3, 300, 2], ["tanh", None]), X, BITS, LOSSES["mse"])
    assert checks[0].passed and 20 <= checks[0].checked < 100
    report = gradcheck.GradientCheck(0, LOSSES["mse"], 12, [("wide", checks[0])])
    assert "a random sample of 1,200" in list(_lines(report))[-1]
