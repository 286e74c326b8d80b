"""The torch model and loss of a task."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.tasks.task import Task
from netviz.words import keyword

MOST_PARAMETERS = 200_000_000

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


def build_network(task: Task, seed: int) -> nn.Sequential:
    """A chain of dense layers, with the same starting weights on every device."""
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
        if activation != "linear":
            modules[f"{name}_{activation}"] = ACTIVATIONS[activation]()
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
