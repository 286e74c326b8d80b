"""Reading a CSV file into named columns of text."""

import csv
import io
import unicodedata
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from netviz.errors import NetvizError
from netviz.words import keyword

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 100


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


def folded(text: str) -> str:
    """The same for spellings that differ only in letter case, spacing or how an accent is stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_sheet(path: Path, target: str) -> Sheet:
    """The header is the row that names `target`; titles above it and blank rows are skipped."""
    text = _text(path)
    delimiter = _delimiter(text)
    rows: dict[int, list[str]] = {}
    number = 0
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        for number, row in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in row]):
                rows[number] = cells
    except csv.Error as error:
        raise NetvizError(f"Cannot read {path}, row {number + 1}: {error}. Check its quotes.") from error

    header = _header_row(path, rows, target)
    names = rows[header]
    rows = {number: row for number, row in rows.items() if number > header and row != names}
    if not rows:
        raise NetvizError(f"{path} has no rows below its header, row {header}.")
    for number, row in rows.items():
        if any(row[len(names) :]):
            raise NetvizError(
                f"{path}, row {number} has {len(row)} cells, and the header names {len(names)} columns. "
                f"Name every column, and put quotes around a cell that contains {delimiter!r}."
            )
        row += [""] * (len(names) - len(row))
    columns = list(islice(zip(*rows.values(), strict=False), len(names)))
    shown = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    return Sheet(path, delimiter, shown, _position(path, names, target), list(rows), columns)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise NetvizError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        before = error.object[: error.start].split(b"\n")
        raise NetvizError(
            f"Cannot read {path}: line {len(before)}, character {len(before[-1]) + 1} is not UTF-8 text. "
            'Save the table as "CSV UTF-8".'
        ) from error


def _delimiter(text: str) -> str:
    import clevercsv  # slow to import, and only tables need it

    sample = "".join(islice(io.StringIO(text), SAMPLE_LINES)).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS) if sample.strip() else None
    return str(dialect.delimiter) if dialect and dialect.delimiter else DELIMITERS[0]


def _header_row(path: Path, rows: dict[int, list[str]], target: str) -> int:
    fullest_first = sorted(islice(rows, SAMPLE_LINES), key=lambda number: -sum(map(bool, rows[number])))
    if not fullest_first:
        raise NetvizError(f"{path} is empty. Give a CSV table whose header row names the columns.")
    for number in fullest_first:
        if folded(target) in map(folded, rows[number]):
            return number
    names = ", ".join(repr(name[:40]) for name in rows[fullest_first[0]][:20])
    raise NetvizError(
        f"{path} has no column {target!r}. Row {fullest_first[0]} has {names}. Give one of them to "
        f"{keyword('target')}."
    )


def _position(path: Path, names: list[str], target: str) -> int:
    found = [position for position, name in enumerate(names) if folded(name) == folded(target)]
    exact = [position for position in found if names[position] == target] or found
    if len(exact) > 1:
        raise NetvizError(
            f"{path}: columns {exact[0] + 1} and {exact[1] + 1} are both called {target!r}. Rename one."
        )
    return exact[0]
