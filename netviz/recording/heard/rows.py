"""Whether the training reads the rows of an evaluation: by their loaders, or by a fingerprint of each row."""

from collections import deque
from functools import lru_cache
from math import ceil
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.listening.events import LoaderRows
from netviz.recording.tensors import INTEGER_TYPES

MOST_COLUMNS = 2048
"""Of a wider row, so many values make its fingerprint."""
TABLE_BITS, MOST_ROWS = 25, 1_000_000
MOST_LOADERS, RECENT_ROWS = 8, 256
FEWEST_EXPECTED, SAMPLE_SIDE = 5, 256

type Standing = Literal["held out", "trained", "mixed", "unknown"]


def fingerprints(rows: Tensor) -> Tensor | None:
    """(rows,) odd numbers, which are the same in any batch as they come from the values' bits."""
    is_dense = rows.layout == torch.strided and not rows.is_nested
    if not is_dense or rows.is_complex() or not (rows.ndim and rows.numel()):
        return None
    flat = rows.reshape(len(rows), -1)
    if flat.shape[1] > MOST_COLUMNS:
        flat = flat[:, :: ceil(flat.shape[1] / MOST_COLUMNS) | 1]
    bits = flat.view(INTEGER_TYPES[flat.element_size()]) if flat.is_floating_point() else flat
    weights = _weights(flat.shape[1], flat.device)
    if flat.is_cpu:  # a third of the time that torch takes
        return torch.from_numpy(np.einsum("rc,c->r", bits.numpy(), weights.numpy(), dtype=np.int64) | 1)
    return (bits * weights).sum(1) | 1


def sample_of(rows: Tensor) -> Tensor | None:
    """(some rows, some columns) of a batch, from which to tell its scale and its variety."""
    if rows.layout != torch.strided or rows.is_complex() or not rows.numel():
        return None
    if rows.ndim > 1:
        stride = ceil(len(rows) / SAMPLE_SIDE)
        flat = rows.detach()[::stride].flatten(1)
    else:
        flat = rows.detach()[:, None]
    return flat[:, :: ceil(flat.shape[1] / SAMPLE_SIDE) | 1].clone()


def by_place(rows: Tensor) -> Tensor | None:
    """For a graph's nodes whose features are sparse, fingerprints of their numbers."""
    return fingerprints(torch.arange(2, 2 * len(rows) + 1, 2, device=rows.device))


@lru_cache(maxsize=16)
def _weights(count: int, device: torch.device) -> Tensor:
    odd = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, count) | 1
    return torch.from_numpy(odd).to(device, non_blocking=device.type == "cuda")


class TrainedRows:
    """The rows that the training has read. Its size is fixed. Only the journal thread uses it."""

    def __init__(self) -> None:
        self._table = np.zeros(1 << (TABLE_BITS - 3), np.uint8)
        self.distinct = 0
        self._shapes: set[tuple[int, ...]] = set()
        self._loaders: deque[LoaderRows] = deque(maxlen=MOST_LOADERS)
        self.repeats = 0.0
        """The share of recent rows that it had read before."""

    @property
    def is_full(self) -> bool:
        return self.distinct >= MOST_ROWS

    def add_loader(self, rows: LoaderRows) -> None:
        self._loaders.append(rows)

    def add(self, prints: Array, shape: tuple[int, ...]) -> None:
        """Remember the rows with these fingerprints. `shape` is that of one row."""
        prints = prints[prints != 0]  # 0 marks a row that the loss left out
        if not len(prints):
            return
        new = np.unique(prints[~self._has(prints)])
        places, bits = _slots(new)
        np.bitwise_or.at(self._table, places, bits)
        self.distinct += len(new)
        if len(self._shapes) < RECENT_ROWS:
            self._shapes.add(shape)
        weight = min(1, len(prints) / RECENT_ROWS)
        self.repeats += weight * (1 - len(new) / len(prints) - self.repeats)

    def _has(self, prints: Array) -> Array:
        places, bits = _slots(prints)
        return np.asarray(self._table[places] & bits > 0)

    def share_of(self, prints: Array) -> float:
        """The share of these rows that the training has read."""
        chance = self.distinct / (1 << TABLE_BITS)
        return float(self._has(prints).mean() - chance) / (1 - chance) if len(prints) else 0

    def share_of_loader(self, loader: LoaderRows | None) -> float | None:
        """The share of a loader's rows that the training reads, if its loaders have the same data set."""
        same = [other for other in self._loaders if loader and other.data is loader.data]
        return overlap(loader, same) if loader and same else None

    def share_within(self, loader: LoaderRows) -> float:
        """The share of the rows of the training's latest loader of this data set that this loader reads."""
        own = next(other for other in reversed(self._loaders) if other.data is loader.data)
        return overlap(own, [loader]) or 0

    def standing(self, loader: LoaderRows | None, prints: Array, shape: tuple[int, ...]) -> Standing:
        """Whether an evaluation's rows are held out: only if the training is known not to read them."""
        if (share := self.share_of_loader(loader)) is not None:
            if share == 1:
                return "trained"
            return "mixed" if share else "held out"
        matched = self.share_of(prints)
        if matched > 0.999 and (shape or not loader):  # a loader's single numbers may be a bag of tokens
            return "trained"
        if loader and self._is_other_data(loader):
            return "held out" if matched < 0.5 else "mixed"
        # Rows like the training's would have been read before as often as its own are.
        expected = 0 if self.is_full or shape not in self._shapes else self.repeats
        if expected * len(prints) >= FEWEST_EXPECTED and matched <= 0.1 * expected:
            return "held out"
        return "mixed" if matched > 0.1 else "unknown"

    def _is_other_data(self, loader: LoaderRows) -> bool:
        """Whether the training is known to read other data sets than this loader's."""
        loaders = list(self._loaders)
        if not loaders or any(other.data is loader.data for other in loaders):
            return False
        # A second data set of the same class and size may be the first again, without its augmentation.
        kind = type(loader.data), loader.size
        twins = [other for other in loaders if (type(other.data), other.size) == kind]
        return not twins or overlap(loader, twins) == 0


def _slots(prints: Array) -> tuple[Array, Array]:
    """Each fingerprint's byte in the table, and its bit there."""
    slots = prints.view(np.uint64) >> np.uint64(64 - TABLE_BITS)
    return slots >> np.uint64(3), (np.uint64(1) << (slots & np.uint64(7))).astype(np.uint8)


def overlap(loader: LoaderRows, others: list[LoaderRows]) -> float | None:
    """The share of a loader's rows that others read, if all their indices are known."""
    known = [other.indices for other in others if other.indices is not None]
    if loader.indices is None or len(known) < len(others):
        return None
    return float(np.isin(loader.indices, np.concatenate(known)).mean())
