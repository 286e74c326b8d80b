"""What a sheet's columns hold: numbers or categories."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.tasks.sheet import Sheet, folded

EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
LARGEST = 1e30
STRAY_SHARE = 0.2  # less text than this among numbers is a slip, not a category

# Signs that do not change a number's place in its column.
_PLAIN = str.maketrans({"−": "-", "’": "'"} | dict.fromkeys("$€£¥%", ""))
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Column:
    """One column of a table, read as numbers or as categories."""

    name: str
    values: Array
    """(rows,) numbers, or positions in `categories`; NaN where a cell is empty."""
    categories: tuple[str, ...] | None = None


def read_columns(sheet: Sheet) -> list[Column]:
    """A column that reads as numbers with either decimal mark, like 1,234, follows the other columns."""
    readings = [
        {mark: numbers for mark in _NUMBERS if (numbers := _numbers(cells, mark)) is not None}
        for cells in sheet.columns
    ]
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
    columns = []
    for position, (name, reading) in enumerate(zip(sheet.names, readings, strict=True)):
        if reading:
            columns.append(Column(name, reading[_decimal_mark(sheet, position, reading, marks)]))
        else:
            _refuse_slips(sheet, position)
            columns.append(_categories(name, sheet.columns[position]))
    return columns


def _numbers(cells: Sequence[str], mark: str) -> Array | None:
    """None unless every cell is empty or a number with this decimal mark."""
    try:
        numbers = np.array([_number(cell, mark) for cell in cells])
    except ValueError:
        return None
    return None if (np.abs(numbers) > LARGEST).any() else numbers


def _number(cell: str, mark: str) -> float:
    if "_" not in cell and (mark == "." or "." not in cell):
        try:  # most cells, at a tenth of the cost
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if cell.casefold() in EMPTY:
        return np.nan
    plain = unicodedata.normalize("NFKC", cell).translate(_PLAIN).strip()
    if plain.endswith("-") or (plain.startswith("(") and plain.endswith(")")):  # an accountant's minus
        plain = "-" + plain.strip("()- ")
    if not _NUMBERS[mark].fullmatch(plain):
        raise ValueError(cell)
    return float(plain.translate({ord(sign): "." if sign == mark else "" for sign in ".,' "}))


def _refuse_slips(sheet: Sheet, position: int) -> None:
    """Numbers with a few strays among them must not pass for categories."""
    cells = sheet.columns[position]
    filled = {cell for cell in set(cells) if cell.casefold() not in EMPTY}
    fits = [{cell for cell in filled if _numbers([cell], mark) is not None} for mark in _NUMBERS]
    text, best = filled.difference(*fits), max(fits, key=len)
    if len(best) > 1 and sum(cell in text for cell in cells) <= max(1, STRAY_SHARE * len(cells)):
        row = next(row for row, cell in enumerate(cells) if cell in filled and cell not in best)
        example = next(cell for cell in cells if cell in best)
        raise NetvizError(
            f"{_place(sheet, position, row)} is not a number like {example!r}. "
            "Correct it, or empty the cell to leave the row out."
        )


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
        f"{_place(sheet, position, row)} could be {reading['.'][row]:g} or {reading[','][row]:g}. "
        f"Save the numbers without thousands separators, with {usual!r} before the decimals."
    )


def _place(sheet: Sheet, position: int, row: int) -> str:
    cell = sheet.columns[position][row]
    return f"{sheet.path}, row {sheet.rows[row]}, column {sheet.names[position]!r}: {cell[:40]!r}"


def _categories(name: str, cells: tuple[str, ...]) -> Column:
    keys = {cell: folded(cell) for cell in dict.fromkeys(cells) if cell.casefold() not in EMPTY}
    first_spelling = {key: cell for cell, key in reversed(keys.items())}
    positions = {key: position for position, key in enumerate(sorted(first_spelling))}
    values = np.array([positions[keys[cell]] if cell in keys else np.nan for cell in cells])
    shown = tuple(" ".join(unicodedata.normalize("NFC", first_spelling[key]).split()) for key in positions)
    return Column(name, values, shown)
