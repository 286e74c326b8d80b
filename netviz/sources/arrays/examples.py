"""Examples as a textbook's code holds them: in rows, in columns, or as a list of pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.sources.arrays.chain import ArrayChain
from netviz.sources.arrays.naming import as_array


@dataclass(frozen=True)
class ArrayExamples:
    """Inputs with their targets."""

    x: Array
    y: Array | None

    def in_rows(self, chain: ArrayChain, in_columns: bool, classes: Sequence[Any] | None) -> ArrayExamples:
        """The examples as the chain takes them, one in each row. Raises if they do not fit it."""
        x, y, width = self.x, self.y, chain.widths[0]
        if in_columns:
            x, y = x.reshape(len(x), -1).T, None if y is None else np.atleast_2d(y).T
        if chain.folded and x.shape[1:] == (width + 1,):
            constant = 0 if chain.folded == "first" else width
            x = np.delete(x, constant, axis=1) if (x[:, constant] == 1).all() else x
        if x[0].size != width:
            raise NetvizError(f"The network takes {width:,} inputs, and x has the shape {self.x.shape}.")
        return ArrayExamples(x, None if y is None else _targets(y, len(x), chain.widths[-1], classes))

    @property
    def flat(self) -> Array:
        return self.x.reshape(len(self.x), -1)


def given_examples(inputs: Any, targets: Any) -> ArrayExamples:
    """Copies of the user's examples, as a loop may shuffle its own."""
    try:
        if targets is None and isinstance(inputs, list) and inputs and isinstance(inputs[0], tuple):
            inputs, targets = zip(*inputs, strict=True)
        x = as_array(inputs).astype(float, copy=False)
        y = None if targets is None else as_array(targets)
    except TypeError, ValueError:
        raise NetvizError(
            "For a model of arrays, examples are (x, y), where x is an array of numbers."
        ) from None
    if not x.ndim or not x.size:
        raise NetvizError("There are no examples in x.")
    is_stack_of_columns = x.ndim == 3 and x.shape[2] == 1
    return ArrayExamples(x.reshape(len(x), -1) if x.ndim == 1 or is_stack_of_columns else x, y)


def given_batch(batch: Any) -> ArrayExamples | None:
    """A copy of a batch that is `(x, y)`, or a list of such pairs."""
    if batch is None:
        return None
    is_pair = len(batch) == 2 and not isinstance(batch[0], tuple)
    return given_examples(*batch) if is_pair else given_examples(batch, None)


def _targets(given: Array, rows: int, outputs: int, classes: Sequence[Any] | None) -> Array:
    """The targets as (rows,) class numbers, or else as (rows, outputs)."""
    if classes is not None and given.size == rows:
        places = {name: n for n, name in enumerate(classes)}
        if strangers := [name for name in given.ravel().tolist() if name not in places]:
            raise NetvizError(f"The target {strangers[0]!r} is not among the model's classes.")
        given = np.array([places[name] for name in given.ravel().tolist()])
    if given.dtype.kind in "biuf":
        if given.size == rows * outputs and (len(np.atleast_1d(given)) == rows or 1 in (rows, outputs)):
            return given.reshape(rows, outputs).astype(float)
        if given.size == rows and np.isin(given, range(outputs)).all():
            return given.ravel().astype(np.int64)
    raise NetvizError(
        f"The targets have the shape {given.shape}. Give {outputs} numbers for each of the {rows:,} "
        "examples, or a class number for each."
    )
