"""For a loop without a loader: the tensor or array that it takes its batches from."""

import sys
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.examples.followed import MOST_FOLLOWED
from netviz.recording.heard.rows import fingerprints
from netviz.recording.model.user_code import is_library

MOST_TRIED, MOST_VALUES, VALUES_AT_ONCE = 8, 500_000_000, 1_000_000
LEAST_SHARE = 0.8
"""Of the training's rows, which a variable must hold to be its data."""


class BatchSource:
    """Rows, which are found again by their fingerprints."""

    def __init__(self, data: Tensor | Array, dtype: torch.dtype) -> None:
        self.data = data
        self._sought = self._found = 0
        step = max(1, VALUES_AT_ONCE // prod(data.shape[1:]))
        prints = []
        for start in range(0, len(data), step):
            part = data[start : start + step]
            tensor = part.detach() if isinstance(part, Tensor) else torch.tensor(part.copy())
            if (found := fingerprints(tensor.to(dtype))) is not None:
                prints.append(found.cpu().numpy())
        self._prints, self._rows = np.unique(np.concatenate(prints), return_index=True)

    def rows(self, prints: Array) -> Array:
        """The row that has each fingerprint, or −1."""
        places = self._prints.searchsorted(prints).clip(max=len(self._prints) - 1)
        return np.where(self._prints[places] == prints, self._rows[places], -1)

    def find(self, prints: Array) -> Array:
        """The rows, as above, of examples that were trained on."""
        rows = self.rows(prints)
        self._sought += len(rows)
        self._found += int((rows >= 0).sum())
        return rows

    @property
    def holds_most(self) -> bool:
        return self._found >= LEAST_SHARE * self._sought


def find_source(inputs: Tensor, prints: Array) -> BatchSource | None:
    """The smallest of the running script's variables that has all of these rows. Its name does not matter."""
    for data in sorted(filter(_is_within_limits, _candidates(inputs)), key=len)[:MOST_TRIED]:
        source = BatchSource(data, inputs.dtype)
        if (source.rows(prints) >= 0).all():
            return source
    return None


def has_too_large_source(inputs: Tensor) -> bool:
    """Whether these rows may come from a variable that is too large to search."""
    return not all(map(_is_within_limits, _candidates(inputs)))


def _is_within_limits(data: Tensor | Array) -> bool:
    return len(data) <= MOST_FOLLOWED and prod(data.shape) <= MOST_VALUES


def _candidates(inputs: Tensor) -> list[Any]:
    return list({id(value): value for value in _variables() if _may_hold(value, inputs)}.values())


def _may_hold(value: Any, inputs: Tensor) -> bool:
    if type(value) is np.ndarray:
        is_plain = value.dtype.kind in "biuf"
    elif type(value) is Tensor:
        is_plain = value.layout == torch.strided and not (value.is_nested or value.is_meta)
    else:
        return False
    if not (is_plain and value.ndim and len(inputs) <= len(value)):
        return False
    return prod(value.shape) > 0 and prod(value.shape[1:]) == prod(inputs.shape[1:])


def _variables() -> Iterator[Any]:
    """The variables of the user's code, outermost first, as a shuffled copy is made after its original."""
    frames, frame = [], sys._getframe().f_back
    while frame:
        if not is_library(frame.f_code):
            frames.append(frame)
        frame = frame.f_back
    for frame in reversed(frames):
        yield from list(frame.f_globals.values())
        yield from list(frame.f_locals.values())
