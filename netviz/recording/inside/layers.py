"""Finding what each layer passes on: its result after any norm and activation that follow it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from netviz.recording.inside.watch import Operation
from netviz.recording.model.weights import Weight
from netviz.runfile.header import Node
from netviz.runfile.series import DEAD_BELOW, SATURATED_BEYOND

UNIT_AXIS = {"conv1d": -2, "conv2d": -3, "conv3d": -4}
UNIT_AXIS |= {"conv_transpose1d": -2, "conv_transpose2d": -3, "conv_transpose3d": -4}
NORMS = ("batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm")
ACTIVATIONS = {*DEAD_BELOW, *SATURATED_BEYOND, "leaky_relu", "hardtanh", "elu", "selu", "celu", "softplus"}
LAST_ACTIVATIONS = (None, "softmax", "log_softmax")
"""A layer with one of these passes on its own result, as far as a picture of its units is concerned."""


@dataclass
class HeardLayer:
    """One use of a layer."""

    node: Node
    operation: Operation
    result: Tensor
    """What the layer passes on."""
    axis: int
    """Of the units, counted from the end."""
    highest: Tensor | None = None
    """(units,) above 0 if the unit was ever on. Only for an activation that can be off."""
    saturated: Tensor | None = None
    """The share of values at the limits of an activation that has them."""
    pools: list[Operation] = field(default_factory=list)
    """The pooling between this layer and the next. It may still be added to after the output is reported."""

    @property
    def values(self) -> Tensor:
        """The result with the units last."""
        return self.result.detach().movedim(self.axis, -1)

    def fits(self, tensor: Tensor) -> bool:
        """Whether a tensor has this layer's units, at the same place."""
        return tensor.ndim == self.result.ndim and tensor.shape[self.axis] == self.result.shape[self.axis]


class LayerFinder:
    """Finds the layers in a pass: the operations that bring one of the model's matrices and data together."""

    def __init__(
        self, weights: Sequence[Weight], nodes: Sequence[Node], report: Callable[[HeardLayer], None]
    ) -> None:
        self._report = report
        self._nodes: dict[tuple[str, bool], Node] = {}
        for node in reversed(nodes):
            # An embedding that is tied to the last layer is a layer of its own.
            self._nodes |= {(name, node.kind == "embedding"): node for name in node.parameters.values()}
        self._weight_names: Any = WeakIdKeyDictionary()
        for weight in weights:
            if len(weight.shape) > 1:
                self._weight_names[getattr(weight.module, weight.attribute)] = weight.name
        self._open: HeardLayer | None = None
        self._pools: list[Operation] = []
        self._is_activating = False

    def before(self, operation: Operation) -> None:
        """Measure what an activation gets, as it may overwrite that."""
        layer, name = self._open, operation.name
        self._is_activating = False
        if not (layer and name in ACTIVATIONS and layer.node.activation in (None, name)):
            return
        z = operation.tensors[0].detach()
        self._is_activating = layer.fits(z) and z.ndim > 1
        if self._is_activating and name in SATURATED_BEYOND:
            layer.saturated = (z.abs() > SATURATED_BEYOND[name]).float().mean()
        elif self._is_activating and name in DEAD_BELOW:
            others = [axis for axis in range(-z.ndim, 0) if axis != layer.axis]
            layer.highest = z.amax(others).float() - DEAD_BELOW[name]

    def after(self, operation: Operation, results: list[Tensor]) -> None:
        layer, result = self._open, results[0]
        names = [self._weight_names.get(tensor) for tensor in operation.tensors]
        weight = next(filter(None, names), None)
        if weight and all(names):  # a weight that was only transposed, cut or scaled
            self._weight_names[result] = weight
        elif weight:
            self._begin(weight, operation, result, data=operation.tensors[names.index(None)])
        elif "pool" in operation.name:
            self._pools.append(operation)
        elif layer and self._is_activating:
            layer.result = result
            self.finish()
        elif layer and operation.name in NORMS and operation.tensors[0] is layer.result:
            layer.result = result

    def finish(self) -> None:
        """Report the latest layer, to which nothing more will be done."""
        layer, self._open = self._open, None
        if layer:
            self._report(layer)

    def _begin(self, weight: str, operation: Operation, result: Tensor, data: Tensor) -> None:
        layer = self._open
        # An activation that is written by hand is no one operation. Its result is what the next layer gets.
        if layer and layer.node.activation not in LAST_ACTIVATIONS and data.numel() == layer.result.numel():
            layer.result = data.reshape(layer.result.shape)
        self.finish()
        node = self._nodes.get((weight, operation.name.startswith("embedding")))
        is_plain = result.layout == torch.strided and not result.is_nested
        if not (node and is_plain and result.is_floating_point() and result.ndim and result.numel()):
            return
        axis = UNIT_AXIS.get(operation.name, -1)
        if node.kind == "dense" and result.shape[-1] != node.units:  # written as W·x
            axis = -min(2, result.ndim)
        self._pools = []
        self._open = HeardLayer(node, operation, result, axis, pools=self._pools)
        if node.kind not in ("dense", "conv"):
            self.finish()
