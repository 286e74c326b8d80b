"""The value at the ends of each colour scale, fixed for the whole film."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log10

import numpy as np

from netviz.analysis.model.weights import WeightSurvey
from netviz.analysis.model.wiring import DrawnLayer, Wiring
from netviz.basics.arrays import Array
from netviz.drawing.scale import PLAIN_LIMIT, REACH
from netviz.options import Options
from netviz.wording.numbers import round_up

WIDELY = 3
"""Layers share one scale unless their ranges differ by more than this factor."""
FAR_APART = 20
"""Gradients and changes always share one, which is logarithmic if layers differ by more than this."""
MOST_DECADES = 12


@dataclass(frozen=True)
class ColourLimits:
    """The colour scale of each layer in a picture."""

    by_block: dict[DrawnLayer, float]
    shared: float | None
    reach: float
    """The largest values, in limits: where lines are widest."""
    decades: int = 0
    """The powers of ten that the scale spans below its shared limit, if it is logarithmic."""


def limit_for(size: float) -> float:
    return round_up(size) if size > 1e-30 else 1.0


def automatic_limit(size: float, least: float = 2, most: float = 10 * PLAIN_LIMIT) -> float:
    """The limit of plain sigmoid(value) for the sizes at which that has contrast, or else a round one."""
    return PLAIN_LIMIT if least <= size <= most else limit_for(size)


def choose_limits(networks: Sequence[tuple[Wiring, WeightSurvey]], options: Options) -> ColourLimits:
    """The colour scales of all the networks in a picture, chosen together so that they compare."""
    sizes: dict[DrawnLayer, float] = {}
    for wiring, survey in networks:
        for block in wiring.blocks.values():
            if block.matrix:
                sizes[block] = _typical(survey.sizes(_drawn(wiring, block), options.edges), options.edges)
    largest = max(sizes.values(), default=0)

    # Plain sigmoid(value) has contrast once weights pass about 2, as stacked sigmoid layers must to learn.
    sigmoid = len(sizes) > len(networks) and all(
        block.layer and block.layer.activation == "sigmoid" for block in sizes
    )
    plain = {"weights": 0.25 if sigmoid else 2, "change": 2, "gradients": np.inf}[options.edges]
    most = np.inf if sigmoid else 10 * PLAIN_LIMIT
    own = {block: automatic_limit(size or largest, plain, most) for block, size in sizes.items()}
    smallest = min(filter(None, sizes.values()), default=largest)
    are_close = max(own.values(), default=0) <= WIDELY * min(own.values(), default=0)
    if options.color_limit != "auto":
        own = dict.fromkeys(sizes, options.color_limit)
    elif options.edges != "weights" and largest > FAR_APART * smallest:
        return _logarithmic(sizes)
    elif own and (options.edges != "weights" or are_close or (sigmoid and largest >= plain)):
        own = dict.fromkeys(sizes, max(own.values()))
    elif len(networks) > 1:  # the same layer of each run has the same scale
        names = {block: block.layer and block.layer.name for block in own}
        own = {block: max(v for other, v in own.items() if names[other] == names[block]) for block in own}
    fullest = max((sizes[block] / own[block] for block in own), default=1)
    distinct = set(own.values())
    shared = distinct.pop() if len(distinct) == 1 else None
    return ColourLimits(own, shared, reach=float(np.clip(fullest * 1.2, 0.5, REACH)))


def _logarithmic(sizes: dict[DrawnLayer, float]) -> ColourLimits:
    """A scale down to half a decade below the weakest layer. An even number of decades has a round middle."""
    limit = 10.0 ** ceil(log10(max(sizes.values())))
    decades = log10(limit / min(filter(None, sizes.values()))) + 0.5
    return ColourLimits(dict.fromkeys(sizes, limit), limit, 1, min(MOST_DECADES, 2 * ceil(decades / 2)))


def _drawn(wiring: Wiring, block: DrawnLayer) -> Array:
    """The positions of the weights that set a layer's scale. A few large biases would turn all lines grey."""
    return np.concatenate([lines.index for lines in wiring.lines if lines.target is block])


def _typical(sizes: Array, quantity: str) -> float:
    # Gradients spike, and a scale that held the spike would leave the rest of the film grey.
    return float(np.sort(sizes)[round(0.75 * (len(sizes) - 1))] if quantity == "gradients" else sizes.max())
