"""One query's attention."""

from dataclasses import dataclass

from netviz.basics.arrays import Array
from netviz.maths.activations import softmax


@dataclass(frozen=True)
class Attended:
    """Each step from a query to its result."""

    scores: Array
    """(keys,)"""
    weights: Array
    """(keys,) which add up to 1."""
    mix: Array
    """(units,)"""


def attend(query: Array, keys: Array, values: Array, scale: float) -> Attended:
    """Mix the values for one (units,) query. `keys` and `values` have a row for each token."""
    scores = scale * (keys @ query)
    weights = softmax(scores)
    return Attended(scores, weights, weights @ values)
