"""Following a few images through a model: the feature maps of some of its layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from netviz.basics.arrays import Array, spread
from netviz.recording.inside.layers import HeardLayer
from netviz.recording.inside.measurement import Notes, Pending, WatchedPart
from netviz.recording.tensors import fetch
from netviz.runfile.inside import SlidingInfo, StageInfo, stage_tables
from netviz.runfile.series import Series

MOST_STAGES, LARGEST_SIDE = 5, 32
FEWEST_CHANNELS, MOST_UNITS, STAGE_VALUES = 8, 512, 4096
"""Small maps leave room for more channels, of which the picture shows the strongest."""
MOST_READ = 4096
POOLS: dict[str, Callable[..., Tensor]] = {"max": F.max_pool2d, "mean": F.avg_pool2d}


@dataclass(frozen=True)
class Candidate:
    """A layer that gives a map or a number for each unit and example."""

    info: StageInfo
    reads: int
    """The values that it reads of one example, if it is dense and they are few enough to store."""
    is_output: bool


def candidate(heard: HeardLayer, part: WatchedPart) -> Candidate | None:
    node, shape = heard.node, heard.values.shape
    if shape[0] != part.size or len(shape) != {"dense": 2, "conv": 4}.get(node.kind):
        return None
    data = _data(heard)
    reads = data.shape[1] if node.kind == "dense" and data.shape[:-1] == (part.size,) else 0
    if reads > MOST_READ:
        reads = 0
    return Candidate(StageInfo(node.name, shape[-1], tuple(shape[1:-1])), reads, node.output)


def _data(heard: HeardLayer) -> Tensor:
    """What the layer was given. A bias may come before it."""
    return next(tensor for tensor in heard.operation.tensors if tensor.ndim > 1)


def choose_stages(layers: Sequence[Candidate]) -> list[Candidate]:
    """The layers to store: all hidden ones if few, or else the first and the last of each size of map."""
    hidden = [layer for layer in layers if not layer.is_output]
    if len(hidden) > MOST_STAGES and any(layer.info.size for layer in hidden):
        last_of_size = {layer.info.size: layer for layer in hidden if layer.info.size}
        hidden = [layer for layer in hidden if layer is hidden[0] or layer in last_of_size.values()]
    outputs = [layer for layer in layers if layer.is_output and not layer.info.size]
    return [hidden[n] for n in spread(len(hidden), MOST_STAGES)] + outputs[-1:]


def stored_shape(info: StageInfo) -> tuple[int, ...]:
    """(channels, height, width) of one example."""
    step = ceil(max(info.size, default=1) / LARGEST_SIDE)
    size = tuple(ceil(side / step) for side in info.size) or (1, 1)
    return min(info.units, MOST_UNITS, max(FEWEST_CHANNELS, STAGE_VALUES // prod(size))), *size


class Stages:
    """The first channels of each stage, shrunk if they are large, and what each dense stage reads."""

    def __init__(self, stages: Sequence[Candidate]) -> None:
        self._stages = {stage.info.layer: (number, stage) for number, stage in enumerate(stages)}
        self.example_bytes = 2 * sum(prod(stored_shape(stage.info)) + stage.reads for stage in stages)

    def note(self, heard: HeardLayer, part: WatchedPart) -> tuple[Tensor, ...] | None:
        if not len(part.examples) or heard.node.name not in self._stages or len(heard.values) != part.size:
            return None
        _, stage = self._stages[heard.node.name]
        channels, *size = stored_shape(stage.info)
        maps = part.of_examples(heard.values[..., :channels].movedim(-1, 1))
        maps = F.adaptive_avg_pool2d(maps, size) if stage.info.size else maps[..., None, None]  # type: ignore[arg-type]
        return (maps, part.of_examples(_data(heard))) if stage.reads else (maps,)

    def rows(self, notes: Notes[tuple[Tensor, ...]]) -> Pending:
        found: dict[Series, Callable[[], Array]] = {}
        for name, own in notes.items():
            tables = stage_tables(self._stages[name][0])
            for table, parts in zip(tables, zip(*own, strict=True), strict=False):
                found[table] = partial(_halved, fetch(torch.cat(parts)))
        return found


def _halved(values: Callable[[], Array]) -> Array:
    with np.errstate(over="ignore"):
        return values().astype(np.float16)


def find_sliding(first: HeardLayer, images: Tensor | None) -> SlidingInfo | None:
    """How the first layer slides over the images, if it is seen to be a plain convolution of just those."""
    operation = first.operation
    if images is None or operation.name != "conv2d" or images.numel() != operation.tensors[0].numel():
        return None
    given, weight, *bias = operation.tensors
    if given.shape[1] != weight.shape[1]:
        return None
    images = images.reshape(given.shape)[:2].to(given)
    wanted = operation.function(given[:2], *operation.args[1:], **operation.kwargs)
    kernel = weight.shape[2:]
    for stride, padding in product(range(1, max(kernel) + 1), range(max(kernel))):
        sides = [(n + 2 * padding - k) // stride + 1 for n, k in zip(given.shape[2:], kernel, strict=True)]
        if sides != list(wanted.shape[2:]):
            continue
        own = F.conv2d(images, weight, bias[0] if bias else None, stride=stride, padding=padding)
        if torch.allclose(own, wanted, atol=1e-5):
            return SlidingInfo(tuple(given.shape[1:]), stride, padding, *_pooling(first))
    return None


def _pooling(layer: HeardLayer) -> tuple[str | None, int]:
    """The kind and the size of the pooling after a layer, if its windows lie side by side."""
    if not layer.pools:
        return None, 1
    operation = layer.pools[0]
    shape = operation.tensors[0].shape[1:]
    given = torch.arange(prod(shape)).sin().reshape(1, *shape)
    wanted = operation.function(given, *operation.args[1:], **operation.kwargs)
    size = given.shape[-1] // wanted.shape[-1] if isinstance(wanted, Tensor) else 0
    if 1 < size <= 4:
        for kind, pool in POOLS.items():
            own = pool(given, size)
            if own.shape == wanted.shape and torch.allclose(own, wanted, atol=1e-6):
                return kind, size
    return None, 1
