"""Numbers as people write them: with either decimal mark, separators, currencies and percent signs."""

import re
import unicodedata
from collections.abc import Sequence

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
    """NaN where a cell is no number with this decimal mark."""
    known = {cell: _number(cell, mark) for cell in set(cells)}
    return np.array([known[cell] for cell in cells])


def _number(cell: str, mark: str) -> float:
    if "_" not in cell and (mark == "." or "." not in cell):
        try:  # most cells, at a tenth of the cost
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    plain = unicodedata.normalize("NFKC", cell).translate(_PLAIN).strip()
    if plain.endswith("-") or (plain.startswith("(") and plain.endswith(")")):  # an accountant's minus
        plain = "-" + plain.strip("()- ")
    if not _NUMBER[mark].fullmatch(plain):
        return np.nan
    return float(plain.translate({ord(sign): "." if sign == mark else "" for sign in ".,' "}))


def readings(cells: Sequence[str]) -> dict[str, Array]:
    """By decimal mark, for each mark that makes numbers of the most cells."""
    if not any("," in cell for cell in cells):
        point = _numbers(cells, ".")
        if not any("." in cell for cell in cells):
            return dict.fromkeys(MARKS, point)
        # Only a point before exactly three digits can be a thousands separator.
        if (
            any(not re.search(r"\.\d{3}(?!\d)", cell) for cell in cells if "." in cell)
            and not np.isnan(point).any()
        ):
            return {".": point}
    found = {mark: _numbers(cells, mark) for mark in MARKS}
    fewest = min(np.isnan(values).sum() for values in found.values())
    return {mark: values for mark, values in found.items() if np.isnan(values).sum() == fewest}
