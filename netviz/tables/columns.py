"""What a sheet's columns hold: numbers, dates or categories."""

import re
from dataclasses import dataclass

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.tables.dates import date_readings, iso_date
from netviz.tables.numbers import LARGEST
from netviz.tables.sheet import Sheet, folded, tidied

EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
"""What programs write for nothing, among categories too. People's own words are told by their column."""
STRAY_SHARE = 0.2  # less text than this among numbers is no category
MANY_NUMBERS, FEW_WORDS = 10, 3
_GENOTYPE = re.compile(r"(([a-z])\W?\2)+")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


@dataclass(frozen=True)
class Column:
    """One column of a table, read as numbers or as categories."""

    name: str
    values: Array
    """(rows,) numbers, or positions in `categories`; NaN where a cell is empty."""
    categories: tuple[str, ...] | None = None
    missing_words: tuple[str, ...] = ()
    """The texts that stand for no value."""
    first_day: str | None = None
    """For dates, the one from which `values` counts days."""

    @property
    def distinct(self) -> Array:
        return np.unique(self.values[~np.isnan(self.values)])


def read_columns(sheet: Sheet) -> list[Column]:
    """Read each column as numbers, dates or categories.

    A column that reads as numbers with either decimal mark, like 1,234, follows the other columns.
    """
    marks = {mark for reading in sheet.numbers if len(reading) == 1 for mark in reading}
    return [_column(sheet, position, reading, marks) for position, reading in enumerate(sheet.numbers)]


def _column(sheet: Sheet, position: int, reading: dict[str, Array], marks: set[str]) -> Column:
    name, cells = sheet.names[position], sheet.columns[position]
    values, dates = next(iter(reading.values())), date_readings(cells)
    unread = min((np.isnan(days).sum() for days in dates), default=len(cells) + 1)
    is_dated = unread <= np.isnan(values).sum()
    if is_dated:
        values = dates[0]
    others = [row for row in np.flatnonzero(np.isnan(values)).tolist() if cells[row].casefold() not in EMPTY]
    texts = dict.fromkeys(cells[row] for row in others)
    different = len(np.unique(values[~np.isnan(values)]))
    is_quantity = (
        not others
        or (different > 1 and len(others) <= max(1, STRAY_SHARE * len(cells)))
        or (different > MANY_NUMBERS and len(texts) <= FEW_WORDS)
    )
    # A word means that there is no value, in any language. Text with a digit in it is a value: one more
    # among a few that repeat, as 3+ is, and otherwise a mistyped one.
    slips = [row for row in others if re.search(r"\d", _SPREADSHEET_ERROR.sub("", cells[row]))]
    if not is_quantity or (slips and different <= min(MANY_NUMBERS, len(cells) / 2)):
        return _categories(name, cells)
    if slips := slips or np.flatnonzero(np.abs(values) > LARGEST).tolist():
        example = cells[int(np.argmax(np.abs(values) <= LARGEST))]
        raise NetvizError(
            f"{sheet.place(position, slips[0])} is not a {'date' if is_dated else 'number'} like "
            f"{example!r}. Correct it, or empty the cell."
        )
    if not is_dated:
        return Column(name, reading[_decimal_mark(sheet, position, reading, marks)], None, tuple(texts))
    if apart := np.flatnonzero(np.abs(dates[0] - dates[-1]) > 0).tolist():
        both = f"{iso_date(dates[0][apart[0]])} or {iso_date(dates[-1][apart[0]])}"
        raise NetvizError(
            f"{sheet.place(position, apart[0])} could be {both}. Save the dates with the year first."
        )
    first = float(np.floor(np.nanmin(values)))
    return Column(name, values - first, None, tuple(texts), iso_date(first))


def _decimal_mark(sheet: Sheet, position: int, reading: dict[str, Array], marks: set[str]) -> str:
    if len(reading) == 1 or np.array_equal(reading["."], reading[","], equal_nan=True):
        return next(iter(reading))
    if len(marks) == 1:
        return next(iter(marks))
    row = int(np.argmax(np.abs(reading["."] - reading[","]) > 0))
    usual = "," if sheet.delimiter == ";" else "."
    if usual in sheet.columns[position][row]:
        return usual
    raise NetvizError(
        f"{sheet.place(position, row)} could be {reading['.'][row]:g} or {reading[','][row]:g}. "
        f"Save the numbers without thousands separators, with {usual!r} before the decimals."
    )


def _categories(name: str, cells: tuple[str, ...]) -> Column:
    """Read a column as categories.

    Letter case is spelling, unless it is all that tells the texts apart or they are genotypes.
    """
    keys = {cell: folded(cell) for cell in dict.fromkeys(cells) if cell.casefold() not in EMPTY}
    if len(set(keys.values())) == 1 or all(map(_GENOTYPE.fullmatch, keys.values())):
        keys = {cell: tidied(cell) for cell in keys}
    first_spelling = {key: cell for cell, key in reversed(keys.items())}
    positions = {key: position for position, key in enumerate(sorted(first_spelling))}
    values = np.array([positions[keys[cell]] if cell in keys else np.nan for cell in cells])
    shown = tuple(tidied(first_spelling[key]) for key in positions)
    return Column(name, values, shown)
