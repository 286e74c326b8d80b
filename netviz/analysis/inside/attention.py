"""A run's attention: its numbers, and the heads that have changed most."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np

from netviz.analysis.inside.record import InsideRecord, has_looks
from netviz.basics.arrays import Array, largest
from netviz.errors import NetvizError
from netviz.runfile.inside import AttentionInfo, attention_tables, unpacked
from netviz.runfile.layers import matches, no_match
from netviz.runfile.run import Run
from netviz.runfile.table import Table

ONE_HEAD_LAYERS = 7
MOST_EXTRA_TOKENS = 8
"""A class token and registers, which come before an image's patches."""


@dataclass(frozen=True)
class Attention:
    """The attention of a few of the probe's examples as the model learnt."""

    steps: Array
    """(moments,)"""
    rows: Array
    """(examples,) each one's index in the user's data."""
    layers: dict[str, Array]
    """By module, (moments, examples, heads, queries, keys)."""


@dataclass(frozen=True)
class Head:
    """One head's attention on one example."""

    info: AttentionInfo
    number: int
    count: int
    """Of the heads of its layer."""
    weights: Array
    """(moments, queries, keys)"""
    received: Array
    """(moments, keys): the mean over all queries."""


def attention_of(run: Run) -> Attention:
    record = InsideRecord(run)
    layers = {info.name: unpacked(maps.read()) for info, maps, _ in _layers(record)}
    rows = np.array(record.info.examples)
    order = np.argsort(rows)
    indices = rows if record.probe.rows is None else record.probe.rows[rows]
    return Attention(
        record.steps.copy(), indices[order], {name: own[:, order] for name, own in layers.items()}
    )


def is_one_head(run: Run) -> bool:
    """Whether the model is little more than one head, whose map then tells all that it does."""
    first, second = (run.tables.get(attention_tables(position)[0].name) for position in (0, 1))
    if not (has_looks(run) and first) or second or run.layer_count > ONE_HEAD_LAYERS:
        return False
    _, heads, queries, _ = first.row_shape
    return heads == 1 and queries > 1


def _layers(record: InsideRecord) -> list[tuple[AttentionInfo, Table, Table | None]]:
    found = []
    for position, info in enumerate(record.info.attention):
        maps, received = map(record.table, attention_tables(position))
        if maps:
            found.append((info, maps, received))
    if not found:
        raise NetvizError(
            f"{record.run.path} holds no attention: no softmax was seen to mix the values of whole examples."
        )
    return found


def stored_heads(record: InsideRecord, position: int, example: int) -> Array:
    """The weights of one use of attention, as (moments, heads, queries, keys)."""
    return unpacked(_layers(record)[position][1].whole[:, example])


def most_changed(
    record: InsideRecord, example: int, patterns: Sequence[str] | None, most: int
) -> tuple[list[Head], int]:
    """The heads that have changed most, in the model's order, and the number of heads to choose from."""
    layers = [own for own in _layers(record) if patterns is None or matches(own[0].name, patterns)]
    if not layers:
        raise no_match(patterns or (), (info.name for info in record.info.attention))
    places, changes = [], []
    for position, (_, maps, _) in enumerate(layers):
        first, last = (unpacked(maps[moment]) for moment in (0, -1))
        changes += np.nan_to_num(np.abs(last - first)).sum(axis=3).mean(axis=(0, 2)).tolist()
        places += [(position, number) for number in range(first.shape[1])]
    heads = []
    for position, number in (places[n] for n in largest(np.array(changes), most)):
        info, maps, received = layers[position]
        weights = unpacked(maps.whole[:, example, number])
        means = weights.mean(axis=1) if received is None else unpacked(received.whole[:, example, number])
        heads.append(Head(info, number, maps.shape[2], weights, means))
    return heads, len(places)


def patch_grid(record: InsideRecord, info: AttentionInfo, stored_keys: int) -> tuple[int, ...] | None:
    """The rows and columns of an image's patches, if those are the last of the keys."""
    images = record.probe.images
    if images is None or info.asked or stored_keys < info.keys:
        return None
    for size in (stage.size for stage in record.info.stages if stage.size):
        if 0 <= info.keys - size[0] * size[1] <= MOST_EXTRA_TOKENS:
            return size
    side = isqrt(info.keys)
    is_square = images.shape[1] == images.shape[2] != info.keys  # or else each row is a token
    return (side, side) if is_square and side > 1 and info.keys - side**2 <= 1 else None


def counted_tokens(head: Head) -> tuple[Array, Array]:
    """The positions of the queries and of the keys, without the padding, to which nothing ever attends."""
    _, queries, keys = head.weights.shape
    attended = np.flatnonzero((head.weights > 0).any(axis=(0, 1)))
    if head.info.asking and head.info.asking == head.info.asked and len(attended) and queries == keys:
        return attended, attended
    has_tokens = head.info.asked and len(attended)
    return np.arange(queries), (attended if has_tokens else np.arange(keys))
