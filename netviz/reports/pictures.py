"""The film and the stills that go into a document."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from netviz.analysis.comparison import labels
from netviz.analysis.curves import Chart
from netviz.analysis.milestones import Milestone
from netviz.analysis.timeline import Clock
from netviz.drawing.canvas import HEADING, Canvas, own_settings
from netviz.drawing.header import HEIGHT
from netviz.drawing.layout import grid
from netviz.drawing.panels.chart import ChartPanel, TimeAxis
from netviz.drawing.theme import Theme, choose_theme, contrast
from netviz.drawing.training import TrainingScene
from netviz.film.outputs import Target, WrittenFile
from netviz.film.pacing import frame_times
from netviz.film.writing import write
from netviz.options import Options
from netviz.runfile.run import Run


@dataclass(frozen=True)
class Film:
    data: bytes
    steps: list[int]
    """The step that each frame shows."""
    written: list[WrittenFile]
    """The files that were made in the same pass."""


@dataclass(frozen=True)
class Still:
    png: bytes
    caption: str


def film(runs: Sequence[Run], options: Options, suffix: str, others: Sequence[Target] = ()) -> Film:
    """A film in the format `suffix`, and any `others`, from one pass."""
    options = replace(options, at=None)
    with TemporaryDirectory() as folder, own_settings():
        scene, clock = TrainingScene(runs, options), Clock(runs)
        own = next((t for t in others if t.suffix == suffix), Target(Path(folder, "film" + suffix)))
        written = write(lambda _: scene, list(dict.fromkeys([*others, own])), options).written
        steps = [clock.step(t) for t in frame_times(scene, options)]
        return Film(own.path.read_bytes(), steps, list(written[: len(others)]))


def stages(runs: Sequence[Run], options: Options) -> list[Still]:
    """Early against late on one scale: in one picture for one run, and in a picture a moment for several."""
    if all(len(run.steps) == 1 for run in runs):
        return []
    at = options.at if options.at and options.at != ("last",) else (Clock(runs).first,)
    at = at if len(at) > 1 else (*at, "last")
    found = []
    with own_settings():
        for moments in [at] if len(runs) == 1 else [(step,) for step in at]:
            scene = TrainingScene(runs, replace(options, title="", panels=(), at=moments))
            scene.show(scene.end)
            caption = (
                "The network early and late" if len(runs) == 1 else f"The networks at step {scene.end:,}"
            )
            found.append(Still(_png(scene.canvas), caption))
    return found


def curves(
    runs: Sequence[Run], shown: Sequence[Chart], marks: Sequence[Milestone], options: Options, foot: float
) -> bytes:
    """The film's charts on a page of their own, with room for a title and a share `foot` of it left empty."""
    clock = Clock(runs)
    with own_settings():
        canvas = Canvas(options.size, choose_theme(options))
        page = canvas.rect.inset(44, 20 + HEIGHT, 44, 30 + foot * canvas.rect.height)
        if len(runs) > 1:
            key = page.columns([1] * len(runs), 24)
            for cell, label, colour in zip(key, labels(runs), canvas.theme.series, strict=False):
                canvas.text(cell.x, cell.top, label, HEADING, colour, "center", bold=True, width=cell.width)
            page = page.inset(top=36)
        for chart, cell in zip(shown, grid(page, len(shown), in_a_row=True), strict=True):
            steps = [mark.step for mark in marks if mark.chart == chart.name]
            panel = ChartPanel(
                canvas,
                cell.inset(8, 0, 8),
                chart,
                TimeAxis.of(runs, clock, epochs=False),
                steps,
                runs=len(runs),
            )
            panel.show(clock.last)
        return _png(canvas)


def is_dark(theme: Theme) -> bool:
    return contrast("white", theme.background) > contrast("black", theme.background)


def _png(canvas: Canvas) -> bytes:
    file = BytesIO()
    canvas.figure.savefig(file, format="png")
    return file.getvalue()
