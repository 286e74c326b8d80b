"""Opening a run, finished or not."""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

from netviz.errors import NetvizError
from netviz.runfile.archive import read_archive
from netviz.runfile.header import Header
from netviz.runfile.journal import MAGIC, read_journal
from netviz.runfile.paths import files_of, run_named
from netviz.runfile.run import Run
from netviz.runfile.table import OpenFile, Table, UnreadableError, open_source
from netviz.runfile.validation import validate

# What zipfile, NumPy and msgspec raise on bytes that are not what they claim to be.
DAMAGE = (ValueError, TypeError, OverflowError, SyntaxError, RuntimeError, EOFError, OSError)
DAMAGE_IN_PACKING = (zlib.error, TokenError)


def load(path: str | os.PathLike[str]) -> Run:
    """Open a run. While training goes on, or after it was killed, this is its journal as far as it got."""
    path = run_named(Path(path).expanduser())
    source, *draft = _open(path)
    try:
        header, tables = _read(source, *draft)
        tables = with_sides(tables)
        validate(header, tables)
        return Run(path, header, tables)
    except UnreadableError:
        raise
    except NetvizError as error:
        raise source.unreadable(str(error)) from None
    except BadZipFile as error:
        raise source.unreadable(f"it is truncated or damaged ({error})") from None
    except (*DAMAGE, *DAMAGE_IN_PACKING) as error:
        raise source.unreadable(f"it is damaged ({str(error)[:200]})") from None


def _open(path: Path) -> list[OpenFile]:
    """The run, or else its journal and its draft."""
    try:
        if path.exists() and not path.is_file():
            raise NetvizError(f"Cannot read {path}: it is a folder or a device. Name a run file.")
        _, journal, draft = files_of(Path(os.path.realpath(path)))
        # The recorder may finish, and swap those two for the run, between the first two tries.
        for files in ([path], [journal, draft], [path], [journal]):
            with suppress(FileNotFoundError):
                return [open_source(file) for file in files]
    except OSError as error:
        raise NetvizError(f"Cannot read {path}: {error.strerror}.") from error
    raise NetvizError(f"Cannot read {path}: there is no such file. Record a run first, or check the name.")


def _read(source: OpenFile, draft: OpenFile | None = None) -> tuple[Header, dict[str, Table]]:
    start = source.read(0, min(len(MAGIC), source.size))
    if not start:
        raise NetvizError("the file is empty")
    if start.startswith(b"PK"):
        return read_archive(source)
    if start == MAGIC:
        return read_journal(source, draft)
    raise NetvizError("it is not a netviz run (a run is an .npz file written by netviz.Recorder)")


def with_sides(tables: dict[str, Table]) -> dict[str, Table]:
    """With the snapshots split into `values` and `gradients`, as version 1 stores them."""
    snapshots = tables.pop("snapshots", None)
    if snapshots is None:
        return tables
    if snapshots.row_shape[:1] != (2,):
        raise ValueError(f"snapshots has the shape {snapshots.shape}")
    return tables | {"values": snapshots.side(0), "gradients": snapshots.side(1)}
