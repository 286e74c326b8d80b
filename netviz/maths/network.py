"""A chain of dense layers, forward and backward, as the textbook writes it.

W is inputs × neurons, so W[i, j] is the weight from input i to neuron j. Each row of X is one example.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from netviz.basics.arrays import Array
from netviz.maths.activations import Activation


@dataclass(frozen=True)
class Dense:
    """One layer: a = activation(X·W + b)."""

    W: Array
    b: Array | None
    activation: Activation
    frozen: frozenset[str] = frozenset()
    """Which of "W" and "b" training leaves alone."""


@dataclass(frozen=True)
class Values:
    """What a layer computed."""

    X: Array
    z: Array
    a: Array


@dataclass(frozen=True)
class Gradients:
    """The derivative of the loss E by each quantity of a layer."""

    a: Array
    delta: Array
    """δ = ∂E/∂z"""
    W: Array
    b: Array


def forward(layers: Sequence[Dense], X: Array) -> list[Values]:
    values = []
    for layer in layers:
        z = X @ layer.W if layer.b is None else X @ layer.W + layer.b
        a = layer.activation.value(z)
        values.append(Values(X, z, a))
        X = a
    return values


def backward(layers: Sequence[Dense], values: Sequence[Values], dE_da: Array) -> list[Gradients]:
    """Carry ∂E/∂a of the last layer back to every weight."""
    gradients = []
    for layer, value in zip(reversed(layers), reversed(values), strict=True):
        delta = layer.activation.back(value.z, dE_da)
        gradients.append(Gradients(dE_da, delta, W=value.X.T @ delta, b=delta.sum(axis=0)))
        dE_da = delta @ layer.W.T
    return gradients[::-1]


def descend(layers: Sequence[Dense], gradients: Sequence[Gradients], lr: float) -> list[Dense]:
    """One step of gradient descent. Every gradient was taken at the old weights, and all move together."""
    return [
        replace(
            layer,
            W=layer.W if "W" in layer.frozen else layer.W - lr * gradient.W,
            b=layer.b if layer.b is None or "b" in layer.frozen else layer.b - lr * gradient.b,
        )
        for layer, gradient in zip(layers, gradients, strict=True)
    ]
