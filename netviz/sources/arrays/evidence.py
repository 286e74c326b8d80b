"""What a loop's first step shows: which reading of its arrays gives the numbers that it computed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.losses import LOSSES, SQUARED
from netviz.maths.network import Dense, Values, backward, forward
from netviz.sources.arrays.examples import ArrayExamples
from netviz.sources.arrays.naming import Arrays
from netviz.sources.arrays.reading import ArrayReading

CLOSE = 1e-5
"""Numbers that agree so well are the same but for rounding."""
CLEAR = 1000
"""A reading is ruled out if it misses the loop's numbers by so many times more than another."""


@dataclass
class FirstStep:
    """All that a loop has shown until its second step begins."""

    before: Arrays
    after: Arrays | None = None
    gradients: Arrays | None = None
    batch: ArrayExamples | None = None
    logged: list[float] = field(default_factory=list)


def supported(readings: list[ArrayReading], first: FirstStep) -> list[ArrayReading]:
    """The readings that the first step leaves possible.

    Only an exact match counts, so a wrong derivation or a loss of other examples rules nothing out.
    """
    misfits: list[Callable[[ArrayReading, FirstStep], Iterator[float]]] = [_loss_misfits, _slope_misfits]
    for misfit in misfits:
        if len(readings) > 1:
            with np.errstate(all="ignore"):
                gaps = [min(filter(np.isfinite, misfit(own, first)), default=np.inf) for own in readings]
            if min(gaps) < CLOSE:
                bound = CLEAR * max(min(gaps), 1e-12)
                readings = [own for own, gap in zip(readings, gaps, strict=True) if gap <= bound]
    return readings


def with_own_loss(reading: ArrayReading, first: FirstStep) -> ArrayReading:
    """The reading with its loss halved or summed, if only that gives a number which the loop has logged."""
    if reading.loss is None or not first.logged:
        return reading
    with np.errstate(all="ignore"):
        found = (variant for variant, gap in _loss_variants(reading, first) if gap < CLOSE)
        return min(found, key=lambda own: (own.loss_scale, own.loss != reading.loss), default=reading)


def batch_rows(reading: ArrayReading, batch: ArrayExamples) -> ArrayExamples:
    """A batch with an example in each row. It is read as the probe lies, or else the other way round."""
    with suppress(NetvizError):
        return batch.in_rows(reading.chain, _has_columns(reading), None)
    return batch.in_rows(reading.chain, not _has_columns(reading), None)


def _has_columns(reading: ArrayReading) -> bool:
    return reading.in_columns or (reading.probe is None and reading.chain.layout == "neurons-first")


def _passes(reading: ArrayReading, first: FirstStep) -> Iterator[tuple[list[Dense], list[Values], Array]]:
    """Forward passes that the loop may have made, each with its targets."""
    sets = [reading.probe]
    with suppress(NetvizError):
        sets.append(first.batch and batch_rows(reading, first.batch))
    for examples in sets:
        for weights in filter(None, (first.before, first.after)):
            if examples and examples.y is not None:
                layers = reading.chain.layers(weights)
                yield layers, forward(layers, examples.flat), examples.y


def _losses(reading: ArrayReading) -> list[str]:
    if reading.loss in SQUARED:
        return sorted(SQUARED, key=lambda name: not name.endswith(str(reading.loss)))
    return [reading.loss] if reading.loss else list(LOSSES)


def _loss_variants(reading: ArrayReading, first: FirstStep) -> Iterator[tuple[ArrayReading, float]]:
    """The forms that the loss may have, each with its relative distance from a logged number."""
    for _, values, targets in _passes(reading, first):
        for name in _losses(reading):
            mean = np.float64(LOSSES[name].value(values[-1].a, targets))
            for scale in (1, len(targets), values[-1].a.shape[1], values[-1].a.size):
                variant = replace(reading, loss=name, loss_scale=scale)
                yield from ((variant, abs(logged / (scale * mean) - 1)) for logged in first.logged)


def _loss_misfits(reading: ArrayReading, first: FirstStep) -> Iterator[float]:
    return (gap for _, gap in _loss_variants(reading, first))


def _slope_misfits(reading: ArrayReading, first: FirstStep) -> Iterator[float]:
    """The angles between each layer's true gradient and the loop's own, or else its update."""
    if first.after is None:
        return
    update = {name: first.after[name] - weight for name, weight in first.before.items()}
    own = reading.chain.layers(first.gradients or update)
    for layers, values, targets in _passes(reading, first):
        for name in _losses(reading):
            true = backward(layers, values, LOSSES[name].gradient(values[-1].a, targets))
            for given, right in zip(own, true, strict=True):
                if given.W.size > 1:  # any two single numbers are in proportion
                    one, other = (matrix / np.linalg.norm(matrix) for matrix in (given.W, right.W))
                    yield float(min(np.linalg.norm(one - other), np.linalg.norm(one + other)))
