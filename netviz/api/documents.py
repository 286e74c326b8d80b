"""Writing pages and decks, which `report` and `explain` share."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from netviz.api.arguments import Names
from netviz.basics.files import naming_errors, numbered
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.film.outputs import PathLike, Target, WrittenFile

PAGE, DECK = ".html", ".pptx"


@dataclass(frozen=True)
class Replacement(WrittenFile):
    """A written file that took the place of an earlier one."""

    old: Path | None = None
    """Where the file of the same name went."""

    def __str__(self) -> str:
        return super().__str__() + (f"; the earlier deck is now {self.old}" if self.old else "")


def template_for(
    wanted: Sequence[Target], template: PathLike | None, video: bool, slides: Names | None
) -> Path | None:
    """Check the options of a deck."""
    decks = [target.path for target in wanted if target.suffix == DECK]
    for name, is_given in (("template", template), ("video", video), ("slides", slides is not None)):
        if is_given and not decks:
            raise NetvizError(f"{keyword(name)} is for a deck. Name an output that ends in {DECK}.")
    path = Path(template).expanduser() if template else None
    if path and path.exists() and any(deck.exists() and deck.samefile(path) for deck in decks):
        raise NetvizError(f"{path} is the template, which is never changed. Write the deck to another name.")
    return path


def slide_names(given: Names, known: Sequence[str], why: str = "") -> tuple[str, ...]:
    """The names that were given, in their order and once each. `why` says why others are not `known`."""
    if isinstance(given, str):
        given = given.split(",")
    parts = given if isinstance(given, Iterable) else [given]
    names = tuple(dict.fromkeys(filter(None, (str(part).strip() for part in parts))))
    unknown = [name for name in names if name not in known]
    if unknown or not names:
        problem = f"There is no slide {unknown[0]!r}" if unknown else f"{keyword('slides')} names no slide"
        raise NetvizError(f"{problem}. Choose from {', '.join(known)}. {why}".strip())
    return names


def put_document(target: Target, draft: Path, contents: bytes) -> WrittenFile:
    with naming_errors(target.path):
        length = draft.write_bytes(contents)
        return Replacement(
            target.path, length, old=_move_aside(target.path) if target.suffix == DECK else None
        )


def _move_aside(path: Path) -> Path | None:
    """Give an earlier deck a numbered name, as it may hold someone's edits. Returns that name."""
    if not path.exists():
        return None
    real = path.resolve() if path.is_symlink() else path
    return real.rename(next(name for name in numbered(real) if not os.path.lexists(name)))
