"""Any layer's weights as one kind of thing: units × inputs × kernel."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.arrays import Array
from netviz.runfile.run import Layer, Parameter


def positions(parameter: Parameter) -> Array:
    """Where each stored element of a tensor lies in a snapshot."""
    info = parameter.info
    return np.arange(parameter.start, parameter.start + info.stored_size).reshape(info.stored_shape)


@dataclass(frozen=True)
class Matrix:
    index: Array
    """(stored units, stored inputs, kernel) positions in a snapshot."""
    units: Array
    """(stored units,) their numbers."""
    inputs: Array
    """(stored units, stored inputs): the number of the input that each weight reads."""
    shape: tuple[int, int]
    """Units and inputs of the whole layer."""
    kernel: tuple[int, ...]

    @property
    def one_to_one(self) -> bool:
        return self.shape[0] == self.shape[1] > 1 and self.index.shape[1] == 1

    def rows(self, units: Array) -> Array:
        return np.asarray(np.searchsorted(self.units, units))


def matrix(layer: Layer) -> Matrix | None:
    """None for a layer whose weights do not each join one input to one unit."""
    weight, node = layer.parameters.get("weight"), layer.node
    if weight is None or node.kind not in ("dense", "conv", "norm") or not weight.info.stored_size:
        return None
    index, shape, groups = positions(weight), weight.info.shape, node.groups
    axes = [weight.indices(axis) for axis in range(len(shape))]
    if len(shape) == 1:
        # A norm layer is one group per unit; a dense layer with a vector of weights is one unit.
        side, groups = (1, shape[0]) if node.kind == "norm" else (0, 1)
        index, shape = np.expand_dims(index, side), (shape[0], 1) if side else (1, shape[0])
        axes.insert(side, np.zeros(1, int))
    elif not shape or node.kind == "norm" or (node.transposed and groups > 1):
        return None
    elif node.transposed:
        index, shape, axes = index.swapaxes(0, 1), (shape[1], shape[0], *shape[2:]), [axes[1], axes[0]]
    inputs = (axes[0] * groups // shape[0] * shape[1])[:, None] + axes[1]
    kernel = index.shape[2:]
    return Matrix(
        index.reshape(*inputs.shape, prod(kernel)), axes[0], inputs, (shape[0], shape[1] * groups), kernel
    )
