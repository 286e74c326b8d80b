import numpy as np
import pytest
import torch

from netviz.maths.losses import LOSSES
from tests.chains import TORCH_LOSSES


@pytest.mark.parametrize("name", LOSSES)
def test_value_and_gradient_are_torchs(name):
    random = np.random.default_rng(0)
    outputs = random.uniform(0.05, 0.95, (6, 3))
    targets = random.integers(3, size=6) if name in ("cross_entropy", "nll") else random.random((6, 3))
    tensor = torch.tensor(outputs, requires_grad=True)
    expected = TORCH_LOSSES[name](tensor, torch.tensor(targets))
    expected.backward()
    assert LOSSES[name].value(outputs, targets) == pytest.approx(expected.item())
    np.testing.assert_allclose(LOSSES[name].gradient(outputs, targets), tensor.grad)


def test_cross_entropy_takes_probabilities_as_targets():
    outputs, targets = np.array([[1.0, -2.0]]), np.array([[0.3, 0.7]])
    expected = TORCH_LOSSES["cross_entropy"](torch.tensor(outputs), torch.tensor(targets))
    assert LOSSES["cross_entropy"].value(outputs, targets) == pytest.approx(expected.item())


def test_certain_and_wrong_is_finite():
    assert LOSSES["bce"].value(np.array([[1.0]]), np.array([[0.0]])) == pytest.approx(100)
    assert LOSSES["bce_logits"].value(np.array([[900.0]]), np.array([[0.0]])) == pytest.approx(900)
    assert LOSSES["cross_entropy"].value(np.array([[900.0, 0.0]]), np.array([1])) == pytest.approx(900)
