"""The network of bare tensors, which have no forward pass to replay: from an autograd graph, or names."""

import re
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

from torch import Tensor

from netviz.recording.model.weights import Weight
from netviz.recording.torch_private import convolution_kind, permuted_axes
from netviz.recording.tracing.graph import Graph, Link
from netviz.recording.tracing.layers import declared
from netviz.runfile.header import Edge, Node, as_matrix

ACTIVATIONS = {"Sigmoid": "sigmoid", "Tanh": "tanh", "Relu": "relu", "Silu": "silu", "Softmax": "softmax"}
LINEAR = {"Add", "Sub", "Rsub", "Mul", "Div", "Neg", "Clone", "ToCopy", "UnsafeView", "NativeDropout"}
CURVED = {
    "Exp",
    "Log",
    "Pow",
    "Reciprocal",
    "Abs",
    "Clamp",
    "ClampMin",
    "LeakyRelu",
    "Gelu",
    "Elu",
    "Softplus",
}


def by_names(weights: list[Weight]) -> list[Node]:
    """Layers from names. A matrix is dense if a vector of like name fits just one side: `W1` and `b1`."""
    biases = {_stem(weight.name, "bias"): weight for weight in weights if len(weight.shape) == 1}
    layers = {}
    for weight in weights:
        stem = _stem(weight.name, "weight")
        bias = biases.get(stem) if stem is not None and len(weight.shape) == 2 else None
        as_in_torch = weight.name.endswith(".weight")
        sides = [axis for axis, size in enumerate(weight.shape) if bias and bias.shape == (size,)]
        if bias and (len(sides) == 1 or (sides and as_in_torch)):
            roles = {"weight": weight.name, "bias": biases.pop(stem).name}
            name = weight.name.removesuffix(".weight")
            layers[weight.name] = Node(name, "dense", bias.shape[0], roles, transposed=sides == [1])
    paired = {name for node in layers.values() for name in node.parameters.values()}
    order = {weight.name: position for position, weight in enumerate(weights)}
    nodes = [*layers.values(), *declared([weight for weight in weights if weight.name not in paired])]
    return sorted(nodes, key=lambda node: min(order[name] for name in node.parameters.values()))


def _stem(name: str, role: str) -> str | None:
    stem, found = re.subn(rf"(?<![a-z])({role}(es|s)?|{role[0]})(?![a-z])", "#", name.lower(), count=1)
    return stem if found else None


@dataclass(frozen=True)
class LayerOutput:
    """A layer's output on its way through the graph."""

    node: int
    axis: int | None
    """Where its units lie, unless they were mixed."""
    activation: str | None = None
    bent: bool = False
    """Something not linear was applied besides."""

    def link(self, axis: int | None) -> Link:
        name = "custom" if self.bent else self.activation
        return Link(self.node, (name, ()) if name else None, 0 if axis and axis == self.axis else None)


