"""The arrays in a model's nested lists and dicts, and which gradient belongs to each."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import first_few
from netviz.errors import NetvizError

type Arrays = dict[str, Array]
"""By their keys and positions, such as `W1` or `weights/0`."""


def as_array(value: Any) -> Array:
    """A copy of anything that NumPy takes, or of a torch tensor on any device."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy()
    return np.array(value)


def named_arrays(value: Any, name: str = "") -> Arrays:
    """Copies of all arrays in nested lists and dicts, in order. None may stand for an input layer."""
    if isinstance(value, Mapping | list | tuple) and not (name and _is_list_of_numbers(value)):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {
            path: array
            for key, item in items
            if item is not None
            for path, array in named_arrays(item, f"{name}/{key}" if name else str(key)).items()
        }
    array = as_array(value)
    if array.dtype.kind in "OUSc" or not array.size:
        raise NetvizError(
            f"Expected weights and biases as arrays of numbers, and found a {type(value).__name__}."
        )
    return {name: array if array.dtype == np.float64 else array.astype(np.float32, copy=False)}


def _is_list_of_numbers(value: Any) -> bool:
    """Whether it is a vector or a matrix in plain Python."""
    if not isinstance(value, list) or not value:
        return False
    if all(map(_is_list_of_numbers, value)):
        return len({np.shape(row) for row in value}) == 1 and np.ndim(value) == 2
    return all(isinstance(item, Real) for item in value)


def by_layer(names: list[str]) -> list[str]:
    """The names in the order of their numbers if all have them, as W2 and b1 do, or else as they are."""
    numbers = {name: list(map(int, re.findall(r"\d+", name))) for name in names}
    return sorted(names, key=numbers.__getitem__) if all(numbers.values()) else names


def matched_gradients(gradients: Any, model: Any, weights: Arrays) -> Arrays:
    """The gradients under the weights' names. Two dicts are matched by name, and all else by position."""
    given = named_arrays(gradients)
    if isinstance(gradients, Mapping) and isinstance(model, Mapping):
        keys = [_gradient_key(name, list(given)) for name in weights]
    else:
        keys = by_layer(list(given)) if isinstance(gradients, Mapping) else list(given)
    if len(keys) != len(weights):
        raise NetvizError(f"Expected {len(weights)} gradients, one for each array, and not {len(keys)}.")
    return {name: _spread(given[key], key, weights[name]) for name, key in zip(weights, keys, strict=True)}


def _spread(gradient: Array, key: str, weight: Array) -> Array:
    """A gradient, broadcast to the size of its weight.

    A sum over too many axes still trains, by broadcasting, and it is for gradcheck to name it.
    """
    try:
        return gradient if gradient.size == weight.size else np.broadcast_to(gradient, weight.shape)
    except ValueError:
        raise NetvizError(
            f"The gradient {key} has the shape {gradient.shape}, and its weights have {weight.shape}."
        ) from None


def _gradient_key(name: str, keys: list[str]) -> str:
    """The shortest key that spells the weight's name, as dW1, grad_W1 and W1_grad do."""
    spelt = "/".join(rf"[^/]*?{re.escape(part)}(_[a-z]+)?" for part in name.split("/"))
    found = [key for key in keys if re.fullmatch(spelt, key, re.IGNORECASE)]
    shortest = [key for key in found if len(key) == min(map(len, found))]
    if len(shortest) != 1:
        raise NetvizError(
            f"Cannot tell which of {first_few(shortest or keys, 12)} is the gradient of {name}. "
            f"Call it {name} or d{name}."
        )
    return shortest[0]
