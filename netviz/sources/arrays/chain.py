"""The ways in which arrays can be read as a chain of dense layers, going by their shapes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import get_args

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.activations import ACTIVATIONS, activation
from netviz.maths.network import Dense
from netviz.recording.adapter import BiasPlace, Layout
from netviz.runfile.header import Edge, Node
from netviz.sources.arrays.naming import Arrays, by_layer

ALIASES = {"logistic": "sigmoid", "identity": None, "linear": None, "none": None, "heaviside": "step"}
type Shapes = Mapping[str, tuple[int, ...]]
type Pairs = tuple[tuple[str, str | None], ...]
"""For each layer, the names of its matrix and of its bias."""
type Activations = Sequence[str | None] | str | None


@dataclass(frozen=True, eq=False)
class ArrayChain:
    """One way in which a model's arrays make layers."""

    shapes: Shapes
    pairs: Pairs
    layout: Layout
    folded: BiasPlace | None
    """Where a matrix with one input too many holds its biases, as the weights of a constant 1."""
    widths: list[int]
    activations: list[str | None]

    def named(self, arrays: Arrays) -> Arrays:
        """Weights or gradients under the run's names: matrices as (inputs, neurons), biases as vectors."""
        if {name: array.size for name, array in arrays.items()} != {
            name: prod(shape) for name, shape in self.shapes.items()
        }:
            found_shapes = [array.shape for array in arrays.values()]
            raise NetvizError(f"Expected arrays of the shapes {[*self.shapes.values()]}, not {found_shapes}.")
        found: Arrays = {}
        for n, ((weight, bias), units) in enumerate(zip(self.pairs, self.widths[1:], strict=True)):
            matrix, shape = arrays[weight], self.shapes[weight]
            if len(shape) == 2 and min(shape) > 1 and matrix.shape != shape:
                raise NetvizError(f"Layer {n + 1} has the shape {shape}, not {matrix.shape}.")
            matrix = (
                matrix.reshape(-1, units) if self.layout == "inputs-first" else matrix.reshape(units, -1).T
            )
            if len(matrix) == self.widths[n]:
                found[f"{n}.weight"] = matrix
            elif self.folded == "first":
                found |= {f"{n}.weight": matrix[1:], f"{n}.bias": matrix[0]}
            else:
                found |= {f"{n}.weight": matrix[:-1], f"{n}.bias": matrix[-1]}
            if bias is not None:
                found[f"{n}.bias"] = arrays[bias].ravel()
        return found

    def layers(self, arrays: Arrays) -> list[Dense]:
        named = self.named(arrays)
        return [
            Dense(named[f"{n}.weight"].astype(float), named.get(f"{n}.bias"), activation(name))
            for n, name in enumerate(self.activations)
        ]

    @property
    def biases(self) -> list[str]:
        return [bias for _, bias in self.pairs if bias is not None]

    @property
    def has_crosswise_biases(self) -> bool:
        """Whether a bias lies across what it is added to. X·W gives rows, and W·x gives columns."""
        axis = 0 if self.layout == "inputs-first" else 1
        return any(len(self.shapes[bias]) == 2 and self.shapes[bias][axis] > 1 for bias in self.biases)

    @property
    def positions(self) -> list[Array]:
        """Where each number comes from. Two chains that agree in this are the same network."""
        counted = {name: np.arange(prod(shape)).reshape(shape) for name, shape in self.shapes.items()}
        return list(self.named(counted).values())

    @property
    def nodes(self) -> tuple[Node, ...]:
        nodes = [Node("x", "input", self.widths[0], shape=(self.widths[0],))]
        for n, ((weight, bias), name) in enumerate(zip(self.pairs, self.activations, strict=True)):
            has_bias = bias is not None or prod(self.shapes[weight]) > prod(self.widths[n : n + 2])
            roles = {role: f"{n}.{role}" for role in (("weight", "bias") if has_bias else ("weight",))}
            last = n + 1 == len(self.pairs)
            nodes.append(Node(str(n), "dense", self.widths[n + 1], roles, name, transposed=True, output=last))
        return tuple(nodes)

    @property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(n, n + 1) for n in range(len(self.pairs)))


def possible_chains(
    arrays: Arrays, activations: Activations, layout: Layout | None, bias: BiasPlace | None
) -> list[ArrayChain]:
    """All chains that fit the shapes and whatever the user has said."""
    for name, given, known in (("layout", layout, get_args(Layout)), ("bias", bias, get_args(BiasPlace))):
        if given not in (None, *known):
            raise NetvizError(f'{name} is "{known[0]}" or "{known[1]}", not {given!r}.')
    shapes = {name: array.shape for name, array in arrays.items()}
    layouts = [layout] if layout else get_args(Layout)
    places = [bias] if bias else [None, *get_args(BiasPlace)]
    fitting = [
        (pairs, own, place, widths)
        for pairs, own, place in product(dict.fromkeys(_pairings(shapes)), layouts, places)
        if (widths := _widths(shapes, pairs, own, bool(place)))
    ]
    if not fitting:
        raise NetvizError(
            f"Arrays of the shapes {[*shapes.values()]} make no chain of dense layers. Return each layer's "
            "matrix and then its bias, from the input to the output: [W1, b1, W2, b2]."
        )
    chains = [
        ArrayChain(shapes, pairs, own, place, widths, names)
        for pairs, own, place, widths in fitting
        if len(names := _activations(activations, len(pairs))) == len(pairs)
    ]
    if not chains:
        count = len(fitting[0][0])
        raise NetvizError(
            f"activations needs one name or None for each of the {count} layers, not {len(names)}."
        )
    return chains


def _pairings(shapes: Shapes) -> Iterator[Pairs]:
    names = by_layer(list(shapes))
    if names and len(names) % 2 == 0:
        half = len(names) // 2
        for first, second in ((names[::2], names[1::2]), (names[:half], names[half:])):
            yield tuple(zip(first, second, strict=True))
            yield tuple(zip(second, first, strict=True))
    pairs: list[tuple[str, str | None]] = []
    for name in names:  # only some layers have a bias
        if len(shapes[name]) < 2 and pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], name
        else:
            pairs.append((name, None))
    yield tuple(pairs)
    yield tuple((name, None) for name in names)


def _widths(shapes: Shapes, pairs: Pairs, layout: Layout, is_folded: bool) -> list[int]:
    """The units from input to output, or none if the layers do not fit end to end."""
    widths: list[int] = []
    for weight, bias in pairs:
        shape = shapes[weight]
        if len(shape) > 2 or (is_folded and bias is not None):
            return []
        if len(shape) < 2:
            inputs, units = prod(shape), 1
        else:
            inputs, units = shape if layout == "inputs-first" else shape[::-1]
        if bias is not None and not _is_vector(shapes[bias], units):
            return []
        widths = widths or [inputs - 1 if is_folded else inputs]
        if not widths[0] or not (inputs == widths[-1] or (is_folded and inputs == widths[-1] + 1)):
            return []
        widths.append(units)
    return widths


def _is_vector(shape: tuple[int, ...], length: int) -> bool:
    """Whether it has so many values, all along one axis."""
    return prod(shape) == length and max(shape, default=1) == length


def _activations(given: Activations, count: int) -> list[str | None]:
    names = [given] * count if given is None or isinstance(given, str) else list(given)
    found = [ALIASES.get(str(name).lower(), str(name).lower()) for name in names]
    if unknown := [name for name, own in zip(names, found, strict=True) if own not in ACTIVATIONS]:
        raise NetvizError(
            f"An activation is None or one of {', '.join(filter(None, ACTIVATIONS))}, not {unknown[0]!r}."
        )
    return found
