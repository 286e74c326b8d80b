"""The public function that turns runs into documents."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from netviz.api.arguments import Names, Outputs, Runs, load_runs, options_among, output_paths
from netviz.cli.shell import report_commands
from netviz.errors import NetvizError
from netviz.files import atomic_write, naming_errors, numbered
from netviz.film.outputs import FILMS, Result, WrittenFile, targets
from netviz.options import Edges, Nodes, Options, Pace, PaletteName, PanelChoice, ThemeName

PAGE, DECK = ".html", ".pptx"


@dataclass(frozen=True)
class Replacement(WrittenFile):
    """A written file that took the place of an earlier one."""

    old: Path | None = None
    """Where the file of the same name went."""

    def __str__(self) -> str:
        return super().__str__() + (f"; the earlier deck is now {self.old}" if self.old else "")


def report(
    runs: Runs,
    output: Outputs = None,
    *,
    main: PanelChoice | None = None,
    panels: PanelChoice | Iterable[PanelChoice] | None = None,
    metrics: Names | None = None,
    at: int | str | Iterable[int | str] | None = None,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float = Options.duration,
    theme: ThemeName = Options.theme,
    palette: PaletteName = Options.palette,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    pace: Pace = Options.pace,
    edges: Edges = Options.edges,
    nodes: Nodes = Options.nodes,
    max_units: int | None = None,
    layers: Names | None = None,
    captions: bool = Options.captions,
) -> Result:
    """Write an HTML report or a PowerPoint deck of a run, or of up to four compared.

    Args:
        runs: A path, a `Run`, or a list of them.
        output: One or more files: .html or .pptx, by default outputs/NAME.html. An existing deck is moved
            aside. Beside an .html, a .mp4 or .gif keeps its film, from the same pass.
        at: The steps of "early against late". A single one is set against the last.

    The film is made with `main`, `panels`, `metrics`, `size`, `fps`, `duration`, `theme`, `palette`,
    `background`, `title`, `color_limit`, `pace`, `edges`, `nodes`, `max_units`, `layers` and `captions`,
    as for `render`.
    """
    chosen, loaded = options_among(locals()), load_runs(runs)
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

            contents[PAGE], filmed = page(loaded, chosen, report_commands(loaded, chosen, PAGE), films)
            written = {item.path: item for item in filmed}
        if DECK in suffixes:
            from netviz.reports.deck import deck

            contents[DECK] = deck(loaded, chosen, report_commands(loaded, chosen, DECK))
        for target, draft in drafts.items():
            with naming_errors(target.path):
                length = draft.write_bytes(contents[target.suffix])
                old = _move_aside(target.path) if target.suffix == DECK else None
            written[target.path] = Replacement(target.path, length, old=old)
    return Result(tuple(written[target.path] for target in wanted))


def _move_aside(path: Path) -> Path | None:
    """A deck may hold someone's edits."""
    if not path.exists():
        return None
    real = path.resolve() if path.is_symlink() else path
    return real.rename(next(name for name in numbered(real) if not os.path.lexists(name)))
