"""A user's table as a task: predict one column from the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import first_few, keyword, translatable
from netviz.errors import NetvizError
from netviz.tables.columns import Column, read_columns
from netviz.tables.selection import (
    MOST_CATEGORIES,
    examples_only,
    inputs_only,
    named_columns,
    rows_left_out,
    without_columns,
)
from netviz.tables.sheet import read_sheet
from netviz.tasks.recipe import GENERAL
from netviz.tasks.task import Task

MOST_NUMBERED_CLASSES = 10
LARGEST_FULL_BATCH = 2000
BATCH = 256
MOST_INPUTS = 100_000_000


def table_task(
    path: Path,
    target_name: str,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    encoding: str | None = None,
) -> Task:
    """A task that predicts one column. Its values are raw, with NaN in the gaps, until `standardised`."""
    sheet = read_sheet(path, [target_name], encoding, f"Give one of them to {keyword('target')}.")
    sheet = without_columns(sheet, ignore)
    notes = [sheet.note] if sheet.note else []
    sheet = examples_only(sheet, notes)
    columns = read_columns(sheet)
    target = columns.pop(sheet.target)
    columns = inputs_only(columns, named_columns(sheet, keep), notes)
    if not columns:
        raise NetvizError(" ".join([f"{path} has no column to predict {target.name!r} from.", *notes]))

    known, rows = ~np.isnan(target.values), np.array(sheet.rows)
    if not known.all():
        notes.append(rows_left_out(rows[~known], f"without a value for {target.name!r}{_words(target)}"))
    target, *columns = (replace(column, values=column.values[known]) for column in (target, *columns))
    notes += _how_read(columns, target)

    classes = _classes(path, target)
    goal = f"one of {len(classes)} classes" if classes else "a number"
    notes.append(f"Predicting {target.name!r}, {goal}, from {known.sum():,} rows.")
    width = sum(len(column.categories) if column.categories else 1 for column in columns)
    if (size := len(target.values) * width) > MOST_INPUTS:
        raise NetvizError(
            f"With an input for each text, {path} would have {size:,} values, and the limit is "
            f"{MOST_INPUTS:,}. Leave out some columns with {keyword('ignore')}."
        )
    encoded = [pair for column in columns for pair in _encoded(column)]
    return Task(
        f"Learning to predict {target.name}",
        np.column_stack([values for _, values in encoded]),
        np.searchsorted(target.distinct, target.values) if classes else target.values[:, None],
        "classes" if classes else "values",
        input_names=tuple(name for name, _ in encoded),
        output_names=classes or (target.name,),
        noun=translatable("rows"),
        hidden=(max(8, len(classes)),),
        loss="cross_entropy" if classes else "mse",
        recipe=replace(GENERAL, cycles=1, weight_decay=1e-3),
        batch_size=BATCH if known.sum() > LARGEST_FULL_BATCH else None,
        goal=None,
        labels={"example_names": [f"row {row}" for row in rows[known]]},
        notes=tuple(notes),
    )


def _how_read(columns: list[Column], target: Column) -> Iterator[str]:
    if texts := [repr(column.name) for column in columns if column.categories]:
        yield f"Read as categories, not numbers: {', '.join(texts)}."
    for column in (*columns, target):
        if column.first_day:
            yield f"Read {column.name!r} as days since {column.first_day}."
    gaps = [(column, int(np.isnan(column.values).sum())) for column in columns]
    if filled := [f"{count:,} in {column.name!r}{_words(column)}" for column, count in gaps if count]:
        yield f"Filled gaps with the training rows' mean: {', '.join(filled)}."


def _words(column: Column) -> str:
    words = [repr(word[:40]) for word in column.missing_words]
    return f" (read as missing: {first_few(words, 5)})" if words else ""


def standardised(task: Task, training: Array) -> Task:
    """The task filled, centred and scaled by the training rows alone, so that nothing held out leaks in."""
    inputs, input_scaling = _scaled(task.inputs, training)
    targets, target_scaling = (
        _scaled(task.targets, training) if task.kind == "values" else (task.targets, None)
    )
    labels = {**task.labels, "input_scaling": input_scaling, "target_scaling": target_scaling}
    return replace(task, inputs=inputs, targets=targets, labels=labels)


def _scaled(values: Array, training: Array) -> tuple[Array, list[tuple[float, float]]]:
    seen = values[training]
    centre = np.nansum(seen, axis=0) / (~np.isnan(seen)).sum(axis=0).clip(1)
    values = np.where(np.isnan(values), centre, values)
    seen = values[training]
    spread = np.where(np.ptp(seen, axis=0) > 1e-12 * np.abs(centre), seen.std(axis=0), 1.0)
    return (values - centre) / spread, list(zip(centre.tolist(), spread.tolist(), strict=True))


def _classes(path: Path, target: Column) -> tuple[str, ...]:
    """The names of the classes, or none if the column is a quantity."""
    values = target.distinct
    if len(values) < 2:
        raise NetvizError(
            f"{path}: column {target.name!r} has {'only one value' if len(values) else 'no values'} "
            "in its rows, so there is nothing to learn."
        )
    if target.categories:
        if len(values) > MOST_CATEGORIES:
            raise NetvizError(
                f"{path}: column {target.name!r} has {len(values):,} different texts, such as "
                f"{target.categories[0][:40]!r}. Choose a column of numbers or of at most "
                f"{MOST_CATEGORIES} classes."
            )
        return tuple(target.categories[int(value)] for value in values)
    few = len(values) <= min(MOST_NUMBERED_CLASSES, len(target.values) / 2)
    return tuple(f"{value:.0f}" for value in values) if few and (values % 1 == 0).all() else ()


def _encoded(column: Column) -> list[tuple[str, Array]]:
    """A column's inputs by name: one for a number or a choice of two texts, and else one for each text."""
    if column.categories is None:
        return [(column.name, column.values)]
    values, gaps = column.distinct, np.isnan(column.values)
    return [
        (f"{column.name}={column.categories[int(value)]}", np.where(gaps, np.nan, column.values == value))
        for value in (values[1:] if len(values) == 2 else values)
    ]
