"""What goes into the training loss, read from the top of its autograd graph."""

import re
from collections.abc import Container
from typing import Any

from torch import Tensor

from netviz.runfile.header import LossFacts

MOST_NODES = 2000
KINDS = {"NllLoss": "classes", "NllLoss2D": "classes", "BinaryCrossEntropy": "classes"}
KINDS |= {"BinaryCrossEntropyWithLogits": "classes", "MseLoss": "values", "SmoothL1Loss": "values"}
KINDS |= {"HuberLoss": "values"}
SQUASHED = {
    ("LogSoftmax", "Softmax"): ("softmax", "cross_entropy"),
    ("LogSoftmax", "Sigmoid"): ("sigmoid", "cross_entropy"),
    ("NllLoss", "Softmax"): ("softmax", "nll"),
    ("NllLoss2D", "Softmax"): ("softmax", "nll"),
    ("BinaryCrossEntropyWithLogits", "Sigmoid"): ("sigmoid", "bce_logits"),
}
"""An operation that expects logits, and one before it that gives probabilities."""
KEEPS_VALUES = re.compile(
    "(Unsafe)?View|Reshape.*|T|Transpose|Permute|(S|Uns)queeze|Slice|Select|Index|Clone|ToCopy"
)


def read_loss(losses: list[Tensor], own: Container[int]) -> LossFacts | None:
    """None if it is not seen to depend on the tensors with the ids `own`."""
    nodes: list[Any] = [loss.grad_fn for loss in losses if loss.grad_fn]
    seen = set(nodes)
    for node in nodes:
        if len(nodes) < MOST_NODES:
            fresh = {earlier: None for earlier, _ in node.next_functions if earlier and earlier not in seen}
            seen.update(fresh)
            nodes += fresh
    if not any(id(getattr(node, "variable", None)) in own for node in nodes):
        return None
    kind = next((KINDS[name] for name in map(_name, nodes) if name in KINDS), None)
    pairs = ((_name(node), _source(node)) for node in nodes if _name(node) in {"LogSoftmax", *KINDS})
    return LossFacts(kind, next((SQUASHED[pair] for pair in pairs if pair in SQUASHED), None))


def _name(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _source(node: Any) -> str:
    """The operation that made the values of its first input."""
    node = node.next_functions[0][0]
    return _source(node) if KEEPS_VALUES.fullmatch(_name(node)) else _name(node)
