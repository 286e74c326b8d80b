"""How many of each layer's units are dead or saturated, as its activation function sees them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from netviz.arrays import Array
from netviz.recording.model.models import join, named_modules
from netviz.recording.tensors import fetch, widened
from netviz.recording.tracing import operations
from netviz.runfile.series import DEAD_BELOW, SATURATED_BEYOND

UNIT_AXIS = {"linear": -1, "addmm": -1, "conv1d": -2, "conv2d": -3, "conv3d": -4}
UNIT_AXIS |= {"conv_transpose1d": -2, "conv_transpose2d": -3, "conv_transpose3d": -4}


class UnitWatch(TorchFunctionMode):
    """A watch over one side pass. An activation belongs to the latest dense or convolutional layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._names = {
            id(tensor): join(name, key)
            for name, module in reversed(list(named_modules(model)))
            for key, tensor in module.named_parameters(recurse=False)
            if tensor.ndim > 1
        }
        self._latest: tuple[str, int, int] | None = None
        self._alive: dict[str, Tensor] = {}
        self._saturated: dict[str, list[Tensor]] = {}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operations.plain_name(function)
        if args and (name in DEAD_BELOW or name in SATURATED_BEYOND):
            self._measure(name, args[0].detach())
        result = function(*args, **kwargs or {})
        if name in UNIT_AXIS:
            weight = next((self._names[id(arg)] for arg in args if id(arg) in self._names), None)
            usable = weight and not result.is_nested and result.numel()
            self._latest = (str(weight), UNIT_AXIS[name], result.shape[UNIT_AXIS[name]]) if usable else None
        return result

    def _measure(self, function: str, z: Tensor) -> None:
        if self._latest is None:
            return
        (weight, axis, units), self._latest = self._latest, None
        if z.ndim < max(2, -axis) or z.shape[axis] != units:
            return
        if function in SATURATED_BEYOND:
            self._saturated.setdefault(weight, []).append(
                (z.abs() > SATURATED_BEYOND[function]).float().mean()
            )
        else:
            highest = widened(z.amax([n for n in range(-z.ndim, 0) if n != axis]))
            self._alive[weight] = ~(highest <= DEAD_BELOW[function]) | self._alive.get(weight, False)

    def shares(self, weights: list[str]) -> Callable[[], Array]:
        """(weights, 2): of the units that are never on, and of the values at a limit. NaN if not measured."""
        found = {(name, 0): (~alive).float().mean() for name, alive in self._alive.items()}
        found |= {(name, 1): torch.stack(shares).mean() for name, shares in self._saturated.items()}
        fetched = {key: fetch(share) for key, share in found.items()}

        def collect() -> Array:
            values = {key: share() for key, share in fetched.items()}
            return np.array([[values.get((name, n), np.nan) for n in (0, 1)] for name in weights], np.float32)

        return collect
