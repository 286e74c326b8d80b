"""Losses with their gradients. Outputs `o` are (rows, outputs); every loss is a mean over the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import translatable
from netviz.maths.activations import log_softmax, sigmoid, softmax, softplus

FLOOR = np.exp(-100)  # as in torch, a logarithm of a probability stops at −100


@dataclass(frozen=True)
class Loss:
    """A loss function with its derivative, as code and as formulas."""

    title: str
    formula: str
    """For one example with n outputs o and targets t."""
    derivative: str
    """∂E/∂o, likewise."""
    terms: Callable[[Array, Array], Array]
    """What each output adds to the loss."""
    slopes: Callable[[Array, Array], Array]
    """The derivative of their sum by each output."""
    averages_outputs: bool = True

    def value(self, outputs: Array, targets: Array) -> float:
        """The loss. Targets are shaped like the outputs, or are (rows,) class numbers."""
        return float(self.shares(outputs, targets).sum())

    def shares(self, outputs: Array, targets: Array) -> Array:
        """What each example adds to the loss, as (rows,)."""
        return np.asarray(self.terms(*_paired(outputs, targets)).sum(axis=-1) / self._count(outputs))

    def gradient(self, outputs: Array, targets: Array) -> Array:
        """The gradient ∂E/∂o, as (rows, outputs)."""
        return self.slopes(*_paired(outputs, targets)) / self._count(outputs)

    def _count(self, outputs: Array) -> int:
        return outputs.size if self.averages_outputs else len(outputs)


def target_rows(outputs: Array, targets: Array) -> Array:
    """Targets in the outputs' shape: a class number becomes a 1 among 0s."""
    if targets.size == outputs.size:
        return targets.reshape(outputs.shape).astype(float)
    return np.asarray(targets.reshape(-1, 1) == np.arange(outputs.shape[-1]), float)


def _paired(outputs: Array, targets: Array) -> tuple[Array, Array]:
    return outputs.astype(float), target_rows(outputs, targets)


def _log(p: Array) -> Array:
    return np.asarray(np.log(np.maximum(p, FLOOR)))


def _log_slope(p: Array) -> Array:
    return np.asarray((p > FLOOR) / np.maximum(p, FLOOR))


ON_LOGITS = ("bce_logits", "BCEWithLogitsLoss", "binary_cross_entropy_with_logits")
"""The names that a run may give a loss that applies the sigmoid itself."""

SQUARED = ("mse", "sse", "half_mse", "half_sse")

LOSSES = {
    "mse": Loss(
        translatable("mean squared error"),
        "E = Σ (o − t)² / n",
        "2·(o − t) / n",
        lambda o, t: (o - t) ** 2,
        lambda o, t: 2 * (o - t),
    ),
    "sse": Loss(
        translatable("squared error"),
        "E = Σ (o − t)²",
        "2·(o − t)",
        lambda o, t: (o - t) ** 2,
        lambda o, t: 2 * (o - t),
        averages_outputs=False,
    ),
    "half_mse": Loss(
        translatable("halved mean squared error"),
        "E = ½·Σ (o − t)² / n",
        "(o − t) / n",
        lambda o, t: (o - t) ** 2 / 2,
        lambda o, t: o - t,
    ),
    "half_sse": Loss(
        translatable("halved squared error"),
        "E = ½·Σ (o − t)²",
        "o − t",
        lambda o, t: (o - t) ** 2 / 2,
        lambda o, t: o - t,
        averages_outputs=False,
    ),
    "l1": Loss(
        translatable("mean absolute error"),
        "E = Σ |o − t| / n",
        "sign(o − t) / n",
        lambda o, t: np.abs(o - t),
        lambda o, t: np.sign(o - t),
    ),
    "bce": Loss(
        translatable("binary cross-entropy"),
        "E = −Σ [t·ln o + (1 − t)·ln(1 − o)] / n",
        "(o − t) / (o·(1 − o)) / n",
        lambda o, t: -t * _log(o) - (1 - t) * _log(1 - o),
        lambda o, t: -t * _log_slope(o) + (1 - t) * _log_slope(1 - o),
    ),
    "bce_logits": Loss(
        translatable("binary cross-entropy"),
        "E = −Σ [t·ln σ(o) + (1 − t)·ln σ(−o)] / n",
        "(σ(o) − t) / n",
        lambda o, t: t * softplus(-o) + (1 - t) * softplus(o),
        lambda o, t: (1 - t) * sigmoid(o) - t * sigmoid(-o),
    ),
    "cross_entropy": Loss(
        translatable("cross-entropy"),
        "E = −Σ t·ln softmax(o)",
        "softmax(o) − t",
        lambda o, t: -t * log_softmax(o),
        lambda o, t: softmax(o) * t.sum(axis=-1, keepdims=True) - t,
        averages_outputs=False,
    ),
    "nll": Loss(
        translatable("negative log-likelihood"),
        "E = −Σ t·o",
        "−t",
        lambda o, t: -t * o,
        lambda o, t: -t,
        averages_outputs=False,
    ),
}
