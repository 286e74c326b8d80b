"""The film and the stills that go into a document."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from netviz.analysis.curves import Chart
from netviz.analysis.milestones import Milestone
from netviz.analysis.timeline import Clock
from netviz.basics.arrays import spread
from netviz.basics.messages import tr
from netviz.drawing.canvas import Canvas, own_settings
from netviz.drawing.geometry import Rect
from netviz.drawing.header import draw_run_key, header_lines
from netviz.drawing.layout import grid
from netviz.drawing.panels.chart import ChartPanel
from netviz.drawing.panels.media import media_panel
from netviz.drawing.scene import Scene, SceneSpec
from netviz.drawing.small_print import SmallPrint, above_small_print
from netviz.drawing.training import TrainingScene
from netviz.film.outputs import Target, WrittenFile
from netviz.film.pacing import frame_times
from netviz.film.writing import write
from netviz.options import Options
from netviz.runfile.run import Run

MOMENTS, TILE = 3, (420, 440)
OVERHANG = 5
"""How far a panel's letters and lines may reach out of its rectangle."""


@dataclass(frozen=True)
class Film:
    """A film's bytes, to go into a document."""

    data: bytes
    steps: list[int]
    """The step that each frame shows."""
    times: list[float]
    """Each frame's time, which may lie between steps."""
    written: list[WrittenFile]
    """The files that were made in the same pass."""
    scene: TrainingScene


@dataclass(frozen=True)
class Still:
    """A picture's bytes, to go into a document."""

    png: bytes
    caption: str
    scene: TrainingScene


def film(runs: Sequence[Run], options: Options, suffix: str, others: Sequence[Target] = ()) -> Film:
    """A film in the format `suffix`, and any `others`, from one pass."""
    options = replace(options, at=None)
    with TemporaryDirectory() as folder, own_settings():
        scene = TrainingScene(runs, options)
        own = next((t for t in others if t.suffix == suffix), Target(Path(folder, "film" + suffix)))
        written = write(lambda _: scene, list(dict.fromkeys([*others, own])), options).written
        times = frame_times(scene, options).tolist()
        steps = list(map(scene.clock.step, times))
        return Film(own.path.read_bytes(), steps, times, list(written[: len(others)]), scene)


def still(scene: Scene, t: float) -> bytes:
    with own_settings():
        scene.show(t)
        return scene.canvas.png()


def early_and_late(runs: Sequence[Run], options: Options) -> list[Still]:
    """Stills of early against late on one scale: one picture for one run, or one a moment for several."""
    if all(len(run.steps) == 1 for run in runs):
        return []
    at = options.at if options.at and options.at != ("last",) else (Clock(runs).first,)
    at = at if len(at) > 1 else (*at, "last")
    found = []
    with own_settings():
        for moments in [at] if len(runs) == 1 else [(step,) for step in at]:
            scene = TrainingScene(
                runs, replace(options, title="", main=None, panels=(), metrics=None, at=moments)
            )
            scene.show(scene.end)
            caption = (
                tr("The network early and late")
                if len(runs) == 1
                else tr("The networks at step {step:,}", step=scene.end)
            )
            found.append(Still(scene.canvas.png(), caption, scene))
    return found


def logged(run: Run, options: Options) -> dict[str, list[tuple[int, bytes | str]]]:
    """Each logged name at a few of its steps: text as it is, and anything else as a PNG."""
    found: dict[str, list[tuple[int, bytes | str]]] = {}
    for name, media in run.media.items():
        rows = spread(len(media.steps), MOMENTS).tolist()
        if media.kind == "text":
            found[name] = [(int(media.steps[row]), media.text(row)) for row in rows]
            continue
        with own_settings():
            canvas = Canvas(options.for_part(*TILE, detail=1))
            panel = media_panel(name, SceneSpec([run], options, Clock([run])))
            panel.build(canvas, canvas.page)
            found[name] = []
            for row in rows:
                panel.show_row(row)
                found[name].append((int(media.steps[row]), canvas.png()))
    return found


def curves(
    runs: Sequence[Run], shown: Sequence[Chart], marks: Sequence[Milestone], options: Options
) -> bytes:
    """The film's charts in a picture of their own."""
    clock = Clock(runs)
    with own_settings():
        canvas = Canvas(options)
        page = above_small_print(canvas)
        if len(runs) > 1:
            draw_run_key(canvas, canvas.page, runs)
            page = page.inset(top=header_lines(canvas).height)
        for chart, cell in zip(shown, grid(page, len(shown), in_a_row=True), strict=True):
            panel = ChartPanel(chart, SceneSpec(runs, options, clock, (), marks))
            panel.build(canvas, cell.inset(8, 0, 8), epochs=False)
            panel.show(clock.last)
        SmallPrint(canvas, one_line=True).draw()
        return canvas.png()


def image_areas(scene: TrainingScene) -> list[list[int]]:
    """Each part whose colours are the data's own."""
    return [_in_pixels(area, scene.canvas) for area in scene.canvas.free_areas]


def pieces(scene: TrainingScene, charted: Collection[str] = ()) -> list[list[int]]:
    """The parts that a phone shows one under another, as a wide picture's text would be too small there.

    Small charts are left out if they are `charted` on the page as well.
    """
    if scene.canvas.rect.width <= scene.canvas.rect.height:
        return []
    main, *others = scene.panels
    others = [
        panel for panel in others if not (isinstance(panel, ChartPanel) and panel.chart.name in charted)
    ]
    rects = [rect for panel in [main, *others] for rect in scene.pieces[panel]]
    return [_in_pixels(rect.inset(*[-OVERHANG] * 4), scene.canvas) for rect in rects]


def _in_pixels(rect: Rect, canvas: Canvas) -> list[int]:
    """The left, top, width and height."""
    area = rect.scaled(canvas.zoom)
    return [round(n) for n in (area.left, area.top, area.width, area.height)]
