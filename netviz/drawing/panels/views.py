"""Several runs, or several moments of one, side by side."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

from netviz.basics.messages import tr
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import leading
from netviz.drawing.layout import grid
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.spots.spot import Spot
from netviz.wording.curves import step_counter
from netviz.wording.runs import label_parts

CELL_HEADING, GAP = 28, 24


class SideBySide(Panel):
    """A panel that shows one run at one moment, once for each view."""

    names_runs = True

    def __init__(self, spec: SceneSpec, make: Callable[[SceneSpec], Panel]) -> None:
        self._spec = spec
        self._panels = [make(replace(spec, runs=[spec.runs[number]], moments=())) for number, _ in spec.views]
        width, height = (max(sides) for sides in zip(*(panel.least for panel in self._panels), strict=True))
        self.lags = any(panel.lags for panel in self._panels)
        self._height, across = height + CELL_HEADING, min(len(self._panels), 4)
        self.height = 400 if len(self._panels) == 3 else 0  # three leave a hole unless they stand in a row
        self.least = across * (width + GAP) - GAP, self._height * ceil(len(self._panels) / across)

    def build(self, canvas: Canvas, rect: Rect) -> None:
        count, cells = len(self._panels), view_cells(rect, self._spec)
        if cells[0].height < self._height and count <= 4:
            cells = [cell.inset(top=CELL_HEADING) for cell in rect.columns([1] * count, GAP)]
        name_views(canvas, cells, self._spec)
        self.pieces = with_names(cells)
        for panel, cell in zip(self._panels, cells, strict=True):
            panel.build(canvas, cell)

    def show(self, t: float) -> None:
        for (_, step), panel in zip(self._spec.views, self._panels, strict=True):
            panel.show(t if step is None else step)

    def steps_shown(self, step: int) -> list[int]:
        """The steps that the views picture, except where that is the very step that names the view."""
        return [
            shown
            for (_, held), panel in zip(self._spec.views, self._panels, strict=True)
            for shown in panel.steps_shown(step if held is None else held)
            if shown != held
        ]

    def spots(self) -> list[Spot]:
        return [spot for panel in self._panels for spot in panel.spots()]


def for_each_view(spec: SceneSpec, make: Callable[[SceneSpec], Panel]) -> Panel:
    return make(spec) if len(spec.views) == 1 else SideBySide(spec, make)


def view_cells(rect: Rect, spec: SceneSpec) -> list[Rect]:
    """A cell for each view, with room above it for its name."""
    cells = grid(rect, len(spec.views), in_a_row=bool(spec.moments))
    return [cell.inset(top=CELL_HEADING if len(cells) > 1 else 6) for cell in cells]


def with_names(cells: list[Rect]) -> list[Rect]:
    return [cell.inset(top=-CELL_HEADING) for cell in cells]


def name_views(canvas: Canvas, cells: list[Rect], spec: SceneSpec) -> None:
    runs, labels = spec.runs, label_parts(spec.runs)
    for (number, step), cell in zip(spec.views, cells, strict=True):
        parts, last = list(labels[number]), runs[number].steps[-1]
        if step is not None:
            parts.insert(0, step_counter(min(step, last)))
        elif last < max(run.steps[-1] for run in runs):
            parts.append(tr("ends at {step:,}", step=last))
        colour = canvas.theme.series[number] if len(runs) > 1 else canvas.theme.text
        text = canvas.fit(leading(parts), cell.width, NORMAL, bold=True)
        canvas.text(cell.x, cell.top - 16, text, NORMAL, colour, "center", bold=True)