def from_loss(weights: list[Weight], loss: Tensor) -> tuple[list[Node], list[Edge]]:
    """The products with weights that led to `loss`. Only the graph's shape is read, so it may be spent."""
    graph, known = Graph(), {id(weight.source): weight for weight in weights}

    def weight_at(step: Any) -> tuple[Weight, bool] | None:
        """The weight that a step of the graph stands for, and whether it was transposed."""
        if _name(step) in ("T", "ToCopy") or (_name(step) == "Permute" and permuted_axes(step) == (1, 0)):
            found = weight_at(step.next_functions[0][0])
            if found is None or _name(step) == "ToCopy":
                return found
            return found[0], not found[1]
        weight = known.get(id(step.variable)) if hasattr(step, "variable") else None
        return (weight, False) if weight else None

    def matrix_at(step: Any) -> tuple[Weight, bool] | None:
        found = weight_at(step)
        return found if found and len(found[0].shape) == 2 else None

    def dense(left: Any, right: Any) -> tuple[LayerOutput, ...]:
        on_left, on_right = matrix_at(left), matrix_at(right)
        if on_right and not on_left:
            (weight, flipped), data, axis = on_right, left, -1
            transposed = not flipped
        elif on_left and not on_right:
            (weight, transposed), data, axis = on_left, right, -2
        else:
            return _mixed(strands(left) + strands(right))
        units, inputs = weight.shape[::-1] if transposed else weight.shape
        links = [strand.link(axis) for strand in strands(data)] if data else from_input(inputs)
        name = weight.name.removesuffix(".weight")
        node = Node(name, "dense", units, {"weight": weight.name}, transposed=transposed)
        return (LayerOutput(graph.add(node, links), axis),)

    def one_unit(weight: Weight, data: Any) -> tuple[LayerOutput, ...]:
        """The layer that a vector of weights, or a single one, makes of its inputs."""
        links = [strand.link(-1) for strand in strands(data)] if data else from_input(prod(weight.shape))
        return (LayerOutput(graph.add(Node(weight.name, "dense", 1, {"weight": weight.name}), links), -1),)

    def convolution(kernels: Weight, data: Any, bias: Any) -> tuple[LayerOutput, ...]:
        channels, inputs, *sides = kernels.shape
        axis, roles = -1 - len(sides), {"weight": kernels.name}
        if found := weight_at(bias):
            roles["bias"] = found[0].name
        links = [strand.link(axis) for strand in strands(data)] if data else from_input(inputs)
        return (LayerOutput(graph.add(Node(kernels.name, "conv", channels, roles), links), axis),)

    def from_input(inputs: int) -> list[Link]:
        return [Link(graph.add(Node("input", "input", inputs, shape=(inputs,)), []), None, 0)]

    def biased(found: tuple[LayerOutput, ...], step: Any) -> tuple[LayerOutput, ...]:
        bias = weight_at(step)
        if bias is None or len(found) != 1:
            return found
        [output], vertex = found, graph.vertices[found[0].node]
        units, is_untouched = vertex.node.units, output == LayerOutput(output.node, output.axis)
        fits = as_matrix(bias[0].shape) == ((units, 1) if output.axis == -2 else (1, units))
        if is_untouched and output.axis and vertex.node.kind == "dense" and fits:
            vertex.node = replace(vertex.node, parameters={"bias": bias[0].name} | vertex.node.parameters)
        return found

    @cache
    def strands(step: Any) -> tuple[LayerOutput, ...]:
        name, before = _name(step), [earlier for earlier, _ in step.next_functions] if step else []
        if name == "Convolution" and convolution_kind(step) == (1, False) and (own := weight_at(before[1])):
            return convolution(own[0], before[0], before[2])
        if name == "Mv" and (vector := weight_at(before[1])) and not weight_at(before[0]):
            return one_unit(vector[0], before[0])
        # With more tensors than a line's two, they are the terms of some other formula.
        is_line = name == "Mul" and None in before and len(weights) <= 2
        if is_line and (slope := weight_at(before[0] or before[-1])) and prod(slope[0].shape) == 1:
            return one_unit(slope[0], None)
        if name in ("Mm", "Mv"):
            return dense(*before)
        if name in ("Index", "Embedding", "IndexSelect") and (table := matrix_at(before[0])):
            weight = table[0]
            roles, name = {"weight": weight.name}, weight.name.removesuffix(".weight")
            links = [Link(graph.add(Node("input", "input"), []), None, None)]
            return (LayerOutput(graph.add(Node(name, "embedding", weight.shape[1], roles), links), -1),)
        if name == "Addmm":
            return biased(dense(*before[1:]), before[0]) + _mixed(strands(before[0]))
        found = tuple(dict.fromkeys(strand for earlier in before for strand in strands(earlier)))
        if len(found) != 1:
            return _mixed(found)
        if name == "Add":
            return biased(biased(found, before[0]), before[-1])
        if name in ACTIVATIONS and not found[0].activation and not found[0].bent:
            return (replace(found[0], activation=ACTIVATIONS[name]),)
        if name in CURVED or name in ACTIVATIONS:
            return (replace(found[0], bent=True),)
        return found if name in LINEAR or "Pool" in name else _mixed(found)

    for strand in strands(loss.grad_fn):  # what bends a last layer's output may be the loss itself
        graph.vertices[strand.node].results.append(replace(strand, bent=False).link(None).activation)
    return graph.finish()


def _name(step: Any) -> str:
    return re.sub(r"Backward\d*$", "", type(step).__name__)


def _mixed(found: tuple[LayerOutput, ...]) -> tuple[LayerOutput, ...]:
    return tuple(dict.fromkeys(replace(strand, axis=None) for strand in found))
