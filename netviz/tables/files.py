"""The rows of a CSV file or of an Excel workbook, as text."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from netviz.basics.files import check_size, check_unpacked_size
from netviz.basics.messages import keyword
from netviz.errors import NetvizError

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES = 100
MOST_BYTES, MOST_CELLS = 500_000_000, 20_000_000
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".et", ".numbers")


@dataclass(frozen=True)
class Grid:
    """The rows that are not blank, by their numbers as a spreadsheet counts them."""

    rows: dict[int, list[str]]
    delimiter: str = ","
    note: str = ""
    """What was chosen in reading it: the encoding, or the worksheet."""


def read_grids(path: Path, encoding: str | None) -> Iterator[Grid]:
    """Read a table's rows: one grid for a CSV file, and one for each visible worksheet."""
    suffix = path.suffix.lower()
    if suffix in OTHER_SPREADSHEETS:
        raise NetvizError(f"Cannot read {path}: {suffix} files are not supported. Save it as .xlsx or CSV.")
    try:
        check_size(path, MOST_BYTES, "a table")
        yield from _worksheets(path) if suffix in WORKBOOKS else [_csv(path, encoding)]
    except OSError as error:
        raise NetvizError(f"Cannot read {path}: {error.strerror or error}.") from error


def check_cell_count(path: Path, count: int) -> None:
    if count > MOST_CELLS:
        raise NetvizError(f"{path} has more than {MOST_CELLS:,} cells, which is the limit for a table.")


def _filled(path: Path, rows: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
    count = 0
    for number, row in enumerate(rows, 1):
        count += len(row) or 1
        check_cell_count(path, count)
        if any(row):
            yield number, row


def _csv(path: Path, given: str | None) -> Grid:
    import chardet  # slow to import, as is clevercsv, and only tables need them

    data = path.read_bytes()
    # A long file is judged by its start, and what begins as ASCII goes on as UTF-8.
    encoding = given or (chardet.detect(data)["encoding"] or "ascii").replace("ascii", "utf-8")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise NetvizError(
            f"Cannot read {path} as {encoding} ({error}). Give its encoding, such as "
            f'{keyword("encoding", "gbk")}, or save it as "CSV UTF-8".'
        ) from error
    delimiter = _delimiter(text)
    check_cell_count(path, text.count(delimiter) + text.count("\n"))
    is_guess = not given and not encoding.lower().startswith("utf")
    note = f"Read {path} as {encoding}. If its words look wrong, give {keyword('encoding')}."
    return Grid(dict(_filled(path, _csv_rows(path, text, delimiter))), delimiter, note if is_guess else "")


def _csv_rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield [cell.strip() for cell in row]
            number += 1
    except csv.Error as error:
        raise NetvizError(f"Cannot read {path}, row {number}: {error}. Check its quotes.") from error


def _delimiter(text: str) -> str:
    import clevercsv

    sample = "".join(islice(io.StringIO(text[:1_000_000], None), SAMPLE_LINES)).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS) if sample.strip() else None
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    return "," if "," in sample else " "


def _worksheets(path: Path) -> Iterator[Grid]:
    from openpyxl import load_workbook

    try:
        check_unpacked_size(path, MOST_BYTES)
        with warnings.catch_warnings(action="ignore"):  # about styles and charts, which do not matter here
            book = load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in visible:
                note = f"Read the worksheet {sheet.title!r}." if len(visible) > 1 else ""
                yield Grid(_worksheet_rows(path, sheet), note=note)
    except NetvizError, OSError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise NetvizError(
            f"Cannot read {path}: it is damaged, has a password, or is no Excel workbook."
        ) from error


def _worksheet_rows(path: Path, sheet: Any) -> dict[int, list[str]]:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # many programs write wrong ones
    with warnings.catch_warnings(action="ignore"):
        texts = (["" if cell is None else _as_text(cell) for cell in row] for row in sheet.values)
        rows = dict(_filled(path, texts))
    # A cell merged downwards stands for each of its rows. openpyxl's streaming reader does not list those.
    with ZipFile(path) as archive:
        merged = re.findall(rb'mergeCell ref="(\w+:\w+)"', archive.read(sheet._worksheet_path))
    last = max(rows, default=0)
    for cells in merged:
        left, top, _, bottom = range_boundaries(cells.decode())
        if left and top and bottom and left <= len(rows.get(top, ())):
            for row in filter(None, map(rows.get, range(top + 1, min(bottom, last) + 1))):
                row += [""] * (left - len(row))
                row[left - 1] = rows[top][left - 1]
    return rows


def _as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
