"""The public function that turns runs into documents."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from netviz.api.arguments import (
    Names,
    Outputs,
    Runs,
    files_of,
    for_a_screen,
    load_runs,
    options_among,
    output_paths,
)
from netviz.api.documents import DECK, PAGE, put_document, slide_names, template_for
from netviz.basics.files import atomic_write
from netviz.basics.messages import language
from netviz.cli.shell import report_commands
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, PathLike, Result, WrittenFile, targets
from netviz.options import (
    Edges,
    Language,
    Nodes,
    Options,
    Pace,
    PaletteName,
    PanelChoice,
    Seeds,
    TextSize,
    ThemeName,
)
from netviz.reports.decks import SLIDES


def report(
    runs: Runs,
    output: Outputs = None,
    *,
    slides: Names | None = None,
    template: PathLike | None = None,
    video: bool = False,
    main: PanelChoice | None = None,
    panels: PanelChoice | Iterable[PanelChoice] | None = None,
    metrics: Names | None = None,
    at: int | str | Iterable[int | str] | None = None,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float = Options.duration,
    theme: ThemeName = Options.theme,
    palette: PaletteName = Options.palette,
    text: TextSize = Options.text,
    lang: Language = Options.lang,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    pace: Pace = Options.pace,
    edges: Edges = Options.edges,
    nodes: Nodes = Options.nodes,
    example: str | int | None = None,
    max_units: int | None = None,
    layers: Names | None = None,
    seeds: Seeds = Options.seeds,
    captions: bool = Options.captions,
) -> Result:
    """Write an HTML report or a PowerPoint deck of a run, or of up to four compared.

    Args:
        runs: A path, a `Run`, or a list of them.
        output: One or more files: .html or .pptx, by default outputs/NAME.html. An existing deck is moved
            aside. Beside an .html, a .mp4 or .gif keeps its film, from the same pass.
        slides: Only these slides of the deck, in this order: "film", "early-late", "curves", "findings"
            or "verdict".
        template: A .pptx or .potx. The deck is a copy of it, with the slides added in its size and colours.
        video: The deck holds the film as an MP4, which can be paused, in place of a GIF.
        at: The steps of "early against late". A single one is set against the last.

    The film is made with `main`, `panels`, `metrics`, `size`, `fps`, `duration`, `theme`, `palette`, `text`,
    `lang`, `background`, `title`, `color_limit`, `pace`, `edges`, `nodes`, `example`, `max_units`, `layers`,
    `seeds` and `captions`, as for `render`.
    """
    chosen = for_a_screen(options_among(locals()))
    loaded = load_runs(runs, chosen.lang, chosen.seeds)
    wanted = targets(output_paths(output, loaded, [PAGE]), files_of(loaded), (PAGE, DECK, *FILMS))
    films = [target for target in wanted if target.suffix in FILMS]
    suffixes = {target.suffix for target in wanted}
    if films and PAGE not in suffixes:
        raise NetvizError(f"{films[0].path} comes only with an .html report. For a film alone, use render.")
    base = template_for(wanted, template, video, slides)
    names = () if slides is None else slide_names(slides, SLIDES)
    with ExitStack() as stack, language(chosen.lang):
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
            from netviz.reports.decks.report import deck

            commands = report_commands(loaded, chosen, DECK, base, video, names)
            contents[DECK] = deck(loaded, chosen, commands, base, video, names)
        for target, draft in drafts.items():
            written[target.path] = put_document(target, draft, contents[target.suffix])
    return Result(tuple(written[target.path] for target in wanted))
