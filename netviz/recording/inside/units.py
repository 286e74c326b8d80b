"""Measurements of all of a layer's units: which are dead, how their values spread, and what excites them."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.inside.layers import HeardLayer
from netviz.recording.inside.measurement import Notes, Pending, WatchedPart
from netviz.recording.tensors import fetch
from netviz.runfile.inside import FAVOURITES, QUANTILE_COUNT, favourites_table
from netviz.runfile.series import DEAD, QUANTILES, SATURATED, SIMILARITY, UNITS

SAMPLES, MOST_UNITS, MOST_VALUES = 192, 1024, 4096
"""A layer's statistics come from so many positions and units, and its quantiles from so many values."""


class UnitHealth:
    """The share of each layer's units that are never on, and of its values that are at a limit."""

    def __init__(self, layers: Sequence[str]) -> None:
        self._layers = layers

    def note(self, heard: HeardLayer, part: WatchedPart) -> tuple[int, Tensor] | None:
        if heard.highest is not None:
            return DEAD, heard.highest
        return None if heard.saturated is None else (SATURATED, heard.saturated[None])

    def rows(self, notes: Notes[tuple[int, Tensor]]) -> Pending:
        fetched = {
            name: (own[0][0], fetch(torch.stack([value for kind, value in own if kind == own[0][0]])))
            for name, own in notes.items()
        }

        def shares() -> Array:
            found = np.full((len(self._layers), 2), np.nan, np.float32)
            for row, name in zip(found, self._layers, strict=True):
                if name in fetched:
                    kind, values = fetched[name]
                    row[kind] = np.mean(values().max(axis=0) <= 0) if kind == DEAD else np.mean(values())
            return found

        return {UNITS: shares}


class Distributions:
    """The quantiles of each layer's values, and how like its first outputs they still are (linear CKA)."""

    def __init__(self, layers: Sequence[str]) -> None:
        self._layers = layers
        self._first: dict[str, Tensor] = {}

    def begin_again(self) -> None:
        self._first.clear()

    def note(self, heard: HeardLayer, part: WatchedPart) -> Tensor:
        values = heard.values
        return part.sample(values[..., :: ceil(values.shape[-1] / MOST_UNITS)])

    def rows(self, notes: Notes[Tensor]) -> Pending:
        values, similarities = {}, {}
        for name, own in notes.items():
            sample = own[0] if len(own) == 1 else torch.cat([n for n in own if n.shape[1] == own[0].shape[1]])
            sample = sample[:: ceil(len(sample) / (2 * SAMPLES))].float()
            stride = (sample.numel() // MOST_VALUES) | 1  # an odd one keeps it off any one unit
            values[name] = fetch(sample.flatten()[::stride])
            gram = _gram(sample)
            first = self._first.setdefault(name, gram)
            if first.shape == gram.shape:
                first = first.to(gram.device)
                similarities[name] = fetch(torch.stack([(first * gram).sum(), first.norm() + gram.norm()]))

        def quantiles() -> Array:
            found = np.full((len(self._layers), QUANTILE_COUNT), np.nan, np.float32)
            for row, name in zip(found, self._layers, strict=True):
                if name in values:
                    ordered = np.sort(values[name]())
                    row[:] = ordered[np.rint(np.linspace(0, len(ordered) - 1, QUANTILE_COUNT)).astype(int)]
            return found

        def similarity() -> Array:
            pairs = [similarities[name]() if name in similarities else (np.nan, 1) for name in self._layers]
            # A layer that gave all examples the same output, and still does, has not changed.
            return np.array([product if sizes else 1 for product, sizes in pairs], np.float32)

        return {QUANTILES: quantiles, SIMILARITY: similarity}


def _gram(sample: Tensor) -> Tensor:
    """How alike each two positions are, at length 1. The dot product of two such is their CKA."""
    tiny = torch.finfo(sample.dtype).tiny
    shifted = sample - sample[0]  # exactly 0 where all are the same, which a mean would not leave
    centred = shifted - shifted.mean(0)
    centred = centred / centred.abs().max().clamp_min(tiny)
    gram: Tensor = centred @ centred.T
    return gram.div(gram.norm().clamp_min(tiny))


class Favourites:
    """For each unit, the examples that excite it most. A channel counts by its mean over the image."""

    def __init__(self, layers: Sequence[str], chosen: Sequence[str], rows: Array) -> None:
        """Measure the `chosen` layers. `rows` are the places in the probe of all that are watched."""
        self._tables = {name: favourites_table(layers.index(name)) for name in chosen}
        self._rows = rows

    def note(self, heard: HeardLayer, part: WatchedPart) -> Tensor | None:
        values = heard.values
        if heard.node.name not in self._tables or len(values) != part.size:
            return None
        return values.float().mean(tuple(range(1, values.ndim - 1))) if values.ndim > 2 else values.clone()

    def rows(self, notes: Notes[Tensor]) -> Pending:
        fetched = {self._tables[name]: fetch(torch.cat(own)) for name, own in notes.items()}
        return {table: lambda own=own: self._most_exciting(own()) for table, own in fetched.items()}  # type: ignore[misc]

    def _most_exciting(self, responses: Array) -> Array:
        """Each unit's best examples, from (rows, units). It is −1 where one does no more than the least."""
        found = np.full((responses.shape[1], FAVOURITES), -1, np.int16)
        if len(responses) == len(self._rows):
            best = _highest(responses, FAVOURITES)
            excites = np.take_along_axis(responses, best, axis=0) > responses.min(axis=0)
            found[:, : len(best)] = np.where(excites, self._rows[best], -1).T
        return found


def _highest(responses: Array, count: int) -> Array:
    """The rows of each column's highest values, the highest first. For so few, sorting takes far longer."""
    left, units = (
        np.nan_to_num(responses.T.astype(np.float32, order="C"), nan=-np.inf),
        np.arange(responses.shape[1]),
    )
    rows = []
    for _ in range(min(count, len(responses))):
        rows.append(left.argmax(axis=1))
        left[units, rows[-1]] = -np.inf
    return np.array(rows)
