"""Finding a table's header, and with it the named columns of text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from pathlib import Path

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.tables.files import SAMPLE_LINES, Grid, check_cell_count, read_grids
from netviz.tables.numbers import readings


@dataclass(frozen=True)
class Sheet:
    """A table as named columns of text."""

    path: Path
    delimiter: str
    names: list[str]
    target: int
    """The position of the column to predict."""
    rows: list[int]
    """The number of each row, as a spreadsheet counts them."""
    columns: list[tuple[str, ...]]
    note: str = ""

    @cached_property
    def numbers(self) -> list[dict[str, Array]]:
        """Each column as numbers, by decimal mark."""
        return list(map(readings, self.columns))

    def only(self, kept: Sequence[bool]) -> Sheet:
        """The sheet with just these of its rows."""
        columns = [tuple(compress(cells, kept)) for cells in self.columns]
        return replace(self, rows=list(compress(self.rows, kept)), columns=columns)

    def place(self, column: int, row: int) -> str:
        """A cell and where it is, for an error."""
        cell = self.columns[column][row]
        return f"{self.path}, row {self.rows[row]}, column {self.names[column]!r}: {cell[:40]!r}"


def tidied(text: str) -> str:
    """A text as it is shown: with single spaces, and each accent joined to its letter."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(text: str) -> str:
    """A key that is the same for spellings that differ only in case, spacing or how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_sheet(path: Path, targets: Sequence[str], encoding: str | None, advice: str) -> Sheet:
    """Read a table whose header is the row that names one of `targets`. Titles and blank rows are skipped."""
    grid, header, target = _find_header(path, targets, encoding, advice)
    names = grid.rows[header]
    rows = {number: row for number, row in grid.rows.items() if number > header and row != names}
    if not rows:
        raise NetvizError(f"{path} has no rows below its header, row {header}.")
    check_cell_count(path, len(rows) * len(names))
    for number, row in rows.items():
        if any(row[len(names) :]):
            raise NetvizError(
                f"{path}, row {number} has {len(row)} cells, and the header names {len(names)} columns. "
                "Name every column, and in a CSV file put quotes around a cell that contains "
                f"{grid.delimiter!r}."
            )
        row += [""] * (len(names) - len(row))
    columns = list(islice(zip(*rows.values(), strict=False), len(names)))
    shown = list(map(tidied, names))
    return Sheet(path, grid.delimiter, shown, _position(path, names, target), list(rows), columns, grid.note)


def _find_header(
    path: Path, targets: Sequence[str], encoding: str | None, advice: str
) -> tuple[Grid, int, str]:
    refusals = []
    for grid in read_grids(path, encoding):
        rows = grid.rows
        fullest_first = sorted(islice(rows, SAMPLE_LINES), key=lambda number: -sum(map(bool, rows[number])))
        for number in fullest_first:
            if named := [target for target in targets if folded(target) in map(folded, rows[number])]:
                return grid, number, named[0]
        if fullest_first:
            names = ", ".join(repr(name[:40]) for name in rows[fullest_first[0]][:20])
            advice = f"{advice} {grid.note}"
            refusals.append(
                f"{path} has no column {targets[0]!r}. Row {fullest_first[0]} has {names}. {advice}"
            )
    refusals.append(f"{path} is empty. Give a table whose header row names the columns.")
    raise NetvizError(refusals[0].strip())


def _position(path: Path, names: list[str], target: str) -> int:
    found = [position for position, name in enumerate(names) if folded(name) == folded(target)]
    exact = [position for position in found if names[position] == target] or found
    if len(exact) > 1:
        raise NetvizError(
            f"{path}: columns {exact[0] + 1} and {exact[1] + 1} are both called {target!r}. Rename one."
        )
    return exact[0]
