"""The panel of dots and lines: one or more networks on one colour scale, with their legend."""

from netviz.analysis.model.weights import WeightSurvey
from netviz.basics.messages import keyword
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.drawing import NetworkDrawing
from netviz.drawing.network.legend import BAR, add_notes, draw_legend
from netviz.drawing.network.limits import choose_limits
from netviz.drawing.network.plan import NetworkPlan
from netviz.drawing.panels.views import name_views, view_cells, with_names
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.spots.spot import Spot
from netviz.errors import NetvizError


class NetworkPanel(Panel):
    """The network of each view. Colours blend between snapshots."""

    share, least, names_runs = 2.4, (300, 230), True

    def __init__(self, spec: SceneSpec) -> None:
        self._spec = spec
        if spec.options.edges == "outputs":
            raise NetvizError(f"{keyword('edges', 'outputs')} is for the panels map and depth.")

    def build(self, canvas: Canvas, rect: Rect) -> None:
        spec, options = self._spec, self._spec.options
        cells = view_cells(rect.inset(bottom=BAR + 16), spec)
        room = cells[0].width, cells[0].height
        plans = [NetworkPlan(room, run, WeightSurvey(run), options) for run in spec.runs]
        limits = choose_limits([(plan.wiring, plan.survey) for plan in plans], options)
        add_notes(canvas, plans, limits, options)
        has_nan = any(plan.survey.has_nan for plan in plans)
        legend = draw_legend(canvas, rect.inset(top=rect.height - BAR), limits, has_nan, options)
        name_views(canvas, cells, spec)
        if len(cells) > 1:
            self.pieces = [*with_names(cells), *legend]
        pairs = zip(spec.views, cells, strict=True)
        self.networks = [NetworkDrawing(canvas, cell, plans[number], limits) for (number, _), cell in pairs]

    def show(self, t: float) -> None:
        for (_, step), network in zip(self._spec.views, self.networks, strict=True):
            network.show(t if step is None else step)

    def spots(self) -> list[Spot]:
        return [spot for network in self.networks for spot in network.spots()]
