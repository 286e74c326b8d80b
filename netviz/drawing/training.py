"""The scene of one or more runs learning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netviz.analysis.comparison import labels
from netviz.analysis.curves import Chart, charts
from netviz.analysis.milestones import milestones
from netviz.analysis.playhead import latest
from netviz.analysis.survey import Survey
from netviz.analysis.timeline import Clock, parameter_path, progress_made
from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import default_title, describe, draw_header
from netviz.drawing.layout import grid, lay_out
from netviz.drawing.network.legend import BAR, ROW, draw_legend, note_rows
from netviz.drawing.network.limits import choose_limits
from netviz.drawing.network.panel import NetworkPanel
from netviz.drawing.network.plan import Plan
from netviz.drawing.panels.chart import ChartPanel, Span
from netviz.drawing.panels.choice import probe_panel
from netviz.drawing.scene import Panel
from netviz.drawing.theme import choose_theme
from netviz.errors import NetvizError
from netviz.options import Options
from netviz.runfile.run import Run
from netviz.runfile.table import Array

MAX_RUNS, MAX_NETWORKS = 4, 6
CELL_HEADING = 28


@dataclass(frozen=True)
class View:
    """One network in the picture: a run, held at `step` or else following the film."""

    run: Run
    number: int
    step: int | None


class TrainingScene:
    """Time is the optimizer's step."""

    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        self.canvas = canvas = Canvas(options.size, choose_theme(options))
        self._runs, self._clock = runs, Clock(runs)
        moments = list(dict.fromkeys(self._moment(step) for step in options.at or ["last"]))
        self.end = max(moments)
        """The step that a still shows."""
        held: Sequence[int | None] = moments if len(moments) > 1 else [None]
        self._views = [View(run, number, step) for number, run in enumerate(runs) for step in held]
        if len(runs) > MAX_RUNS or len(self._views) > MAX_NETWORKS:
            raise NetvizError(
                f"One picture holds up to {MAX_RUNS} runs and {MAX_NETWORKS} networks (runs × steps), "
                f"not {len(runs)} and {len(self._views)}."
            )

        shown = [chart for chart in charts(runs, options.metrics) if _panel_name(chart) in options.panels]
        answers = probe_panel(runs[0]) if "answers" in options.panels and len(self._views) == 1 else None
        # More than two figures take extra rows.
        shares = [
            *(1.35 if len(chart.curves) > 2 else 1 for chart in shown),
            *([answers.share] if answers else []),
        ]
        layout = lay_out(canvas.rect, shares, beneath=len(moments) > 1)
        self.networks = self._add_networks(layout.networks, options)

        self._milestones = milestones(runs[0]) if options.captions and len(self._views) == 1 else []
        epochs = {run.header.steps_per_epoch for run in runs}
        span = Span(self._clock.first, self._clock.last, epochs.pop() if len(epochs) == 1 else None)
        self.charts = [
            ChartPanel(
                canvas,
                rect,
                chart,
                span,
                [m.step for m in self._milestones if m.chart == chart.name],
                runs=len(runs),
            )
            for chart, rect in zip(shown, layout.panels, strict=False)
        ]
        self.panels: list[Panel] = [
            *self.charts,
            *([answers(canvas, layout.panels[-1], runs[0])] if answers else []),
        ]
        for panel in self.charts:
            for step in moments if len(moments) > 1 else []:
                panel.point_at(canvas, step)
        self._add_header(layout.header, options, counting=len(moments) == 1)

    def show(self, t: float) -> None:
        step = self._clock.step(t)
        for view, network in zip(self._views, self.networks, strict=True):
            network.show(t if view.step is None else view.step)
        for panel in self.panels:
            panel.show(step)
        self._counter.set_text(f"step {step:,}")
        passed = sum(milestone.step <= step for milestone in self._milestones)
        self._caption.set_text(self._captions[passed])

    def timeline(self) -> tuple[Array, Array]:
        paths = [
            *map(parameter_path, self._runs),
            *(path for chart in self.charts for path in chart.paths()[-1:]),
        ]
        return progress_made(paths, self._clock.first, self._clock.last)

    def _moment(self, step: int | str) -> int:
        """The snapshot nearest to a step that the user asked for."""
        if isinstance(step, str):
            return self._clock.last
        if not self._clock.first <= step <= self._clock.last:
            raise NetvizError(
                f"--at {step} is outside the run: steps {self._clock.first:,} to {self._clock.last:,}."
            )
        steps = np.concatenate([run.steps for run in self._runs])
        return int(steps[np.abs(steps - step).argmin()])

    def _add_networks(self, rect: Rect, options: Options) -> list[NetworkPanel]:
        canvas, views = self.canvas, self._views
        surveys = [Survey(run) for run in self._runs]

        def cells(note_count: int) -> list[Rect]:
            found = grid(
                rect.inset(bottom=BAR + 16 + ROW * note_count), len(views), in_a_row=views[0].step is not None
            )
            return [cell.inset(top=CELL_HEADING if len(views) > 1 else 6) for cell in found]

        cell = cells(1)[0]
        plans = [
            Plan((cell.width, cell.height), *pair, options) for pair in zip(self._runs, surveys, strict=True)
        ]
        limits = choose_limits([(plan.wiring, plan.survey) for plan in plans], options)
        notes = note_rows(canvas, rect.width, plans, options)
        legend = rect.inset(top=rect.height - BAR - ROW * len(notes))
        draw_legend(canvas, legend, notes, limits.shared, any(survey.has_nan for survey in surveys), options)

        names = labels(self._runs) if len(self._runs) > 1 else [""]
        networks = []
        for view, cell in zip(views, cells(len(notes)), strict=True):
            if len(views) > 1:
                colour = canvas.theme.series[view.number] if len(self._runs) > 1 else canvas.theme.text
                text = ", ".join(filter(None, [names[view.number], self._when(view)]))
                canvas.text(
                    cell.x, cell.top - 16, text, NORMAL, colour, "center", bold=True, width=cell.width
                )
            networks.append(NetworkPanel(canvas, cell, plans[view.number], limits))
        return networks

    def _when(self, view: View) -> str:
        steps = view.run.steps
        if view.step is not None:
            return f"step {min(view.step, steps[-1]):,}"
        return (
            f"ends at {steps[-1]:,}"
            if latest(steps, self._clock.last) and steps[-1] < max(r.steps[-1] for r in self._runs)
            else ""
        )

    def _add_header(self, rect: Rect, options: Options, counting: bool) -> None:
        canvas = self.canvas
        descriptions = set(map(describe, self._runs))
        subtitle = descriptions.pop() if len(descriptions) == 1 else f"{len(self._runs)} runs"
        room = max(0.45 * rect.width, rect.width - canvas.measure(subtitle, HEADING - 1) - 30)
        self._captions = [
            "",
            *(canvas.fit([f"▼ step {m.step:,}: {m.text}"], room, NORMAL) for m in self._milestones),
        ]
        widest = max(self._captions, key=len)
        self._caption = canvas.text(
            rect.right,
            rect.top + 53,
            "".join(self._captions),
            NORMAL,
            canvas.theme.text,
            "right",
            changing=True,
        )
        last = f"step {self._clock.last:,}"
        self._counter = canvas.text(
            rect.right, rect.top + 19, last, 26, canvas.theme.text, "right", mono=True, changing=True
        )
        self._counter.set_visible(counting)
        taken = (counting * (canvas.measure(last, 26, mono=True) + 24), canvas.measure(widest, NORMAL) + 20)
        draw_header(
            canvas,
            rect,
            default_title(self._runs) if options.title is None else options.title,
            subtitle,
            taken,
        )


def _panel_name(chart: Chart) -> str:
    """The word of --panels that a chart goes with."""
    return "accuracy" if "accuracy" in chart.name.lower() else "loss"
