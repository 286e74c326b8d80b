"""The torch model and loss of a task."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.tasks.task import Task

MOST_PARAMETERS, MOST_CHANNELS = 200_000_000, 1024
KERNEL = 5

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
}


def sse(outputs: Tensor, targets: Tensor) -> Tensor:
    """Squared error, summed over outputs and averaged over examples."""
    return nn.functional.mse_loss(outputs, targets, reduction="sum") / len(outputs)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": nn.functional.mse_loss,
    "sse": sse,
    "cross_entropy": nn.functional.cross_entropy,
}


def build_network(task: Task, seed: int) -> nn.Module:
    """A task's model, with the same starting weights on every device."""
    if task.network == "dense":
        return _dense_chain(task, seed)
    if max(task.hidden) > MOST_CHANNELS:
        raise NetvizError(f"{keyword('hidden')} takes at most {MOST_CHANNELS:,} for this task.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if task.network == "conv":
            return _convolutions(task)
        return OneHead(len(task.output_names), task.inputs.shape[1], *task.hidden)


class OneHead(nn.Module):
    """One attention head, and nothing around it. All that an answer knows, the head has fetched."""

    def __init__(self, tokens: int, length: int, width: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(tokens, width), nn.Embedding(length, width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        """(rows, length) tokens → (rows, classes, length) scores."""
        x = self.token(tokens) + self.position(torch.arange(tokens.shape[1], device=tokens.device))
        mixed = nn.functional.scaled_dot_product_attention(self.query(x), self.key(x), self.value(x))
        scores: Tensor = self.output(mixed)
        return scores.transpose(1, 2)


def _convolutions(task: Task) -> nn.Sequential:
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    channels, side, _ = task.inputs.shape[1:]
    for number, units in enumerate(task.hidden, 1):
        modules[f"conv{number}"] = nn.Conv2d(channels, units, KERNEL)
        if task.activation != "linear":
            modules[f"conv{number}_{task.activation}"] = ACTIVATIONS[task.activation]()
        modules[f"pool{number}"] = nn.MaxPool2d(2)
        channels, side = units, (side - KERNEL + 1) // 2
    modules["flatten"] = nn.Flatten()
    modules["output"] = nn.Linear(channels * side**2, len(task.output_names))
    return nn.Sequential(modules)


def _dense_chain(task: Task, seed: int) -> nn.Sequential:
    shapes = list(pairwise([task.inputs[0].size, *task.hidden, len(task.output_names)]))
    size = sum(inputs * units for inputs, units in shapes)
    if size > MOST_PARAMETERS:
        raise NetvizError(
            f"That network would have {size:,} weights, and the limit is {MOST_PARAMETERS:,}. "
            f"Give smaller layers to {keyword('hidden')}."
        )
    depth = len(task.hidden)
    names = ["hidden"] if depth == 1 else [f"hidden{number + 1}" for number in range(depth)]
    activations = [task.activation] * depth + ["sigmoid" if task.kind == "bits" else "linear"]
    random = np.random.default_rng(seed)
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    if task.inputs.ndim > 2:
        modules["flatten"] = nn.Flatten()
    for name, shape, activation in zip([*names, "output"], shapes, activations, strict=True):
        modules[name] = _dense(task, *shape, random)
        if task.norm and name != "output":
            modules[name.replace("hidden", "norm")] = nn.BatchNorm1d(shape[1])
        if activation != "linear":
            modules[f"{name}_{activation}"] = ACTIVATIONS[activation]()
        if task.dropout and name != "output":
            modules[f"{name}_dropout"] = nn.Dropout(task.dropout)
    return nn.Sequential(modules)


def _dense(task: Task, inputs: int, units: int, random: np.random.Generator) -> nn.Linear:
    layer = nn.Linear(inputs, units, bias=task.bias != "none")
    glorot = np.sqrt(6 / (inputs + units))
    low, high = task.start or (-glorot, glorot)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(torch.from_numpy(random.uniform(low, high, parameter.shape)))
    if task.bias == "frozen":
        nn.init.ones_(layer.bias).requires_grad_(False)
    return layer
