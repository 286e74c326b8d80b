"""Activation functions, each with the rule that carries a gradient back through it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from netviz.basics.arrays import Array

type Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Activation:
    """An activation function with its derivative."""

    symbol: str
    """As written in a formula: the σ of a = σ(z)."""
    value: Function
    """z → a, both (rows, units)."""
    back: Callable[[Array, Array], Array]
    """z and ∂E/∂a → δ = ∂E/∂z."""
    slope: Function | None = None
    """z → da/dz, unless the units depend on each other."""


def sigmoid(z: Array) -> Array:
    return np.asarray(np.exp(-softplus(-z)))


def softplus(z: Array) -> Array:
    return np.asarray(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))))


def log_softmax(z: Array) -> Array:
    shifted = z - z.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def softmax(z: Array) -> Array:
    return np.asarray(np.exp(log_softmax(z)))


def _softmax_back(z: Array, upstream: Array) -> Array:
    a = softmax(z)
    return np.asarray(a * (upstream - (upstream * a).sum(axis=-1, keepdims=True)))


def _log_softmax_back(z: Array, upstream: Array) -> Array:
    return np.asarray(upstream - softmax(z) * upstream.sum(axis=-1, keepdims=True))


def _each_unit(symbol: str, value: Function, slope: Function) -> Activation:
    return Activation(symbol, value, lambda z, upstream: slope(z) * upstream, slope)


def _gated(symbol: str, gate: Function, gate_slope: Function) -> Activation:
    """An activation of the form a = z·gate(z)."""
    return _each_unit(symbol, lambda z: z * gate(z), lambda z: gate(z) + z * gate_slope(z))


def _sigmoid_slope(z: Array) -> Array:
    return np.asarray(sigmoid(z) * sigmoid(-z))  # σ(z)·(1 − σ(z)), without the rounding of 1 − σ


def _leaky_relu(negative_slope: float = 0.01) -> Activation:
    def slope(z: Array) -> Array:
        return np.where(z > 0, 1.0, negative_slope)

    return _each_unit("leaky ReLU", lambda z: z * slope(z), slope)


def _elu(alpha: float = 1.0) -> Activation:
    return _each_unit(
        "ELU",
        lambda z: np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0))),
        lambda z: np.where(z > 0, 1.0, alpha * np.exp(np.minimum(z, 0))),
    )


def _gelu(approximate: str = "none") -> Activation:
    if approximate == "tanh":
        scale, cubic = math.sqrt(8 / math.pi), 0.044715
        return _gated(
            "GELU",
            lambda z: sigmoid(scale * (z + cubic * z**3)),
            lambda z: _sigmoid_slope(scale * (z + cubic * z**3)) * scale * (1 + 3 * cubic * z**2),
        )
    erfc = np.vectorize(math.erfc, otypes=[float])
    return _gated(
        "GELU", lambda z: erfc(-z / math.sqrt(2)) / 2, lambda z: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    )


def _softplus(beta: float = 1.0) -> Activation:
    return _each_unit("softplus", lambda z: softplus(beta * z) / beta, lambda z: sigmoid(beta * z))


ACTIVATIONS: dict[str | None, Callable[..., Activation]] = {
    None: lambda: _each_unit("", lambda z: z, np.ones_like),
    "sigmoid": lambda: _each_unit("σ", sigmoid, _sigmoid_slope),
    "tanh": lambda: _each_unit("tanh", np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "relu": lambda: _each_unit("ReLU", lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0)),
    "relu6": lambda: _each_unit("ReLU6", lambda z: np.clip(z, 0, 6), lambda z: 1.0 * ((z > 0) & (z < 6))),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "gelu": _gelu,
    "silu": lambda: _gated("SiLU", sigmoid, _sigmoid_slope),
    "softplus": _softplus,
    "softmax": lambda: Activation("softmax", softmax, _softmax_back),
    "log_softmax": lambda: Activation("log softmax", log_softmax, _log_softmax_back),
    "step": lambda: _each_unit("step", lambda z: np.heaviside(z, 0), np.zeros_like),
    "sign": lambda: _each_unit("sign", np.sign, np.zeros_like),
}
THRESHOLDS = ("step", "sign")
"""A perceptron's activations, through which no gradient passes."""
_OPTIONS = ("negative_slope", "alpha", "approximate", "beta")


def activation(name: str | None, **options: Any) -> Activation:
    """The activation with this name and these options in torch.nn.functional. None is a linear neuron."""
    return ACTIVATIONS[name](**{key: options[key] for key in _OPTIONS if key in options})
