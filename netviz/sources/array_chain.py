"""Arrays read as a chain of dense layers. Their shapes say which is which, and which way round."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.activations import ACTIVATIONS, activation
from netviz.maths.network import Dense
from netviz.runfile.header import Edge, Node

ALIASES = {"logistic": "sigmoid", "identity": None, "linear": None, "none": None}
LAYOUTS = {None: (True, False), "inputs-first": (True,), "neurons-first": (False,)}
type Pairs = list[tuple[int, int | None]]
"""For each layer, the places of its matrix and of its bias among the arrays."""


def arrays_in(value: Any) -> list[Array]:
    """Those of nested lists, tuples and dicts, in their order."""
    if isinstance(value, Mapping | list | tuple):
        return [
            array
            for item in (value.values() if isinstance(value, Mapping) else value)
            for array in arrays_in(item)
        ]
    array = np.asarray(value)
    if array.dtype.kind in "OUSc" or not array.size:
        raise NetvizError(
            f"Expected weights and biases as arrays of numbers, and found a {type(value).__name__}."
        )
    return [array]


@dataclass(frozen=True)
class ArrayChain:
    """How a model's arrays make layers."""

    given: list[tuple[int, ...]]
    """Their shapes as the model has them."""
    pairs: Pairs
    widths: list[int]
    inputs_first: bool
    activations: list[str | None]

    def named(self, value: Any) -> dict[str, Array]:
        """Arrays like the model's, with matrices as (inputs, neurons) and biases as vectors."""
        arrays, found = arrays_in(value), {}
        if [array.size for array in arrays] != [np.prod(shape) for shape in self.given]:
            raise NetvizError(f"Expected arrays of the shapes {self.given}, not {[a.shape for a in arrays]}.")
        for n, ((weight, bias), shape) in enumerate(zip(self.pairs, pairwise(self.widths), strict=True)):
            matrix = arrays[weight]
            if min(shape) > 1 and matrix.shape != self.given[weight]:
                raise NetvizError(f"Layer {n + 1} has the shape {self.given[weight]}, not {matrix.shape}.")
            found[f"{n}.weight"] = (
                matrix.reshape(shape) if self.inputs_first else matrix.reshape(shape[::-1]).T
            )
            if bias is not None:
                found[f"{n}.bias"] = arrays[bias].ravel()
        return found

    def layers(self, named: Mapping[str, Array]) -> list[Dense]:
        return [
            Dense(named[f"{n}.weight"].astype(float), named.get(f"{n}.bias"), activation(name))
            for n, name in enumerate(self.activations)
        ]

    @property
    def nodes(self) -> tuple[Node, ...]:
        nodes = [Node("x", "input", self.widths[0], shape=(self.widths[0],))]
        for n, ((_, bias), name) in enumerate(zip(self.pairs, self.activations, strict=True)):
            roles = {role: f"{n}.{role}" for role in ("weight", "bias")[: 1 + (bias is not None)]}
            last = n + 1 == len(self.pairs)
            nodes.append(Node(str(n), "dense", self.widths[n + 1], roles, name, transposed=True, output=last))
        return tuple(nodes)

    @property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(n, n + 1) for n in range(len(self.pairs)))


def find_chain(
    value: Any, activations: Sequence[str | None] | str | None, layout: str | None, inputs: int | None
) -> ArrayChain:
    if layout not in LAYOUTS:
        raise NetvizError(f'layout is "inputs-first" or "neurons-first", not {layout!r}.')
    shapes = [array.shape for array in arrays_in(value)]
    for pairs in _pairings(shapes):
        for inputs_first in LAYOUTS[layout]:
            widths = _widths(shapes, pairs, inputs_first)
            if widths and inputs in (None, widths[0]):
                return ArrayChain(shapes, pairs, widths, inputs_first, _activations(activations, len(pairs)))
    fed = "" if inputs is None else f" that takes the probe's {inputs} inputs"
    raise NetvizError(
        f"Arrays of the shapes {shapes} make no chain of dense layers{fed}. Return each layer's matrix and "
        "then its bias, from the input to the output: [W1, b1, W2, b2]."
    )


def _pairings(shapes: list[tuple[int, ...]]) -> Iterator[Pairs]:
    count, half = len(shapes), len(shapes) // 2
    if count and count % 2 == 0:
        yield [(2 * n, 2 * n + 1) for n in range(half)]
        yield [(n, half + n) for n in range(half)]
        yield [(2 * n + 1, 2 * n) for n in range(half)]
    pairs: Pairs = []
    for n, shape in enumerate(shapes):  # only some layers have a bias
        if len(shape) < 2 and pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], n
        else:
            pairs.append((n, None))
    yield pairs


def _widths(shapes: list[tuple[int, ...]], pairs: Pairs, inputs_first: bool) -> list[int]:
    """Empty if the layers do not fit end to end."""
    widths: list[int] = []
    for weight, bias in pairs:
        shape = shapes[weight]
        if len(shape) > 2:
            return []
        inputs, units = shape[:: 1 if inputs_first else -1] if len(shape) == 2 else (int(np.prod(shape)), 1)
        fits = bias is None or np.prod(shapes[bias]) == max(shapes[bias], default=1) == units
        if not fits or widths[-1:] not in ([], [inputs]):
            return []
        widths = [*(widths or [inputs]), units]
    return widths


def _activations(given: Sequence[str | None] | str | None, count: int) -> list[str | None]:
    names = [given] * count if given is None or isinstance(given, str) else list(given)
    if len(names) != count:
        raise NetvizError(
            f"activations needs one name or None for each of the {count} layers, not {len(names)}."
        )
    found = [ALIASES.get(str(name).lower(), str(name).lower()) for name in names]
    if unknown := [name for name, own in zip(names, found, strict=True) if own not in ACTIVATIONS]:
        raise NetvizError(
            f"An activation is None or one of {', '.join(filter(None, ACTIVATIONS))}, not {unknown[0]!r}."
        )
    return found
