"""What goes into the training loss, read from the top of its autograd graph."""

import re
from collections.abc import Container, Iterator
from math import prod
from typing import Any

from torch import Tensor, nn

from netviz.recording.model.models import Model, parameters
from netviz.recording.torch_private import node_number, result_shapes, saved_input, saved_slope
from netviz.runfile.header import LossFacts

MOST_NODES = 2000
KINDS = {"NllLoss": "classes", "NllLoss2D": "classes", "BinaryCrossEntropy": "classes"}
KINDS |= {"BinaryCrossEntropyWithLogits": "classes", "MseLoss": "values", "SmoothL1Loss": "values"}
KINDS |= {"HuberLoss": "values"}
SQUASHED = {
    ("LogSoftmax", "Softmax"): ("softmax", "cross_entropy"),
    ("LogSoftmax", "Sigmoid"): ("sigmoid", "cross_entropy"),
    ("LogSoftmax", "Relu"): ("relu", "cross_entropy"),
    ("LogSoftmax", "LeakyRelu"): ("leaky_relu", "cross_entropy"),
    ("LogSoftmax", "Tanh"): ("tanh", "cross_entropy"),
    ("BinaryCrossEntropyWithLogits", "Relu"): ("relu", "bce_logits"),
    ("BinaryCrossEntropyWithLogits", "LeakyRelu"): ("leaky_relu", "bce_logits"),
    ("NllLoss", "Softmax"): ("softmax", "nll"),
    ("NllLoss2D", "Softmax"): ("softmax", "nll"),
    ("BinaryCrossEntropyWithLogits", "Sigmoid"): ("sigmoid", "bce_logits"),
}
"""An operation that expects logits, and one before it that limits them."""
HARMLESS_SLOPE = 0.1
"""From this slope on, a leaky ReLU lets a score below 0 recover, as smooth activations such as GELU do."""
KEEPS_VALUES = re.compile(
    "(Unsafe)?View|Reshape.*|T|Transpose|Permute|(S|Uns)queeze|Slice|Select|Index|Clone|ToCopy"
)
RESHAPES = re.compile("(Unsafe)?View|Reshape.*|(S|Uns)queeze")


def read_loss(losses: list[Tensor], own: Container[int], known: LossFacts | None) -> LossFacts | None:
    """What is `known`, and what these losses add if they depend on the tensors with the ids `own`."""
    nodes, known_so_far = _nodes(losses), known or LossFacts()
    inside = [
        id(weight) in own
        for weight in _leaves(nodes)
        if id(weight) in own or isinstance(weight, nn.Parameter)
    ]
    if not any(inside):
        return known
    kind = next((KINDS[name] for name in map(_name, nodes) if name in KINDS), None)
    pairs = (
        (_name(node), _limiting(_source(node))) for node in nodes if _name(node) in {"LogSoftmax", *KINDS}
    )
    squashed = next((SQUASHED[pair] for pair in pairs if pair in SQUASHED), None)
    return LossFacts(
        known_so_far.kind or kind, known_so_far.squashed or squashed, known_so_far.shared or not all(inside)
    )


def is_shared(losses: list[Tensor], model: Model) -> bool:
    facts = read_loss(losses, set(map(id, parameters(model))), None)
    return facts is not None and facts.shared


def trained_tensors(losses: list[Tensor]) -> list[Tensor]:
    """The tensors near the top of the graph that these losses will give a gradient."""
    return _leaves(_nodes(losses))


def reaches(losses: list[Tensor], ids: Container[int]) -> bool:
    """Whether these losses give a gradient to any tensor with one of these ids."""
    return any(id(node.variable) in ids for node in _walk(_tops(losses)) if hasattr(node, "variable"))


def final_nodes(losses: list[Tensor], numbers: Container[int | None]) -> set[int]:
    """Of the nodes with these numbers, those that lead to the losses and to none of the others."""
    reached = [node for node in _nodes(losses) if node_number(node) in numbers]
    earlier = _walk([source for node in reached for source, _ in node.next_functions if source])
    return set(map(node_number, set(reached).difference(earlier)))


def differences(losses: list[Tensor]) -> dict[int, Tensor]:
    """The difference in each loss that squares `output - constant`, by the number of the output's node."""
    found = {}
    for node in _nodes(losses):
        inner = _input_if(node, "Pow", "Abs")
        sides = [side for side, _ in inner.next_functions] if _name(inner) == "Sub" else []
        if sides.count(None) != 1:
            continue
        source, difference = sides[0] or sides[1], saved_input(node).detach()
        if not sides[0]:
            difference = -difference
        found[node_number(source)] = difference
        while RESHAPES.fullmatch(_name(source)):
            source = source.next_functions[0][0]
            found[node_number(source)] = difference
    return found


def all_pairs(losses: list[Tensor]) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The shapes of n outputs and of their n × n pairs with n constants, if a loss is the mean over those."""
    for node in _nodes(losses):
        inner = _input_if(_input_if(node, "Mean", "Sum"), "Pow", "Abs")
        sides = [side for side in inner.next_functions if side[0]] if _name(inner) == "Sub" else []
        if len(sides) == 1 and prod(result_shapes(node)[0].shape) == 1:
            [(source, position)] = sides
            own, pairs = tuple(result_shapes(source)[position].shape), tuple(result_shapes(inner)[0].shape)
            if prod(pairs) == prod(own) ** 2 > 1:
                return own, pairs
    return None


def summed_shape(losses: list[Tensor]) -> tuple[int, ...]:
    """The shape of the terms that a loss adds up last. Empty if they were scaled, which may make a mean."""
    node: Any = losses[0].grad_fn if len(losses) == 1 else None
    node = _input_if(node, "Neg") or node
    terms = _input_if(node, "Sum")
    if terms is None or _name(_input_if(terms, "Neg") or terms) in ("Mul", "Div"):
        return ()
    return tuple(result_shapes(terms)[node.next_functions[0][1]].shape)


def _input_if(node: Any, *names: str) -> Any:
    """The node of the first input, if this node is one of the named operations."""
    return node.next_functions[0][0] if _name(node) in names else None


def _tops(losses: list[Tensor]) -> list[Any]:
    return [loss.grad_fn for loss in losses if loss.grad_fn]


def _nodes(losses: list[Tensor]) -> list[Any]:
    return list(_walk(_tops(losses)))


def _walk(nodes: list[Any]) -> Iterator[Any]:
    """These nodes and those that lead to them, the nearest first."""
    seen = set(nodes)
    for node in nodes:
        yield node
        if len(nodes) < MOST_NODES:
            fresh = {earlier: None for earlier, _ in node.next_functions if earlier and earlier not in seen}
            seen.update(fresh)
            nodes += fresh


def _leaves(nodes: list[Any]) -> list[Tensor]:
    return [node.variable for node in nodes if hasattr(node, "variable")]


def _name(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def last_operation(tensor: Tensor) -> str:
    """The operation that made a tensor's values, in lower case."""
    node = tensor.grad_fn
    return _name(_source(node) if KEEPS_VALUES.fullmatch(_name(node)) else node).lower()


def _limiting(node: Any) -> str:
    """The name of an operation, or nothing for a leaky ReLU that limits too little to matter."""
    is_harmless = _name(node) == "LeakyRelu" and saved_slope(node) >= HARMLESS_SLOPE
    return "" if is_harmless else _name(node)


def _source(node: Any) -> Any:
    """The node that made the values of its first input."""
    node = node.next_functions[0][0]
    return _source(node) if KEEPS_VALUES.fullmatch(_name(node)) else node
