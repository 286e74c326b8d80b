"""How a run holds what goes on inside its model: the header's part, and the tables that it implies."""

from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array
from netviz.runfile.series import INSIDE_STEPS, Series

QUANTILE_COUNT, FAVOURITES = 65, 4
MOST_TOKENS, MOST_PATCHES = 32, 1025
"""Attention is stored among the first so many tokens. That of an image keeps all its keys, up to so many."""
VECTORS = tuple(
    Series(f"inside/head/{name}", INSIDE_STEPS, "reals") for name in ("queries", "keys", "values")
)
"""Of the first head of the first attention."""
_WHOLE = 65534


@dataclass(frozen=True)
class StageInfo:
    """A layer whose outputs are stored for a few images."""

    layer: str
    units: int
    size: tuple[int, ...]
    """The height and width of a channel before it was shrunk. A dense layer has none."""


@dataclass(frozen=True)
class SlidingInfo:
    """How the first stage's kernels slide over the image, and the pooling that follows."""

    image: tuple[int, ...]
    """Channels, height and width."""
    stride: int
    padding: int
    pooling: str | None
    """max or mean, over windows that lie side by side."""
    window: int


@dataclass(frozen=True)
class TokenLines:
    """The first tokens of each example that is followed."""

    lines: tuple[tuple[int, ...], ...]
    is_spelt: bool
    """The header's vocabulary has their text. That of a second language it has not."""


@dataclass(frozen=True)
class AttentionInfo:
    """One use of attention, with its lengths before they were cut."""

    name: str
    queries: int
    keys: int
    asking: TokenLines | None = None
    asked: TokenLines | None = None
    """The tokens of the queries and of the keys, where they are known."""


@dataclass(frozen=True)
class InsideInfo:
    """How to read the tables `inside/...`."""

    layers: tuple[str, ...]
    """The names of those that have statistics."""
    examples: tuple[int, ...] = ()
    """The probe's rows that are followed one by one."""
    stages: tuple[StageInfo, ...] = ()
    sliding: SlidingInfo | None = None
    attention: tuple[AttentionInfo, ...] = ()


def favourites_table(layer: int) -> Series:
    return Series(f"inside/favourites/{layer}", INSIDE_STEPS, "integers")


def stage_tables(stage: int) -> tuple[Series, Series]:
    """The tables of a stage: its maps, and what it reads if it is dense."""
    maps, reads = (
        Series(f"inside/stages/{stage}/{name}", INSIDE_STEPS, "reals") for name in ("maps", "reads")
    )
    return maps, reads


def attention_tables(position: int) -> tuple[Series, Series]:
    """The tables of one attention: its weights, and their mean over all queries if only some are stored."""
    weights, received = (
        Series(f"inside/attention/{position}/{name}", INSIDE_STEPS, "integers")
        for name in ("weights", "received")
    )
    return weights, received


def packed(shares: Array) -> Array:
    """Numbers from 0 to 1 in two bytes each, thirty times as exact as half precision. 0 stands for NaN."""
    return np.asarray(np.nan_to_num(np.rint(shares.clip(0, 1) * _WHOLE) + 1), np.uint16)


def unpacked(stored: Array) -> Array:
    return np.where(stored == 0, np.nan, (stored.astype(np.float32) - 1) / _WHOLE)
