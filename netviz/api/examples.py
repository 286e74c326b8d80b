"""The public function that ranks a run's examples."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from netviz.analysis.examples import ExampleSet, example_sets, no_examples
from netviz.basics.arrays import Array
from netviz.basics.files import as_cell_text, write_csv
from netviz.errors import NetvizError
from netviz.runfile.loading import as_run
from netviz.runfile.run import Run

type Source = str | os.PathLike[str] | Run
type Columns = dict[str, Array]
OF_EACH_RUN = ("answer", "margin", "forgotten")
ROWS_AT_ONCE = 50_000


def examples(
    run: Source, other: Source | None = None, *, output: str | os.PathLike[str] | None = None
) -> np.recarray[Any, Any]:
    """A run's examples, the most suspect first, as a NumPy record array.

    Its fields are `set`, `row`, `label`, `answer`, `margin`, `forgotten` and `learnt`.

    Args:
        other: A second run on the same data. Only the examples that the two answer differently are given,
            with its `answer_2`, `margin_2` and `forgotten_2`.
        output: A CSV file to write them to as well.
    """
    sets = _named_sets(run)
    if other is None:
        parts = [_columns(name, own, slice(None)) for name, own in sets.items()]
    else:
        parts = list(_disagreements(sets, _named_sets(other)))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    keys = columns["margin"] if other is None else -np.abs(columns["margin"] - columns["margin_2"])
    order = np.argsort(keys, kind="stable")
    table: np.recarray[Any, Any] = np.rec.fromarrays(
        [column[order] for column in columns.values()], names=list(columns)
    )
    if output is not None:
        names = [name for name in columns if name != "learnt"]
        texts = {cell for name in names if columns[name].dtype == object for cell in columns[name].tolist()}
        is_ascii = all(str(text).isascii() for text in texts)
        write_csv(Path(output).expanduser(), names, _rows(table, names), is_ascii=is_ascii)
    return table


def _named_sets(source: Source) -> dict[str, ExampleSet]:
    run = as_run(source)
    named: dict[str, ExampleSet] = {}
    for own in example_sets(run):
        if own.held_out:
            number = sum(earlier.held_out for earlier in named.values()) + 1
            named["held-out" if number == 1 else f"held-out {number}"] = own
        else:
            named["train"] = own
    if not named:
        raise no_examples(run)
    return named


def _columns(name: str, own: ExampleSet, chosen: Array | slice) -> Columns:
    def classes(numbers: Array) -> Array:
        if not own.class_names:
            return numbers.astype(np.int64)
        distinct, places = np.unique(numbers, return_inverse=True)
        names: Array = np.array(list(map(own.class_name, distinct.tolist())), object)
        return np.asarray(names[places])

    return {
        "set": np.full(len(own.rows[chosen]), name, object),
        "row": own.rows[chosen].astype(np.int64),
        "label": classes(own.labels[chosen]),
        "answer": classes(own.answers[chosen]),
        "margin": own.margins[chosen].astype(float),
        "forgotten": own.forgotten[chosen].astype(np.int64),
        "learnt": own.learnt[chosen].astype(np.int64),
    }


def _disagreements(first: dict[str, ExampleSet], second: dict[str, ExampleSet]) -> Iterator[Columns]:
    shared = [name for name in first if name in second]
    if not shared:
        raise NetvizError("The two runs have no set of examples in common.")
    for name in shared:
        one, other = first[name], second[name]
        _, ours, theirs = np.intersect1d(one.rows, other.rows, return_indices=True)
        if (one.labels[ours] != other.labels[theirs]).sum() > 0.3 * len(ours):
            raise NetvizError(
                f"The two runs' {name} rows have different labels, so they are not the same data."
            )
        differs = one.answers[ours] != other.answers[theirs]
        further = _columns(name, other, theirs[differs])
        yield _columns(name, one, ours[differs]) | {f"{key}_2": further[key] for key in OF_EACH_RUN}


def _rows(table: np.recarray[Any, Any], names: list[str]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(table), ROWS_AT_ONCE):
        part = table[start : start + ROWS_AT_ONCE]
        yield from zip(*(_cells(part[name]) for name in names), strict=True)


def _cells(column: Array) -> list[Any]:
    if column.dtype == object:
        return [as_cell_text(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
    rounded = column.round(4) if column.dtype.kind == "f" else column
    return list(rounded.tolist())
