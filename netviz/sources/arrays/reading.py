"""Choosing among the readings of a model's arrays: by the evidence, or else by asking."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from netviz.basics.console import tell
from netviz.errors import NetvizError
from netviz.sources.arrays.chain import ArrayChain
from netviz.sources.arrays.examples import ArrayExamples

BIAS_NAME = re.compile(r"(^|[/._])(b|bias|biases|intercepts?)[\d_/]*$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ArrayReading:
    """A chain with its loss, and the probe as that chain takes it."""

    chain: ArrayChain
    loss: str | None
    probe: ArrayExamples | None
    in_columns: bool
    """The user's x has a column for each example."""
    loss_scale: int = 1
    """The number of terms, where the loop's loss is their sum and not their mean."""


def fitting_readings(
    chains: list[ArrayChain], loss: str | None, probe: ArrayExamples | None, classes: Sequence[Any] | None
) -> list[ArrayReading]:
    readings, refusals = [], []
    for chain, in_columns in product(chains, (False, True) if probe else (False,)):
        try:
            rows = probe and probe.in_rows(chain, in_columns, classes)
        except NetvizError as error:
            refusals.append(error)
        else:
            readings.append(_as_in_torch(ArrayReading(chain, loss, rows, in_columns)))
    if not readings:
        raise refusals[0]
    return readings


def _as_in_torch(reading: ArrayReading) -> ArrayReading:
    """The reading in torch's terms.

    A textbook's cross-entropy takes probabilities, and torch's, which netviz follows, takes logits.
    """
    *hidden, last = reading.chain.activations
    if reading.loss == "cross_entropy" and last == "softmax":
        return replace(reading, chain=replace(reading.chain, activations=[*hidden, None]))
    if reading.loss == "cross_entropy" and last == "sigmoid":
        return replace(reading, loss="bce")
    return reading


def likeliest(readings: list[ArrayReading]) -> list[ArrayReading]:
    """The different networks that remain once odd readings have given way to ordinary ones."""
    least = min(map(_oddities, readings))
    ordinary = [reading for reading in readings if _oddities(reading) == least]
    best: dict[tuple[str, str | None], ArrayReading] = {}
    # Within one layout, whatever can be a bias is one, and examples are rows if they can be.
    for reading in sorted(ordinary, key=lambda reading: (-len(reading.chain.biases), reading.in_columns)):
        if not any(_is_same(reading.chain, other.chain) for other in best.values()):
            best.setdefault((reading.chain.layout, reading.chain.folded), reading)
    return list(best.values())


def _oddities(reading: ArrayReading) -> tuple[bool, ...]:
    """The ways in which a reading is unusual, the weightiest first."""
    chain, targets = reading.chain, reading.probe.y if reading.probe else None
    has_idle_outputs = targets is not None and targets.ndim == 1 and targets.max() + 1 < chain.widths[-1]
    return (
        any(BIAS_NAME.search(weight) for weight, _ in chain.pairs),
        bool(chain.folded),
        chain.has_crosswise_biases,
        bool(has_idle_outputs),
        chain.widths[0] == 1 and not chain.biases,
        reading.in_columns and chain.layout == "inputs-first",
    )


def _is_same(one: ArrayChain, other: ArrayChain) -> bool:
    alike = (one.pairs, one.widths) == (other.pairs, other.widths)
    return alike and all(map(np.array_equal, one.positions, other.positions, strict=True))


def the_reading(readings: list[ArrayReading]) -> ArrayReading:
    """The one likely reading. Where two are left, this raises an error that asks which."""
    first, *others = likeliest(readings)
    if not others:
        return first
    one, other = first.chain, others[0].chain
    if len(one.shapes) == 1 and one.widths != other.widths and not first.probe:
        # The widths are in the picture for all to see, unlike the way round of a square matrix.
        tell(f"Read the one matrix as {_told(one, other)}. The other way is {_told(other, one)}.")
        return first
    raise NetvizError(
        f"The arrays read in two ways, and nothing shows which is yours: {_told(one, other)}, or "
        f"{_told(other, one)}. Give the recorder one of those."
    )


def _told(chain: ArrayChain, other: ArrayChain) -> str:
    """What sets a chain apart from the other, with the option that chooses it."""
    widths = " → ".join(map(str, chain.widths))
    if chain.layout == other.layout:
        return f'{widths} with each matrix\'s biases {chain.folded} (bias="{chain.folded}")'
    product = "x @ W" if chain.layout == "inputs-first" else "W @ x"
    return f'{widths} with {product} (layout="{chain.layout}")'
