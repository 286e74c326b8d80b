"""Writing files so that nothing is lost: whole or not at all, and old work moved aside."""

import csv
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile

from netviz.basics.messages import file_size
from netviz.errors import NetvizError


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        reason = "a file stands where its folder should be" if isinstance(error, FileExistsError) else None
        raise NetvizError(f"Cannot write {path}: {reason or error.strerror or error}.") from error


def make_way(target: Path, given: Path) -> None:
    """Make the folder for the file `target`, which the user called `given`."""
    if target.exists() and not target.is_file():
        raise NetvizError(f"Cannot write {given}: it is a folder or a device. Name a file.")
    target.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a draft that becomes `path` on success. It is created at once, so a bad path fails early."""
    target = Path(os.path.realpath(path))  # write through a link instead of replacing it
    draft = temporary_name(target.parent)
    try:
        with naming_errors(path):
            make_way(target, path)
            draft.touch()
        yield draft
        with naming_errors(path):
            replace_file(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, is_ascii: bool = True
) -> None:
    """Write a table for a spreadsheet. `is_ascii` says whether all texts in `rows` are ASCII.

    If they are not, the file begins with the byte order mark, without which a spreadsheet misreads UTF-8.
    """
    if path.suffix.lower() != ".csv":
        raise NetvizError(f"Cannot write {path}: a table's name ends in .csv.")
    encoding = "utf-8" if is_ascii and "".join(header).isascii() else "utf-8-sig"
    with (
        atomic_write(path) as draft,
        naming_errors(path),
        draft.open("w", encoding=encoding, newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_STRINGS)
        writer.writerow(map(as_cell_text, header))
        writer.writerows(rows)


def as_cell_text(text: str) -> str:
    """The text as a cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def temporary_name(folder: Path) -> Path:
    return folder / f".netviz-{os.urandom(6).hex()}.part"


def open_to_read(path: Path) -> BinaryIO:
    """Open a file to read, without keeping others from moving or removing it."""
    if sys.platform == "win32":
        from netviz.basics.windows import open_shared

        return open(path, "rb", opener=open_shared)
    return path.open("rb")


def remove_file(path: Path) -> None:
    """Remove a file if it is there.

    Windows keeps its name taken for as long as someone reads it, so there it is renamed first.
    """
    with suppress(FileNotFoundError):
        if sys.platform == "win32":
            path = path.rename(temporary_name(path.parent))
        path.unlink()


def replace_file(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:
        if sys.platform != "win32" or not source.exists():
            raise
        # Windows replaces no file that is being read, but lets it be moved.
        old = target.rename(temporary_name(target.parent))
        try:
            source.rename(target)
        except OSError:
            old.rename(target)
            raise
        old.unlink()


class UnbufferedFile(FileIO):
    """A file without a buffer, so that a killed process loses nothing and a forked one repeats nothing."""

    def put(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self.write(rest) :]


def numbered(path: Path) -> Iterator[Path]:
    """The names that `run.npz` may be moved aside to: `run-1.npz`, `run-2.npz`, ..."""
    return (path.with_stem(f"{path.stem}-{number}") for number in count(1))


def check_unpacked_size(path: Path, most: int) -> None:
    """Refuse a zip archive, such as an Office file or torch's, that unpacks to more than `most` bytes."""
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > most:
        raise NetvizError(f"{path} unpacks to {file_size(size)}, and the limit is {file_size(most)}.")


def check_size(path: Path, most: int, kind: str) -> None:
    if (size := path.stat().st_size) > most:
        raise NetvizError(f"{path} has {file_size(size)}, and the limit for {kind} is {file_size(most)}.")
