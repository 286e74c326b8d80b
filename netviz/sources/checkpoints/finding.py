"""Finding checkpoint files, and taking their names apart."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from zipfile import is_zipfile

from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import UNITS
from netviz.sources.checkpoints.formats import SUFFIXES, is_checkpoint
from netviz.sources.checkpoints.opened import natural

MOST_CHECKPOINTS = 10_000
DEEPEST = 3
NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+|k(?![a-z]))?)", re.IGNORECASE)


@dataclass(frozen=True)
class NameField:
    """A number in a file's name."""

    word: str
    """What the name calls it, in lower case."""
    count: int | None
    """None for a fraction, which counts nothing."""


@dataclass(frozen=True)
class FileName:
    """A checkpoint's path below the folder that all share."""

    pattern: str
    """With # for each number: the files of one series have the same."""
    fields: tuple[NameField, ...]


def find(sources: Iterable[str | os.PathLike[str]]) -> dict[Path, FileName]:
    """The checkpoints in these files, folders and patterns, each with its name taken apart."""
    found: dict[Path, Path] = {}
    for source in sources:
        given = Path(source).expanduser()
        matches = [given] if given.exists() else list(map(Path, glob(str(given))))  # noqa: PTH207
        paths = [path for match in matches for path in (_within(match) if match.is_dir() else [match])]
        if not paths:
            raise NetvizError(f"There is no checkpoint at {given}.")
        for path in sorted(paths, key=Path.is_symlink):  # `last` is often a link to another
            found.setdefault(path.resolve(), path)
    if not found:
        raise NetvizError("There is no checkpoint to read: the list is empty.")
    if len(found) > MOST_CHECKPOINTS:
        raise NetvizError(
            f"There are {len(found):,} checkpoints, and the limit is {MOST_CHECKPOINTS:,}. Name fewer."
        )
    paths = sorted(found.values(), key=lambda path: natural(str(path)))
    shared = os.path.commonpath(path.absolute().parent for path in paths)
    return {path: _taken_apart(path.absolute().relative_to(shared).as_posix()) for path in paths}


def _within(folder: Path, depth: int = 0) -> Iterator[Path]:
    children = [child for child in folder.iterdir() if not child.name.startswith(".")]
    inner = [child for child in children if child.is_dir()]
    files = [child for child in children if child not in inner and _may_be_checkpoint(child)]
    # A trainer's folder holds its checkpoints, and often the final model beside them.
    if trainers := list(filter(is_checkpoint, inner)):
        yield from trainers
    elif is_checkpoint(folder):
        yield folder
    elif files:
        yield from files
    elif depth < DEEPEST:
        for child in inner:
            yield from _within(child, depth + 1)


def _may_be_checkpoint(file: Path) -> bool:
    """Whether a file has a checkpoint's suffix, or is a zip archive with none, as torch.save may write."""
    return file.suffix in SUFFIXES or (not file.suffix[1:].isalpha() and is_zipfile(file))


def _taken_apart(name: str) -> FileName:
    parts = NUMBER.split(name)
    texts, numbers = parts[::2], parts[1::2]
    fields = (NameField(_word(texts[n], texts[n + 1]), _count(number)) for n, number in enumerate(numbers))
    return FileName("#".join(texts), tuple(fields))


def _word(before: str, after: str) -> str:
    """The word before a number, as in epoch_5, or else a counter that is joined to its end, as in 5epochs."""
    leading = re.search(r"([A-Z]?[a-z]+|[A-Z]+)([\W_]*)$", before)
    trailing = re.match(r"[\W_]?([a-z]+)", after.lower())
    word, gap = (leading[1].lower(), leading[2]) if leading else ("", " ")
    if trailing and trailing[1] in UNITS and gap:
        is_joined, ends_the_name = after[0].isalpha(), after[trailing.end() :].startswith(".")
        if is_joined or ends_the_name:
            return trailing[1]
    return word


def _count(number: str) -> int | None:
    if number[-1] in "kK":
        return round(1000 * float(number[:-1]))
    return int(number) if number.isdecimal() else None
