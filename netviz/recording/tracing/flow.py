"""Following each layer's units through the operations between layers.

A traced tensor has a twin that labels each element with the node and unit it came from. Moving elements
about is repeated on the twin, so reshaping, slicing and joining need no rules of their own.
"""

from dataclasses import dataclass, field, replace
from math import prod

import torch
from torch import Tensor

UNIT_BITS = 32
CONSTANT, MIXED = -1, -2
MAX_LABELS = 1 << 23
"""Past this many elements, labels that would have to be written out count as mixed."""

type Activation = tuple[str, tuple[tuple[str, float | str], ...]]
CUSTOM: Activation = ("custom", ())
type Placement = tuple[int | None, int]
"""Offset and span, as in an Edge."""


@dataclass(frozen=True)
class Flow:
    """What a traced tensor is made of."""

    sources: dict[int, Activation | None] = field(default_factory=dict)
    """The nodes that the tensor comes from, and the activation applied to each since."""
    labels: Tensor | None = None
    """None if all elements are mixtures of units."""

    def mixed(self) -> Flow:
        return Flow(self.sources)

    def activated(self, activation: Activation) -> Flow:
        if self.labels is None:  # what follows a mixing, as softmax follows q·k, is not the source's own
            return self
        return replace(
            self, sources={node: CUSTOM if old else activation for node, old in self.sources.items()}
        )

    def relabelled(self, labels: Tensor | None) -> Flow:
        """The flow with its elements moved, and without the sources that no element is left of."""
        if labels is None or len(self.sources) == 1:
            return Flow(self.sources, labels)
        left = compact(labels)
        present = set(torch.unique(left >> UNIT_BITS).tolist())
        hidden = bool((left == MIXED).any())
        return Flow({node: a for node, a in self.sources.items() if hidden or node in present}, labels)

    def unit_axis(self) -> int | None:
        """The only axis along which units differ, counted from the end."""
        if self.labels is None:
            return None
        axes = range(-self.labels.ndim, 0)
        varying = [axis for axis in axes if compact(self.labels).diff(dim=axis).any()]
        return varying[0] if len(varying) == 1 else None

    def labels_like(self, tensor: Tensor) -> Tensor:
        if self.labels is not None:
            return self.labels
        return torch.tensor(MIXED if self.sources else CONSTANT, device="cpu").expand(tensor.shape)


def merged(flows: list[Flow]) -> Flow:
    """All these flows as one. A source that comes twice keeps the plainest way: x / |x| has no activation."""
    ways = [way for flow in flows for way in flow.sources.items()]
    plainest = dict(sorted(ways, key=lambda way: (way[1] is None, way[1] != CUSTOM)))
    return Flow({node: plainest[node] for node, _ in ways})


def units_of(node: int, shape: torch.Size, axis: int) -> Flow:
    """The output of a node whose units lie along `axis`."""
    line = torch.arange(shape[axis], device="cpu") + (node << UNIT_BITS)
    axes_after = len(shape) - 1 - axis % len(shape)
    return Flow({node: None}, line.reshape(-1, *[1] * axes_after).expand(shape))


def elements_of(node: int, shape: torch.Size) -> Flow:
    """The flow of an input. Which axis holds its units is only known once a layer reads it."""
    if prod(shape) > MAX_LABELS:
        return Flow({node: None})
    return Flow({node: None}, torch.arange(prod(shape), device="cpu").reshape(shape) + (node << UNIT_BITS))


def compact(labels: Tensor) -> Tensor:
    """The labels without their repeats along broadcast axes."""
    return labels[tuple(slice(None) if stride else slice(1) for stride in labels.stride())]


def unit_numbers(labels: Tensor) -> Tensor:
    return labels & ((1 << UNIT_BITS) - 1)


def pooled(labels: Tensor, axes: list[int]) -> Tensor:
    """The labels with `axes` shrunk to one element, which is mixed where they held different units."""
    if not axes:
        return labels
    low, high = compact(labels).amin(axes, keepdim=True), compact(labels).amax(axes, keepdim=True)
    shape = [1 if axis in axes else size for axis, size in enumerate(labels.shape)]
    return torch.where(low == high, low, MIXED).expand(shape)


def placement(labels: Tensor, axis: int, node: int, units: int, stride: int = 1) -> Placement:
    """Where a node's units lie along an axis. Label n stands for unit `n // stride % units`."""
    length, few = labels.shape[axis], compact(labels)
    own = torch.where(few >> UNIT_BITS == node, unit_numbers(few) // stride % units, CONSTANT)
    rows = own.movedim(axis, -1).reshape(-1, own.shape[axis])
    if not bool((rows == rows[0]).all()):
        return None, 1
    line = rows[0].expand(length)
    places = (line >= 0).nonzero().flatten()
    span = len(places) // units
    expected = torch.arange(units, device="cpu").repeat_interleave(span)
    if span and torch.equal(line[int(places[0]) : int(places[-1]) + 1], expected):
        return int(places[0]), span
    return None, 1
