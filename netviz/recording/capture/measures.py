"""Figures of a whole tensor, taken on its device and in pieces, so that they need little memory."""

from collections.abc import Iterable, Iterator
from functools import reduce

import torch
from torch import Tensor

from netviz.recording.tensors import widened

CPU_CHUNK, DEVICE_CHUNK = 1 << 18, 1 << 24
"""Values in a piece: on the CPU few enough to stay in the cache, elsewhere enough to need few kernels."""
FEW = 4096
"""Up to this many values, the calls cost more than the arithmetic."""


def summary(tensor: Tensor) -> Tensor:
    """Mean, standard deviation, least and greatest, in one pass over the memory."""
    if tensor.numel() <= FEW and not tensor.is_sparse:
        [values] = _chunks(tensor)
        spread, mean = torch.std_mean(values, correction=0)
        return torch.stack([mean, spread, *values.aminmax()])
    guess, rows = None, []
    for chunk in _chunks(tensor):
        # Squares about a value near the mean lose no digits.
        guess = chunk.mean().nan_to_num(0, 0, 0) if guess is None else guess
        centred = chunk - guess
        rows += [centred.sum(), _squares(centred), *chunk.aminmax()]
    sums, squares, lows, highs = torch.stack(rows).view(-1, 4).T
    shift = sums.sum() / tensor.numel()
    spread = (squares.sum() / tensor.numel() - shift**2).clamp(min=0).sqrt()
    return torch.stack([shift + guess, spread, lows.min(), highs.max()])


def norm(tensor: Tensor) -> Tensor:
    return _length(_chunks(tensor))


def distance(tensor: Tensor, start: Tensor) -> Tensor:
    return _length(now - then for now, then in zip(_chunks(tensor), _chunks(start), strict=True))


def _length(chunks: Iterable[Tensor]) -> Tensor:
    return reduce(torch.add, map(_squares, chunks)).sqrt()


def _squares(chunk: Tensor) -> Tensor:
    flat = chunk.reshape(-1)
    return flat.dot(flat)


def _chunks(tensor: Tensor) -> Iterator[Tensor]:
    if tensor.is_sparse:
        tensor = tensor.coalesce().values()
    size = tensor.numel()
    most = CPU_CHUNK if tensor.is_cpu else DEVICE_CHUNK
    chunks = [tensor] if size <= most else torch.split(tensor, max(1, most * len(tensor) // size))
    return (widened(chunk if chunk.is_floating_point() else chunk.float()) for chunk in chunks)
