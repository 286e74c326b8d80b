"""Following a few examples' attention: the weights of every head."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.inside.heads import HeardAttention, TokenBatch
from netviz.recording.inside.measurement import Notes, Pending, WatchedPart
from netviz.recording.tensors import fetch
from netviz.runfile.inside import (
    MOST_PATCHES,
    MOST_TOKENS,
    VECTORS,
    AttentionInfo,
    TokenLines,
    attention_tables,
    packed,
)
from netviz.runfile.series import Series

MOST_KEYS, MOST_VECTOR_UNITS = 70, 128
FIRST_QUERIES = 4
"""An image's map keeps all its keys, but of many queries only the first."""


@dataclass(frozen=True)
class MapLayout:
    """How one attention's weights are brought to (rows, heads, queries, keys), and cut."""

    info: AttentionInfo
    heads_first: bool
    stored: tuple[int, int, int]
    """Heads, queries and keys."""


def by_row(tensor: Tensor, rows: int, heads_first: bool) -> Tensor:
    """(rows, heads, a, b) of a tensor whose first axes hold the rows and the heads."""
    if heads_first:
        return tensor.reshape(-1, rows, *tensor.shape[-2:]).transpose(0, 1)
    return tensor.reshape(rows, -1, *tensor.shape[-2:])


def gathered(uses: Sequence[HeardAttention]) -> dict[str, HeardAttention]:
    """One pass's attention by name. A decoder that asks one query at a time gives one map."""
    by_module: dict[str, list[HeardAttention]] = {}
    for use in uses:
        by_module.setdefault(use.name, []).append(use)
    found = {}
    for name, own in by_module.items():
        first_axes = {use.weights.shape[:-1] for use in own}
        if len(own) > 1 and len(first_axes) == 1 and own[0].queries == 1:
            keys = max(use.keys for use in own)
            kept = max(use.weights.shape[-1] for use in own)
            weights = torch.cat([_fitted(use.weights, (kept,)) for use in own], dim=-2)
            found[name] = HeardAttention(name, weights, len(own), keys, asked=own[0].asked)
        else:
            found |= {f"{name}#{n}" if n > 1 else name: use for n, use in enumerate(own, 1)}
    return found


def holds_heads_first(
    heard: HeardAttention, rows: int, rolled: Callable[[], HeardAttention | None]
) -> bool | None:
    """Whether the heads come before the examples. None if there is no one map for each, as with windows.

    Where the shape does not tell, `rolled` gives the same attention with the examples moved on by one.
    """
    first_axes = heard.weights.shape[:-2]
    if not first_axes or prod(first_axes) % rows:
        return None
    if len(first_axes) > 1:
        if first_axes[0] == rows:
            return False
        return True if first_axes[-1] == rows else None
    if rows in (1, first_axes[0]):
        return False
    if (other := rolled()) is None or other.weights.shape != heard.weights.shape:
        return None

    def error(heads_first: bool) -> float:
        expected = by_row(heard.weights, rows, heads_first).roll(1, 0)
        return float((expected - by_row(other.weights, rows, heads_first)).abs().max())

    rows_first, heads_first = error(False), error(True)
    is_clear = min(rows_first, heads_first) <= max(rows_first, heads_first) / 10
    return heads_first < rows_first if is_clear else None


def layout_of(name: str, heard: HeardAttention, rows: int, heads_first: bool, is_image: bool) -> MapLayout:
    heads, keys = prod(heard.weights.shape[:-2]) // rows, heard.keys
    stored = min(heard.queries, MOST_TOKENS), min(keys, MOST_TOKENS)
    if is_image and heard.asked is None and keys <= MOST_PATCHES:
        stored = min(heard.queries, MOST_KEYS if keys <= MOST_KEYS else FIRST_QUERIES), keys
    return MapLayout(AttentionInfo(name, heard.queries, keys), heads_first, (heads, *stored))


def token_lines(
    batches: Sequence[TokenBatch | None],
    parts: Sequence[WatchedPart],
    length: int,
    spelt: tuple[int, int] | None,
    time_first: bool,
) -> TokenLines | None:
    """The followed examples' first tokens, if there is one for each of `length` positions.

    `spelt` is the embedding that the tokenizer is for.
    """
    lines: list[tuple[int, ...]] = []
    for batch, part in zip(batches, parts, strict=True):
        if batch is None:
            return None
        orders = (batch.ids.T, batch.ids) if time_first else (batch.ids, batch.ids.T)
        ids = next((ids for ids in orders if ids.shape == (part.size, length)), None)
        if ids is None:
            return None
        lines += map(tuple, ids[:, :MOST_TOKENS].cpu().numpy()[part.examples].tolist())
    assert batches[0]
    return TokenLines(tuple(lines), batches[0].embedding == spelt)


class AttentionMaps:
    """Each head's weights, the mean that each key gets from all queries, and the first head's vectors."""

    def __init__(self, layouts: Mapping[str, MapLayout], first: HeardAttention) -> None:
        self._layouts = layouts
        self._vector_units = [vectors.shape[-1] for vectors in first.vectors]
        if max(self._vector_units, default=0) > MOST_VECTOR_UNITS:
            self._vector_units = []
        maps = sum(prod(layout.stored) for layout in layouts.values())
        self.example_bytes = 2 * maps + 4 * MOST_TOKENS * sum(self._vector_units)

    def note(self, heard: HeardAttention, part: WatchedPart) -> dict[Series, Tensor] | None:
        layout = self._layouts.get(heard.name)
        if layout is None:
            return None

        def of_examples(tensor: Tensor) -> Tensor:
            return part.of_examples(by_row(tensor, part.size, layout.heads_first))

        number, (_, queries, keys) = list(self._layouts).index(heard.name), layout.stored
        weights = of_examples(heard.weights[..., :keys])
        maps, received = attention_tables(number)
        found = {maps: _fitted(weights, (queries, keys))}
        if queries < layout.info.queries and keys > MOST_TOKENS:
            found[received] = _fitted(weights.mean(2), (keys,))
        if number == 0 and self._vector_units:
            counts = queries, min(keys, MOST_KEYS), min(keys, MOST_KEYS)
            for table, vectors, count in zip(VECTORS, heard.vectors, counts, strict=False):
                if prod(vectors.shape[:-2]) % part.size == 0:
                    found[table] = of_examples(vectors[..., :count, :])[:, 0]
        return found

    def rows(self, notes: Notes[dict[Series, Tensor]]) -> Pending:
        found: Pending = {}
        for own in notes.values():
            for table in own[0]:
                values = fetch(torch.cat([note[table] for note in own]))
                found[table] = values if table in VECTORS else partial(_packed, values)
        return found


def _packed(weights: Callable[[], Array]) -> Array:
    return packed(weights())


def _fitted(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The tensor with its last axes cut or padded to this shape, as a decoder may stop at another point."""
    missing = [n - size for n, size in zip(shape, tensor.shape[-len(shape) :], strict=True)]
    return torch.nn.functional.pad(tensor, [side for count in reversed(missing) for side in (0, count)])
