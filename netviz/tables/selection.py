"""Which rows of a table are examples and which columns are inputs. What is left out goes into `notes`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import counted, first_few, keyword
from netviz.errors import NetvizError
from netviz.tables.columns import Column
from netviz.tables.sheet import Sheet, folded
from netviz.tables.totals import summary_rows

MOST_CATEGORIES = 60
YEARS = range(1800, 2101)
IDENTIFIER = re.compile(r"(?i:(.*[ _])?id([ _-]n.*)?)|.*[a-z]I[dD]")
COUNTER = re.compile(
    r"(?i:(.*[ _.])?(index|idx|row|num(ber|mer|éro|ero)?|n[or°]|sn)\.?|unnamed.*|#)|.*[号號]|번호"
)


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
    names, columns = list(compress(sheet.names, kept)), list(compress(sheet.columns, kept))
    return replace(sheet, names=names, columns=columns, target=sum(kept[: sheet.target]))


def examples_only(sheet: Sheet, notes: list[str]) -> Sheet:
    """The sheet without footnotes, and without rows of totals or means."""
    filled = np.array([list(map(bool, cells)) for cells in sheet.columns])
    lone = (filled.sum(axis=0) < 2) & (filled.any(axis=1).sum() > 2)
    if lone.any() and not lone.all():
        notes.append(rows_left_out(np.array(sheet.rows)[lone], "with one cell at most"))
        sheet, filled = sheet.only((~lone).tolist()), filled[:, ~lone]

    values = np.column_stack([next(iter(reading.values())) for reading in sheet.numbers])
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


def inputs_only(columns: list[Column], keep: set[str], notes: list[str]) -> list[Column]:
    is_alone = sum(bool(column.name) and not _flaw(column) for column in columns) == 1
    inputs = []
    for column in columns:
        flaw, keeping = _flaw(column), keyword("keep", column.name)
        if not (flaw or column.name in keep) and _numbers_the_rows(column, is_alone):
            flaw = "it numbers the rows" + (f" (if it is an input, give {keeping})" if column.name else "")
        if not flaw:
            inputs.append(column)
        elif column.name or column.distinct.size:
            name = repr(column.name) if column.name else "without a name"
            notes.append(f"Left out the column {name}: {flaw}.")
    return inputs


def _flaw(column: Column) -> str | None:
    """Why a column is no use as an input."""
    rows, distinct = len(column.values), len(column.distinct)
    if distinct < 2:
        return "it has only one value" if distinct else "it is empty"
    if column.categories and distinct > min(MOST_CATEGORIES, max(2, 0.8 * rows)):
        return f"it has {distinct:,} different texts, such as {column.categories[0][:40]!r}"
    return None


def _numbers_the_rows(column: Column, is_alone: bool) -> bool:
    """Whether a column only numbers the rows.

    Ages and hours count up as row numbers do, so that takes the column's name too, or else a question.
    """
    values, rows = column.distinct, len(column.values)
    is_whole = not (values % 1).any()
    if not column.name or (IDENTIFIER.fullmatch(column.name) and is_whole and len(values) > rows / 2):
        return True
    counts_up = is_whole and len(values) >= max(5, 0.95 * rows) and (np.diff(values) == 1).mean() > 0.5
    if not counts_up or column.categories or column.first_day:
        return False
    if COUNTER.fullmatch(folded(column.name)):
        return True
    if is_alone or (int(values[0]) in YEARS and int(values[-1]) in YEARS):
        return False
    raise NetvizError(
        f"The column {column.name!r} runs from {values[0]:.0f} to {values[-1]:.0f}. If it numbers the rows, "
        f"give {keyword('ignore', column.name)}. If it is an input, give {keyword('keep', column.name)}."
    )
