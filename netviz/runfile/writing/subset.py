"""Which units of a large model to store."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, Protocol

from netviz.runfile.header import Edge, FeatureInfo, Node, ParameterInfo

WHOLE = 250_000
"""A model with at most this many parameters is stored whole."""
BUDGET = 100_000
"""The values stored of a larger one."""
COMPACT_WHOLE, MIDDLING, PART = 50_000, 1_000_000, 20_000
"""The same for a compact run of a model up to MIDDLING, which also keeps a few whole snapshots."""
KERNEL = 32
FEWEST_UNITS = 16
TOKEN_UNITS = 128


class Wired(Protocol):
    """Anything that has a model's nodes and edges."""

    @property
    def nodes(self) -> tuple[Node, ...]: ...

    @property
    def edges(self) -> tuple[Edge, ...]: ...


def choose(
    shapes: Mapping[str, tuple[int, ...]],
    network: Wired,
    embedding: FeatureInfo | None = None,
    *,
    compact: bool = False,
) -> tuple[ParameterInfo, ...]:
    """What to take of each parameter: all of a small model, and a part of a large one."""
    whole = tuple(ParameterInfo(name, shape) for name, shape in shapes.items())
    if _size(whole) <= (MIDDLING if compact else WHOLE):
        return whole
    return within(BUDGET, shapes, network, embedding)


def within(
    budget: int, shapes: Mapping[str, tuple[int, ...]], network: Wired, embedding: FeatureInfo | None = None
) -> tuple[ParameterInfo, ...]:
    """What to store of each parameter: as many units as `budget` values allow, the same in each layer.

    Up to BUDGET, it grows to hold the units that a film shows.
    """
    # A dense layer's weights on a whole image are a receptive field, and those on a whole channel a line.
    pictures = _size(_cut(shapes, network, FEWEST_UNITS, True)) <= BUDGET
    budget = max(budget, min(BUDGET, _size(_cut(shapes, network, FEWEST_UNITS, pictures))))
    units = bisect_right(range(1, budget), budget, key=lambda n: _size(_cut(shapes, network, n, pictures)))
    infos = _cut(shapes, network, max(units, 2), pictures)
    return tuple(
        _with_tokens(i, embedding) if embedding and i.name == embedding.parameter else i for i in infos
    )


def _with_tokens(info: ParameterInfo, embedding: FeatureInfo) -> ParameterInfo:
    """What to store of an embedding: the rows that the `space` panel shows, and enough units of each."""
    kept = (tuple(sorted(embedding.tokens)), tuple(_spread(info.shape[1], TOKEN_UNITS)))
    return info if info.kept is None else ParameterInfo(info.name, info.shape, kept)


def _size(infos: tuple[ParameterInfo, ...]) -> int:
    return sum(info.stored_size for info in infos)


def _spread(size: int, count: int) -> list[int]:
    """Up to `count` evenly spread indices below `size`.

    They depend on nothing else, so a layer keeps the units that the next one keeps as inputs.
    """
    return [n * size // count for n in range(count)] if count < size else list(range(size))


def _cut(
    shapes: Mapping[str, tuple[int, ...]], network: Wired, units: int, pictures: bool
) -> tuple[ParameterInfo, ...]:
    inputs = _inputs(network, units, pictures)
    infos = []
    for name, shape in shapes.items():
        kept: list[tuple[int, ...] | None] = []
        for axis, size in enumerate(shape):
            indices = inputs.get((name, axis)) or _spread(size, units if axis < 2 else max(units, KERNEL))
            kept.append(None if len(indices) == size else tuple(indices))
        infos.append(ParameterInfo(name, shape, tuple(kept) if any(kept) else None))
    return tuple(infos)


def _inputs(network: Wired, units: int, pictures: bool) -> dict[tuple[str, int], list[int]]:
    """By weight and axis, the inputs that come from the units kept of earlier layers."""
    feeding: dict[int, list[Edge]] = {}
    for edge in network.edges:
        if edge.kind == "feeds":
            feeding.setdefault(edge.target, []).append(edge)
    inputs: dict[tuple[str, int], list[int]] = {}
    for target, edges in feeding.items():
        node = network.nodes[target]
        if node.kind in ("dense", "conv") and node.groups == 1 and all(e.offset is not None for e in edges):
            as_pictures = pictures and node.kind == "dense"
            chosen = {n for edge in edges for n in _carried(network, edge, units, as_pictures)}
            input_axis = 0 if node.transposed else 1
            inputs.setdefault((node.parameters["weight"], input_axis), sorted(chosen))
    return inputs


def _carried(network: Wired, edge: Edge, units: int, pictures: bool) -> list[int]:
    source = network.nodes[edge.source]
    size = source.units or 1
    kept = _spread(size, size if pictures and source.kind == "input" else units)
    # Places spread over a flattened channel stand for it better than its first corner does.
    count = edge.span if pictures else min(edge.span, max(1, units // len(kept)))
    places = [(n + 1) * edge.span // (count + 1) for n in range(count)]
    return [(edge.offset or 0) + unit * edge.span + place for unit in kept for place in places]


def stored_part(array: Any, info: ParameterInfo) -> Any:
    """The part of an array or a tensor that a run stores."""
    for axis, kept in enumerate(info.kept or ()):
        if kept is not None:
            earlier_axes = (slice(None),) * axis
            array = array[(*earlier_axes, list(kept))]
    return array
