"""Opening a run, finished or not."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

from msgspec import MsgspecError

from netviz.errors import NetvizError
from netviz.runfile.archive import read_archive
from netviz.runfile.header import Header
from netviz.runfile.journal import MAGIC, JournalReader
from netviz.runfile.paths import files_of, run_named
from netviz.runfile.run import Run
from netviz.runfile.series import GRADIENTS, IMPLIED, SNAPSHOTS, VALUES
from netviz.runfile.table import OpenFile, Table, UnreadableError, open_file
from netviz.runfile.validation import declared_names, validate, validate_series

# What zipfile, NumPy and msgspec raise on bytes that are not what they claim to be.
DAMAGE = (ValueError, TypeError, OverflowError, SyntaxError, RuntimeError, EOFError, OSError)
DAMAGE_IN_PACKING = (zlib.error, TokenError, MsgspecError)


def load(path: str | os.PathLike[str]) -> Run:
    """Open a run. While training goes on, or after it was killed, this is its journal as far as it got."""
    path = run_named(Path(path).expanduser())
    opened, *draft = _open(path)
    with _naming_damage(opened):
        start = opened.read(0, min(len(MAGIC), opened.size))
        if not start:
            raise NetvizError("the file is empty")
        if start.startswith(b"PK"):
            return checked_run(path, *read_archive(opened))
        if start != MAGIC:
            raise NetvizError("it is not a netviz run (a run is an .npz file written by netviz.Recorder)")
    return _read_further(path, JournalReader(opened, *draft))


def as_run(given: str | os.PathLike[str] | Run) -> Run:
    """The run itself, or the one at this path."""
    return given if isinstance(given, Run) else load(given)


def last_step(path: Path) -> int | None:
    """How far the run at `path` really got, or None if there is none that can be read."""
    try:
        return int(load(path).steps[-1])
    except NetvizError:
        return None


def _read_further(path: Path, reader: JournalReader) -> Run:
    def reload() -> Run:
        with suppress(OSError):  # the run has ended, or another has taken its place
            if os.path.samestat(Path(reader.journal.name).stat(), os.fstat(reader.journal.file.fileno())):
                return _read_further(path, reader)
        return load(path)

    with _naming_damage(reader.journal):
        return checked_run(path, *reader.read(), reload)


def checked_run(
    path: Path, header: Header, tables: dict[str, Table], reload: Callable[[], Run] | None = None
) -> Run:
    if not header.series:
        implied = (replace(s, shape=tables[s.name].row_shape) for s in IMPLIED if s.name in tables)
        header = replace(header, series=tuple(implied))
        tables = {name: tables[name] for name in declared_names(header) if name in tables}
    validate_series(header, tables)
    if (snapshots := tables.pop(SNAPSHOTS.name, None)) is not None:
        if snapshots.row_shape[:1] != (2,):
            raise ValueError(f"snapshots has the shape {snapshots.shape}")
        tables |= {VALUES.name: snapshots.side(0), GRADIENTS.name: snapshots.side(1)}
    validate(header, tables)
    return Run(path, header, tables, reload or partial(load, path))


@contextmanager
def _naming_damage(opened: OpenFile) -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except NetvizError as error:
        raise opened.unreadable(str(error)) from None
    except BadZipFile as error:
        raise opened.unreadable(f"it is truncated or damaged ({error})") from None
    except (*DAMAGE, *DAMAGE_IN_PACKING) as error:
        raise opened.unreadable(f"it is damaged ({str(error)[:200]})") from None


def _open(path: Path) -> list[OpenFile]:
    """The run, or else its journal and its draft."""
    try:
        if path.exists() and not path.is_file():
            raise NetvizError(f"Cannot read {path}: it is a folder or a device. Name a run file.")
        _, journal, draft = files_of(Path(os.path.realpath(path)))
        # The recorder may finish, and swap those two for the run, between the first two tries.
        for files in ([path], [journal, draft], [path], [journal]):
            with suppress(FileNotFoundError):
                return [open_file(file) for file in files]
    except OSError as error:
        raise NetvizError(f"Cannot read {path}: {error.strerror}.") from error
    raise NetvizError(f"Cannot read {path}: there is no such file. Record a run first, or check the name.")
