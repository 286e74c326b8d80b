"""A user's table as a task: predict one column from the others."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.tasks.columns import Column, read_columns
from netviz.tasks.recipe import GENERAL
from netviz.tasks.sheet import read_sheet
from netviz.tasks.task import Task
from netviz.words import first_few

MOST_CATEGORIES = 60
MOST_NUMBERED_CLASSES = 10
LARGEST_FULL_BATCH = 2000
BATCH = 256
IDENTIFIER = re.compile(r"(?i:(.*[ _])?id|index|row|nr|no\.?|#)|.*[a-z]I[dD]")


def table_task(path: Path, target_name: str) -> Task:
    """With the values as the table has them; `standardised` scales them once the rows are split."""
    sheet = read_sheet(path, target_name)
    columns = read_columns(sheet)
    target = columns.pop(sheet.target)
    notes = [
        f"Left out the column {repr(column.name) if column.name else 'without a name'}: {flaw}."
        for column in columns
        if (flaw := _flaw(column)) and (column.name or _distinct(column).size)
    ]
    columns = [column for column in columns if not _flaw(column)]
    if not columns:
        raise NetvizError(" ".join([f"{path} has no column to predict {target.name!r} from.", *notes]))

    complete = ~np.isnan([column.values for column in (target, *columns)]).any(axis=0)
    rows = np.array(sheet.rows)
    if not complete.all():
        notes.append(_left_out(rows[~complete], len(rows)))
    target, *columns = (replace(column, values=column.values[complete]) for column in (target, *columns))
    if texts := [repr(column.name) for column in columns if column.categories]:
        notes.append(f"Read as categories, not numbers: {', '.join(texts)}.")
    classes = _classes(path, target)
    goal = f"one of {len(classes)} classes" if classes else "a number"
    notes.append(f"Predicting {target.name!r}, {goal}, from {complete.sum():,} rows.")

    encoded = [pair for column in columns for pair in _encoded(column)]
    return Task(
        f"Learning to predict {target.name}",
        np.column_stack([values for _, values in encoded]),
        np.searchsorted(_distinct(target), target.values) if classes else target.values[:, None],
        "classes" if classes else "values",
        input_names=tuple(name for name, _ in encoded),
        output_names=classes or (target.name,),
        noun="rows",
        hidden=(max(8, len(classes)),),
        loss="cross_entropy" if classes else "mse",
        recipe=replace(GENERAL, cycles=1, weight_decay=1e-3),
        batch_size=BATCH if complete.sum() > LARGEST_FULL_BATCH else None,
        goal=None,
        labels={"example_names": [f"row {row}" for row in rows[complete]]},
        notes=tuple(notes),
    )


def standardised(task: Task, training: Array) -> Task:
    """Centred and scaled by the training rows alone, so that nothing held out leaks into training."""
    inputs, input_scaling = _scaled(task.inputs, training)
    targets, target_scaling = (
        _scaled(task.targets, training) if task.kind == "values" else (task.targets, None)
    )
    labels = {**task.labels, "input_scaling": input_scaling, "target_scaling": target_scaling}
    return replace(task, inputs=inputs, targets=targets, labels=labels)


def _scaled(values: Array, training: Array) -> tuple[Array, list[tuple[float, float]]]:
    seen = values[training]
    centre, spread = seen.mean(axis=0), np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1.0)
    return (values - centre) / spread, list(zip(centre.tolist(), spread.tolist(), strict=True))


def _distinct(column: Column) -> Array:
    return np.unique(column.values[~np.isnan(column.values)])


def _flaw(column: Column) -> str | None:
    """Why a column is no use as an input."""
    rows, distinct = len(column.values), len(_distinct(column))
    if np.isnan(column.values).mean() > 0.5:
        return "most of its cells are empty"
    if distinct == 1:
        return "it has only one value"
    if not column.name or (IDENTIFIER.fullmatch(column.name) and distinct > rows / 2):
        return "it seems to number the rows"
    if column.categories and distinct > min(MOST_CATEGORIES, max(2, 0.8 * rows)):
        return f"it has {distinct:,} different texts, such as {column.categories[0][:40]!r}"
    return None


def _left_out(rows: Array, total: int) -> str:
    listed = first_few(rows.tolist(), 5)
    return f"Left out {len(rows):,} of {total:,} rows for empty cells (row{'s' * (len(rows) > 1)} {listed})."


def _classes(path: Path, target: Column) -> tuple[str, ...]:
    """The names of the classes, or none if the column is a quantity."""
    values = _distinct(target)
    if len(values) < 2:
        raise NetvizError(
            f"{path}: column {target.name!r} has {'only one value' if len(values) else 'no values'} "
            "in the rows without empty cells, so there is nothing to learn."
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
    """A number is one input, as is a choice between two texts. Otherwise each text gets an input."""
    if column.categories is None:
        return [(column.name, column.values)]
    values = _distinct(column)
    return [
        (f"{column.name}={column.categories[int(value)]}", 1.0 * (column.values == value))
        for value in (values[1:] if len(values) == 2 else values)
    ]
