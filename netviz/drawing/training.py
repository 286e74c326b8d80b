"""The scene of one or more runs learning."""

from collections.abc import Sequence

import numpy as np

from netviz.analysis.curves import Chart, charts, left_out
from netviz.analysis.milestones import milestones
from netviz.analysis.timeline import Clock, parameter_path, progress_made
from netviz.arrays import Array, nearest
from netviz.drawing.answers.choice import probe_panel
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import Banner
from netviz.drawing.layout import Layout, lay_out
from netviz.drawing.network.panel import Views
from netviz.drawing.panels.chart import ChartPanel, TimeAxis
from netviz.drawing.scene import Panel
from netviz.drawing.theme import choose_theme
from netviz.errors import NetvizError
from netviz.options import PANELS, Options
from netviz.runfile.run import Run

MAX_RUNS, MAX_NETWORKS = 4, 6
SIDE_PANELS = 3


class TrainingScene:
    """Time is the optimizer's step. Colours blend between snapshots; numbers keep to recorded steps."""

    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        self.canvas = canvas = Canvas(options.size, choose_theme(options))
        self._runs, self._clock = runs, Clock(runs)
        steps = list(dict.fromkeys(self._moment(step) for step in options.at or ["last"]))
        self.end, networks = max(steps), len(runs) * len(steps)
        moments = steps if len(steps) > 1 else []
        if len(runs) > MAX_RUNS or networks > MAX_NETWORKS:
            raise NetvizError(
                f"One picture holds up to {MAX_RUNS} runs and {MAX_NETWORKS} networks (runs × steps), "
                f"not {len(runs)} and {networks}."
            )

        shown, answers, layout = _fill(canvas.rect, runs, options, networks, beneath=bool(moments))
        chose = options.metrics is not None or options.panels != PANELS
        self.left_out = "" if chose else left_out(runs, shown)
        """A sentence that names the logged curves for which there was no room."""
        self._views = Views(canvas, layout.networks, runs, moments, options)
        self.networks = self._views.networks

        events = milestones(runs[0]) if options.captions and networks == 1 else []
        span = TimeAxis.of(runs, self._clock)
        self._charts = []
        for chart, rect in zip(shown, layout.panels, strict=False):
            marks = [event.step for event in events if event.chart == chart.name]
            self._charts.append(ChartPanel(canvas, rect, chart, span, marks, runs=len(runs)))
            for step in moments:
                self._charts[-1].point_at(canvas, step)
        banner = Banner(canvas, layout.header, runs, options.title, events, None if moments else span.last)
        self._panels: list[Panel] = [*self._charts, banner]
        if answers:
            self._panels.append(answers(canvas, layout.panels[-1], runs[0]))

    def show(self, t: float) -> None:
        self._views.show(t)
        for panel in self._panels:
            panel.show(self._clock.step(t))

    def timeline(self) -> tuple[Array, Array]:
        curves = [path for chart in self._charts for path in chart.paths()]
        return progress_made([*map(parameter_path, self._runs), *curves], self._clock.first, self._clock.last)

    def _moment(self, step: int | str) -> int:
        """The snapshot nearest to a step that the user asked for."""
        first, last = self._clock.first, self._clock.last
        if isinstance(step, str):
            return last
        if not first <= step <= last:
            raise NetvizError(f"--at {step} is outside the run: steps {first:,} to {last:,}.")
        steps = np.concatenate([run.steps for run in self._runs])
        return int(steps[nearest(steps, step)])


def _fill(
    page: Rect, runs: Sequence[Run], options: Options, networks: int, beneath: bool, room: int = SIDE_PANELS
) -> tuple[list[Chart], type[AnswersPanel] | None, Layout]:
    """The charts and the answers. Further curves take whatever `room` those leave."""
    answers = probe_panel(runs[0]) if "answers" in options.panels and networks == 1 else None
    found = charts(runs, options.metrics, room - bool(answers))
    # Two rows of networks fill the page.
    shown = [chart for chart in found if (chart.subject or "loss") in options.panels and networks <= MAX_RUNS]
    answers = answers if len(shown) < SIDE_PANELS else None
    shares = [*map(_share, shown), *([answers.share] if answers else [])]
    try:
        return shown, answers, lay_out(page, shares, beneath=beneath)
    except NetvizError:
        if not room:
            raise
        return _fill(page, runs, options, networks, beneath, room - 1)


def _share(chart: Chart) -> float:
    """More than two figures take extra rows, and a sample takes a line of small print."""
    return (1.35 if len(chart.curves) > 2 else 1) + (
        0.15 if any(curve.sample for curve in chart.curves) else 0
    )
