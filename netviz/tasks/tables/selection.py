"""Which rows of a table are examples and which columns are inputs. What is left out goes into `notes`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.tasks.tables.columns import Column
from netviz.tasks.tables.numbers import readings
from netviz.tasks.tables.sheet import Sheet, folded
from netviz.tasks.tables.totals import summary_rows
from netviz.words import counted, first_few, keyword

MOST_CATEGORIES = 60
YEARS = range(1800, 2101)
IDENTIFIER = re.compile(r"(?i:(.*[ _])?id|index|row|nr|no\.?|#)|.*[a-z]I[dD]")
"""Scattered identifiers look like any measurement, so only their name can tell."""


def named_columns(sheet: Sheet, given: Sequence[str]) -> set[str]:
    """The sheet's own spelling of names that the user typed, with commas between them."""
    known = {folded(name) for name in sheet.names}
    # A name may hold a comma itself.
    names = [
        name for text in given for name in ([text] if folded(text) in known else re.split("[,，、]", text))
    ]
    for name in names:
        if folded(name) not in known:
            columns = first_few(list(map(repr, sheet.names)), 20)
            raise NetvizError(f"{sheet.path} has no column {name!r}. Its columns are {columns}.")
    return {name for name in sheet.names if folded(name) in map(folded, names)}


def without_columns(sheet: Sheet, ignore: Sequence[str]) -> Sheet:
    unwanted = named_columns(sheet, ignore)
    kept = [name not in unwanted for name in sheet.names]
    if not kept[sheet.target]:
        raise NetvizError(f"{keyword('ignore')} names {sheet.names[sheet.target]!r}, which is the target.")
    return replace(
        sheet,
        names=list(compress(sheet.names, kept)),
        columns=list(compress(sheet.columns, kept)),
        target=sum(kept[: sheet.target]),
    )


def examples_only(sheet: Sheet, notes: list[str]) -> Sheet:
    """Without footnotes, and rows of totals or means."""
    filled = np.array([list(map(bool, cells)) for cells in sheet.columns])
    lone = (filled.sum(axis=0) < 2) & (filled.any(axis=1).sum() > 2)
    if lone.any() and not lone.all():
        notes.append(rows_left_out(np.array(sheet.rows)[lone], "with one cell at most"))
        sheet, filled = sheet.only((~lone).tolist()), filled[:, ~lone]

    values = np.column_stack([next(iter(readings(cells).values())) for cells in sheet.columns])
    values[~np.isfinite(values)] = np.nan
    labelled = np.zeros(len(values), bool)
    for cells, numbers, has_text in zip(sheet.columns, values.T, filled, strict=True):
        if np.isnan(numbers).any() and has_text.any():
            counts = Counter(cells)
            labelled |= np.isnan(numbers) & np.array([not cell or counts[cell] == 1 for cell in cells])
    summaries = summary_rows(values, labelled)
    if not summaries.any():
        return sheet
    notes.append(rows_left_out(np.array(sheet.rows)[summaries], "of totals or means"))
    return sheet.only((~summaries).tolist())


def rows_left_out(rows: Array, which: str) -> str:
    listed = first_few(rows.tolist(), 5)
    return f"Left out {counted(len(rows), 'row')} {which}: {'rows' if len(rows) > 1 else 'row'} {listed}."


def inputs_only(columns: list[Column], target: Column, keep: set[str], notes: list[str]) -> list[Column]:
    # A quantity against 1, 2, 3 and nothing else is a series.
    is_series = (
        sum(bool(column.name) and not _flaw(column) for column in columns) == 1 and not target.categories
    )
    inputs = []
    for column in columns:
        flaw = _flaw(column)
        if not (flaw or column.name in keep) and _numbers_the_rows(column, is_series):
            flaw = "it numbers the rows"
            if column.name:
                flaw += f" (if it is an input, give {keyword('keep', column.name)})"
        if not flaw:
            inputs.append(column)
        elif column.name or column.distinct.size:
            notes.append(
                f"Left out the column {repr(column.name) if column.name else 'without a name'}: {flaw}."
            )
    return inputs


def _flaw(column: Column) -> str | None:
    """Why a column is no use as an input."""
    rows, distinct = len(column.values), len(column.distinct)
    if distinct < 2:
        return "it has only one value" if distinct else "it is empty"
    if column.categories and distinct > min(MOST_CATEGORIES, max(2, 0.8 * rows)):
        return f"it has {distinct:,} different texts, such as {column.categories[0][:40]!r}"
    return None


def _numbers_the_rows(column: Column, is_series: bool) -> bool:
    """Whole numbers that hardly repeat and mostly follow one another, in any order and with rows deleted."""
    values, filled = column.distinct, column.values[~np.isnan(column.values)]
    if not column.name or (IDENTIFIER.fullmatch(column.name) and len(values) > len(column.values) / 2):
        return True
    if (
        is_series
        or column.categories
        or column.first_day
        or (values % 1).any()
        or len(values) < 0.95 * len(filled)
    ):
        return False
    if int(values[0]) in YEARS and int(values[-1]) in YEARS:
        return False
    in_a_run = (np.diff(values) == 1).mean()
    if len(values) < 10:
        return bool(in_a_run == 1 and values[0] in (0, 1) and np.array_equal(values, column.values))
    return bool(in_a_run > 0.5 and 2 * len(filled) > len(column.values))
