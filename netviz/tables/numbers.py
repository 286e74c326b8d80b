"""Numbers as people write them: with either decimal mark, separators, currencies and percent signs."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from netviz.basics.arrays import Array

MARKS = (".", ",")
LARGEST = 1e30
# Signs that do not change a number's place in its column.
_PLAIN = str.maketrans({"−": "-", "’": "'"} | dict.fromkeys("$€£¥₹₩₽%", ""))
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def is_number(cell: str) -> bool:
    return not all(np.isnan(_number(cell, mark)) for mark in MARKS)


def _numbers(cells: Sequence[str], mark: str) -> Array:
    """The cells as numbers with this decimal mark, and NaN where a cell is none."""
    known = {cell: _number(cell, mark) for cell in set(cells)}
    return np.array([known[cell] for cell in cells])


def _plain_number(cell: str) -> float | None:
    """The number, if it is written as Python writes one."""
    try:
        return float(cell)
    except ValueError:
        return None


def _number(cell: str, mark: str) -> float:
    may_be_plain = "_" not in cell and (mark == "." or "." not in cell)
    if may_be_plain and (value := _plain_number(cell.replace(mark, "."))) is not None:
        return value  # most cells, at a tenth of the cost
    plain = unicodedata.normalize("NFKC", cell).translate(_PLAIN).strip()
    if plain.endswith("-") or (plain.startswith("(") and plain.endswith(")")):  # an accountant's minus
        plain = "-" + plain.strip("()- ")
    if not _NUMBER[mark].fullmatch(plain):
        return np.nan
    return float(plain.translate({ord(sign): "." if sign == mark else "" for sign in ".,' "}))


def readings(cells: Sequence[str]) -> dict[str, Array]:
    """The cells as numbers, by decimal mark, for each mark that makes numbers of the most cells."""
    if not any("," in cell for cell in cells):
        point = _numbers(cells, ".")
        if not any("." in cell for cell in cells):
            return dict.fromkeys(MARKS, point)
        # Only a point before exactly three digits can be a thousands separator.
        has_decimals = any(not re.search(r"\.\d{3}(?!\d)", cell) for cell in cells if "." in cell)
        if has_decimals and not np.isnan(point).any():
            return {".": point}
    return most_complete({mark: _numbers(cells, mark) for mark in MARKS})


def most_complete[K](ways: Mapping[K, Array]) -> dict[K, Array]:
    """Of several ways to read a column, those that leave the fewest cells as NaN."""
    gaps = {way: np.isnan(values).sum() for way, values in ways.items()}
    return {way: values for way, values in ways.items() if gaps[way] == min(gaps.values())}


def blown_up(cell: str) -> float | None:
    """The value of a cell that holds NaN, infinity or a number past LARGEST, and None for any other."""
    value = _plain_number(cell)
    return None if value is None or abs(value) <= LARGEST else value
