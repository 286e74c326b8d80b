"""The scene of one or more runs learning."""

from collections.abc import Sequence

import numpy as np

from netviz.analysis.milestones import milestones
from netviz.analysis.timeline import Clock, parameter_path, progress_made
from netviz.basics.arrays import Array, nearest
from netviz.basics.messages import keyword
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import Banner, draw_run_key
from netviz.drawing.layout import Layout, NoRoomError, lay_out
from netviz.drawing.panels.chart import ChartPanel
from netviz.drawing.panels.choice import panel_lists
from netviz.drawing.panels.media import MediaPanel
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.small_print import JOINT, SmallPrint, above_small_print
from netviz.errors import NetvizError
from netviz.options import Options
from netviz.runfile.run import Run
from netviz.wording.curves import left_out, pictured_seeds

MAX_RUNS, MAX_VIEWS = 4, 6
RUN_KEY = 28


class TrainingScene:
    """A header over a list of panels. Time is the optimizer's step, and numbers keep to recorded steps."""

    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        found = [[] if run.seeds else milestones(run) for run in runs]
        self.stops: Sequence[int] = sorted({milestone.step for own in found for milestone in own})
        self.clock = clock = Clock(runs, self.stops)
        steps = list(dict.fromkeys(_moment(runs, clock, step) for step in options.at or ["last"]))
        self.end = max(steps)
        views = len(runs) * len(steps)
        self.pages: Sequence[float] = [self.end]
        if len(runs) > MAX_RUNS or views > MAX_VIEWS:
            raise NetvizError(
                f"One picture holds up to {MAX_RUNS} runs and {MAX_VIEWS} networks (runs × steps), "
                f"not {len(runs)} and {views}. Runs that differ only in a seed that was set count as one."
            )
        events = found[0] if options.captions and not options.bare and views == 1 else []
        self._spec = spec = SceneSpec(runs, options, clock, steps if len(steps) > 1 else (), events)
        lines = 0 if options.on_paper else 1  # a slide keeps its layout whether it has small print or not
        while True:  # nearly always once, as only the built panels know what they have to say
            self.canvas = canvas = Canvas(options)
            self.panels, layout = _first_that_fits(canvas, above_small_print(canvas, lines), spec)
            for panel, rect in zip(self.panels, layout.panels, strict=True):
                panel.build(canvas, rect)
            if not all(isinstance(panel, ChartPanel) for panel in self.panels):
                canvas.note(pictured_seeds(runs))
            self._small_print = SmallPrint(canvas, self.panels, clock.ticks.tolist())
            if len(self._small_print.lines) <= lines:
                break
            lines = len(self._small_print.lines)
        self._small_print.draw()
        self.pieces = {
            panel: panel.pieces or [rect] for panel, rect in zip(self.panels, layout.panels, strict=True)
        }
        unnamed = _needs_run_key(spec, self.panels)
        self._banner = None if options.bare else Banner(canvas, layout.header, spec, run_key=unnamed)
        if options.bare and unnamed:
            draw_run_key(canvas, layout.header, runs, is_bare=True)

    @property
    def left_out(self) -> str:
        """A remark that names the logged curves for which there was no room, unless the user chose."""
        options = self._spec.options
        if options.metrics is not None or options.panels is not None:
            return ""
        shown = [panel.chart for panel in self.panels if isinstance(panel, ChartPanel)]
        media = [panel.name for panel in self.panels if isinstance(panel, MediaPanel)]
        return left_out(self._spec.runs, shown, media)

    def show(self, t: float) -> None:
        if self._banner:
            self._banner.show(t)
        for panel in self.panels:
            panel.show(t)
        self._small_print.show(self.clock.step(t))

    def words(self, t: float) -> str:
        """What is written outside the panels at this time: the caption and the small print."""
        step = self.clock.step(t)
        caption = self._banner.caption(step) if self._banner else ""
        return JOINT.join(filter(None, [caption, *self._small_print.lines, self._small_print.date(step)]))

    def timeline(self) -> tuple[Array, Array]:
        spec = self._spec
        paths = [path for panel in self.panels for path in panel.paths()]
        return progress_made([*map(parameter_path, spec.runs), *paths], spec.clock.first, spec.clock.last)


def _moment(runs: Sequence[Run], clock: Clock, step: int | str) -> int:
    """The snapshot nearest to a step that the user asked for."""
    if isinstance(step, str):
        return clock.last
    if not clock.first <= step <= clock.last:
        raise NetvizError(
            f"{keyword('at', step)} is outside the run: steps {clock.first:,} to {clock.last:,}."
        )
    steps = np.concatenate([run.steps for run in runs])
    return int(steps[nearest(steps, step)])


def _needs_run_key(spec: SceneSpec, panels: Sequence[Panel]) -> bool:
    return len(spec.runs) > 1 and not any(panel.names_runs for panel in panels)


def _first_that_fits(canvas: Canvas, page: Rect, spec: SceneSpec) -> tuple[list[Panel], Layout]:
    for panels in panel_lists(spec):
        top = None
        if spec.options.bare:
            top = RUN_KEY if _needs_run_key(spec, panels) else 0
        try:
            return panels, lay_out(canvas, page, panels, beneath=bool(spec.moments), top=top)
        except NoRoomError as error:
            refusal = error
    raise refusal
