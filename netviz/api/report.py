"""The public function that turns runs into documents."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netviz.api.render import Outputs, Runs, load_runs, output_paths
from netviz.errors import NetvizError
from netviz.files import atomic_write, naming_errors, numbered
from netviz.film.outputs import FILMS, Result, WrittenFile, targets
from netviz.options import parse_options

PAGE, DECK = ".html", ".pptx"


@dataclass(frozen=True)
class Replacement(WrittenFile):
    old: Path | None = None
    """Where the file of the same name went."""

    def __str__(self) -> str:
        return super().__str__() + (f"; the earlier deck is now {self.old}" if self.old else "")


def report(runs: Runs, output: Outputs = None, **options: Any) -> Result:
    """Write an HTML report or a PowerPoint deck of a run, or of up to four compared.

    The extension of each `output` picks its format: .html or .pptx. Beside an .html, a .mp4 or .gif
    keeps its film, from the same pass. The default is outputs/NAME.html. An existing deck is moved aside.
    Keywords mirror the flags of `netviz report`.
    """
    chosen, loaded = parse_options(**options), load_runs(runs)
    if chosen.max_file_size is not None:
        raise NetvizError(
            "max_file_size is for render. A smaller size, fps or duration makes a smaller report."
        )
    wanted = targets(output_paths(output, loaded, [PAGE]), [run.path for run in loaded], (PAGE, DECK, *FILMS))
    films = [target for target in wanted if target.suffix in FILMS]
    suffixes = {target.suffix for target in wanted}
    if films and PAGE not in suffixes:
        raise NetvizError(f"{films[0].path} comes only with an .html report. For a film alone, use render.")
    with ExitStack() as stack:
        drafts = {
            target: stack.enter_context(atomic_write(target.path)) for target in wanted if target not in films
        }
        contents: dict[str, bytes] = {}
        written: dict[Path, WrittenFile] = {}
        # Imported here, so that neither format waits for the other's library.
        if PAGE in suffixes:
            from netviz.reports.page import page

            contents[PAGE], filmed = page(loaded, chosen, films)
            written = {item.path: item for item in filmed}
        if DECK in suffixes:
            from netviz.reports.deck import deck

            contents[DECK] = deck(loaded, chosen)
        for target, draft in drafts.items():
            with naming_errors(target.path):
                size = draft.write_bytes(contents[target.suffix])
                old = _move_aside(target.path) if target.suffix == DECK else None
            written[target.path] = Replacement(target.path, size, old=old)
    return Result(tuple(written[target.path] for target in wanted))


def _move_aside(path: Path) -> Path | None:
    """A deck may hold someone's edits."""
    if not path.exists():
        return None
    real = path.resolve() if path.is_symlink() else path
    return real.rename(next(name for name in numbered(real) if not os.path.lexists(name)))
