"""What a sheet's columns hold: numbers or categories."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from netviz.errors import NetvizError
from netviz.maths.scoring import Array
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
    name: str
    values: Array
    """(rows,) numbers, or positions in `categories`; NaN where a cell is empty."""
    categories: tuple[str, ...] | None = None


def read_columns(sheet: Sheet) -> list[Column]:
    """A column that reads as numbers with either decimal mark, like 1,234, follows the other columns."""
    readings = [_readings(sheet, position) for position in range(len(sheet.names))]
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
    columns = []
    for position, (name, reading) in enumerate(zip(sheet.names, readings, strict=True)):
        if not reading:
            columns.append(_categories(name, sheet.columns[position]))
            continue
        mark = next(iter(reading)) if len(reading) == 1 else _decimal_mark(sheet, position, reading, marks)
        values = np.array([reading[mark].get(cell, np.nan) for cell in sheet.columns[position]])
        columns.append(Column(name, values))
    return columns


def _number(cell: str, mark: str) -> float | None:
    plain = unicodedata.normalize("NFKC", cell).translate(_PLAIN).strip()
    if plain.endswith("-") or (plain.startswith("(") and plain.endswith(")")):  # an accountant's minus
        plain = "-" + plain.strip("()- ")
    if not _NUMBERS[mark].fullmatch(plain):
        return None
    value = float(plain.translate({ord(sign): "." if sign == mark else "" for sign in ".,' "}))
    return value if abs(value) < LARGEST else None


def _readings(sheet: Sheet, position: int) -> dict[str, dict[str, float]]:
    """For each decimal mark that fits the whole column, the number in each cell. None fits text."""
    cells = sheet.columns[position]
    filled = {cell for cell in set(cells) if cell.casefold() not in EMPTY}
    readings = {
        mark: {cell: number for cell in filled if (number := _number(cell, mark)) is not None}
        for mark in _NUMBERS
    }
    whole = {mark: numbers for mark, numbers in readings.items() if len(numbers) == len(filled)}
    if not whole:
        best = max(readings.values(), key=len)
        strays = [row for row, cell in enumerate(cells) if cell in filled and cell not in best]
        text = [row for row in strays if all(cells[row] not in numbers for numbers in readings.values())]
        if len(text) <= max(1, STRAY_SHARE * len(cells)) and len(best) > 1:
            example = next(cell for cell in cells if cell in best)
            raise NetvizError(
                f"{_place(sheet, position, strays[0])} is not a number like {example!r}. "
                "Correct it, or empty the cell to leave the row out."
            )
    return whole


def _decimal_mark(sheet: Sheet, position: int, reading: dict[str, dict[str, float]], marks: set[str]) -> str:
    cells = sheet.columns[position]
    unclear = [row for row, cell in enumerate(cells) if reading["."].get(cell) != reading[","].get(cell)]
    if not unclear:
        return "."
    if len(marks) == 1:
        return next(iter(marks))
    usual = "," if sheet.delimiter == ";" else "."
    cell = cells[unclear[0]]
    if usual in cell:
        return usual
    raise NetvizError(
        f"{_place(sheet, position, unclear[0])} could be {reading['.'][cell]:g} or {reading[','][cell]:g}. "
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
