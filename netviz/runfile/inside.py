"""The tables of what goes on inside a model, whose number depends on that model."""

import numpy as np

from netviz.arrays import Array
from netviz.runfile.series import INSIDE_STEPS, Series

QUANTILE_COUNT, FAVOURITES = 65, 4
MOST_TOKENS, MOST_PATCHES = 32, 1025
"""Attention is stored among the first so many tokens. That of an image keeps all its keys, up to so many."""
VECTORS = tuple(
    Series(f"inside/head/{name}", INSIDE_STEPS, "reals") for name in ("queries", "keys", "values")
)
"""Of the first head of the first attention."""
_WHOLE = 65534


def favourites_table(layer: int) -> Series:
    return Series(f"inside/favourites/{layer}", INSIDE_STEPS, "integers")


def stage_tables(stage: int) -> tuple[Series, Series]:
    """Its maps, and what it reads if it is dense."""
    maps, reads = (
        Series(f"inside/stages/{stage}/{name}", INSIDE_STEPS, "reals") for name in ("maps", "reads")
    )
    return maps, reads


def attention_tables(position: int) -> tuple[Series, Series]:
    """Its weights, and their mean over all queries if only some of an image's are stored."""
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
