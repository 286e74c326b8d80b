"""Figures of a whole tensor, computed on its device in pieces so that they cost little memory."""

from collections.abc import Iterator

import torch
from torch import Tensor

from netviz.recording.tensors import widened

CPU_CHUNK, DEVICE_CHUNK = 1 << 18, 1 << 24
"""Values in a piece: on the CPU few enough to stay in the cache, elsewhere enough to need few kernels."""


def summary(tensor: Tensor) -> Tensor:
    """Mean, standard deviation, least and greatest."""
    sums, lows, highs = torch.stack([torch.stack([c.sum(), *c.aminmax()]) for c in _chunks(tensor)]).T
    mean = sums.sum() / tensor.numel()
    spread = torch.stack([(chunk - mean).square_().sum() for chunk in _chunks(tensor)]).sum()
    return torch.stack([mean, (spread / tensor.numel()).sqrt(), lows.min(), highs.max()])


def norm(tensor: Tensor) -> Tensor:
    return torch.stack([chunk.square().sum() for chunk in _chunks(tensor)]).sum().sqrt()


def _chunks(tensor: Tensor) -> Iterator[Tensor]:
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    rows = max(1, (CPU_CHUNK if tensor.is_cpu else DEVICE_CHUNK) * len(tensor) // max(1, tensor.numel()))
    return (
        widened(chunk if chunk.is_floating_point() else chunk.float()) for chunk in torch.split(tensor, rows)
    )
