"""What a task is: examples, a network to fit them, and a way to train it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.runfile.header import Kind
from netviz.tasks.options import RecordOptions
from netviz.tasks.recipe import GENERAL, Recipe

FEWEST_TO_SPLIT = 10


@dataclass(frozen=True)
class Task:
    """Examples, a network to fit them, and a way to train it."""

    title: str
    inputs: Array
    """(rows, inputs), or the images, or for attention (rows, tokens) whole numbers."""
    targets: Array
    """(rows,) class numbers for the kind `classes`, otherwise (rows, outputs)."""
    kind: Kind
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    noun: str
    hidden: tuple[int, ...]
    network: Literal["dense", "conv", "attention"] = "dense"
    """`hidden` counts a convolution's channels, and an attention head's width."""
    activation: str = "tanh"
    norm: str | None = None
    dropout: float = 0.0
    loss: Literal["mse", "sse", "cross_entropy"] = "mse"
    start: tuple[float, float] | None = None
    """Parameters start uniform in this range; None for one that suits each layer's size."""
    bias: Literal["learnt", "none", "frozen"] = "learnt"
    recipe: Recipe = GENERAL
    gentler: Recipe | None = None
    """For a deeper network or another activation, if `recipe` and `start` suit only the task's own."""
    batch_size: int | None = None
    goal: float | None = 1.0
    """The share of answers right, or of the variance explained, that solves it; None if unknown."""
    holdout: float = 0.0
    labels: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords for the probe."""
    notes: tuple[str, ...] = ()
    """What the user should be told about the data."""

    def given(self, options: RecordOptions) -> Task:
        """This task with the user's settings in place of its own."""
        hidden = self.hidden if options.hidden is None else options.hidden
        activation = options.activation or self.activation
        is_other = len(hidden) > len(self.hidden) or activation != self.activation or options.norm
        gentler = self.gentler if is_other else None
        if (options.norm or options.dropout) and not hidden:
            name = keyword("norm" if options.norm else "dropout")
            raise NetvizError(f"{name} works on hidden layers. Add one, as with {keyword('hidden', 8)}.")
        if options.norm and min(options.batch_size or len(self.inputs), len(self.inputs)) < 2:
            raise NetvizError(f"{keyword('norm', options.norm)} needs at least two examples in each batch.")
        return replace(
            self,
            norm=options.norm,
            dropout=options.dropout or 0.0,
            hidden=hidden,
            activation=activation,
            start=None if gentler and activation != self.activation else self.start,
            batch_size=options.batch_size or self.batch_size,
            goal=self.goal if options.noise is None else None,  # noise is not there to be learnt
            recipe=(gentler or self.recipe).given(options),
        )


def held_out_rows(targets: Array, share: float, seed: int) -> Array:
    """Which rows to hold out: a random share of them, and about that share of each class."""
    rows = len(targets)
    held_out = np.zeros(rows, bool)
    if not share:
        return held_out
    if rows < FEWEST_TO_SPLIT:
        raise NetvizError(
            f"{keyword('holdout')} needs at least {FEWEST_TO_SPLIT} examples, and this task has {rows}. "
            "Leave it out."
        )
    count = round(share * rows)
    if not 0 < count < rows - 1:
        raise NetvizError(f"{keyword('holdout', share)} would hold out {count} of {rows} examples. Try 0.2.")
    order = np.random.default_rng([seed, 1]).permutation(rows)
    if targets.ndim == 1:
        order = order[np.argsort(targets[order], kind="stable")]
    held_out[order[((np.arange(count) + 0.5) * rows / count).astype(int)]] = True
    return held_out


def numbered(letter: str, count: int, first: int = 0) -> tuple[str, ...]:
    """Names with subscripts: a₀, a₁, ..."""
    subscripts = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    return tuple(letter + str(number).translate(subscripts) for number in range(first, first + count))
