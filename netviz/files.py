"""Writing files so that nothing is lost: whole or not at all, and old work moved aside."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from zipfile import ZipFile

from netviz.errors import NetvizError
from netviz.words import file_size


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
    draft = target.with_name(f".netviz-{os.urandom(6).hex()}.part")
    try:
        with naming_errors(path):
            make_way(target, path)
            draft.touch()
        yield draft
        with naming_errors(path):
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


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
    """Office files are zip archives, and a small one can unpack to more than memory holds."""
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > most:
        raise NetvizError(f"{path} unpacks to {file_size(size)}, and the limit is {file_size(most)}.")
