"""One or more networks on one colour scale, with their legend."""

from collections.abc import Sequence

from netviz.analysis.comparison import labels
from netviz.analysis.weights import WeightSurvey
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import clauses
from netviz.drawing.layout import grid
from netviz.drawing.network.drawing import NetworkDrawing
from netviz.drawing.network.legend import BAR, ROW, draw_legend, note_rows
from netviz.drawing.network.limits import choose_limits
from netviz.drawing.network.plan import NetworkPlan
from netviz.options import Options
from netviz.runfile.run import Run

CELL_HEADING = 28


class Views:
    """Each run following the film, or else each run held at each of several `moments`."""

    def __init__(
        self, canvas: Canvas, rect: Rect, runs: Sequence[Run], moments: Sequence[int], options: Options
    ) -> None:
        held: Sequence[int | None] = moments or [None]
        self._views = [(number, step) for number in range(len(runs)) for step in held]
        several = len(self._views) > 1

        def cells(note_count: int) -> list[Rect]:
            found = grid(
                rect.inset(bottom=BAR + 16 + ROW * note_count), len(self._views), in_a_row=bool(moments)
            )
            return [cell.inset(top=CELL_HEADING if several else 6) for cell in found]

        # The notes follow from the plans, so those are made for an estimate of the room.
        estimate = cells(1)[0]
        plans = [
            NetworkPlan((estimate.width, estimate.height), run, WeightSurvey(run), options) for run in runs
        ]
        limits = choose_limits([(plan.wiring, plan.survey) for plan in plans], options)
        notes = note_rows(canvas, rect.width, plans, limits, options)
        legend = rect.inset(top=rect.height - BAR - ROW * len(notes))
        draw_legend(canvas, legend, notes, limits, any(plan.survey.has_nan for plan in plans), options)

        names = labels(runs) if len(runs) > 1 else [""]
        self.networks = []
        for (number, step), cell in zip(self._views, cells(len(notes)), strict=True):
            if several:
                colour = canvas.theme.series[number] if len(runs) > 1 else canvas.theme.text
                when = _when(runs, number, step)
                parts = [when, names[number]] if moments else [names[number], when]
                text = clauses(canvas, ", ".join(filter(None, parts)), cell.width, NORMAL, bold=True)
                canvas.text(cell.x, cell.top - 16, text, NORMAL, colour, "center", bold=True)
            self.networks.append(NetworkDrawing(canvas, cell, plans[number], limits))

    def show(self, t: float) -> None:
        for (_, step), network in zip(self._views, self.networks, strict=True):
            network.show(t if step is None else step)


def _when(runs: Sequence[Run], number: int, step: int | None) -> str:
    last = runs[number].steps[-1]
    if step is not None:
        return f"step {min(step, last):,}"
    return f"ends at {last:,}" if last < max(run.steps[-1] for run in runs) else ""
