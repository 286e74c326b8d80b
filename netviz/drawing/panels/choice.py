"""Which panels a picture has: those that were asked for, or else those that suit its runs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from netviz.analysis.curves import charts
from netviz.drawing.answers.choice import answers_panel
from netviz.drawing.network.panel import NetworkPanel
from netviz.drawing.panels.chart import ChartPanel
from netviz.drawing.panels.custom import CustomPanel
from netviz.drawing.panels.views import for_each_view
from netviz.drawing.scene import Panel, SceneSpec
from netviz.errors import NetvizError
from netviz.options import PANELS, PanelChoice

SIDE_PANELS = 3
MOST_VIEWS_WITH_CHARTS, MOST_RUNS_WITH_ANSWERS = 4, 2

MAKERS: dict[str, Callable[[SceneSpec], Panel]] = {
    "network": NetworkPanel,
    "answers": partial(for_each_view, make=answers_panel),
}


def make_panel(choice: PanelChoice, spec: SceneSpec) -> Panel:
    if not isinstance(choice, str):
        return for_each_view(spec, partial(CustomPanel, choice))
    if choice in MAKERS:
        return MAKERS[choice](spec)
    try:
        return ChartPanel(charts(spec.runs, [choice])[0], spec)
    except NetvizError as error:
        raise (
            error if choice in PANELS else NetvizError(f"{error} Other panels: {', '.join(PANELS)}.")
        ) from None


def panel_lists(spec: SceneSpec) -> Iterator[list[Panel]]:
    """The panels to show, with the main one first. If there is no room for those, the next best."""
    options = spec.options
    main_choice = options.main or "network"
    main = make_panel(main_choice, spec)
    named = [ChartPanel(chart, spec) for chart in charts(spec.runs, options.metrics or ())]
    if options.panels is not None:
        # Named metrics stand for the loss and the accuracy.
        taken = (main_choice, "loss", "accuracy") if named else (main_choice,)
        yield _once([main, *named, *(make_panel(c, spec) for c in options.panels if c not in taken)])
        return
    answers = []
    crowded = spec.moments or len(spec.runs) > MOST_RUNS_WITH_ANSWERS or len(named) >= SIDE_PANELS
    if main_choice != "answers" and not crowded:
        with suppress(NetvizError):
            answers = [make_panel("answers", spec)]
    for extras in (answers, []):
        for room in range(SIDE_PANELS, -1, -1):
            own = (
                charts(spec.runs, room=room - len(extras))
                if len(spec.views) <= MOST_VIEWS_WITH_CHARTS
                else []
            )
            yield _once([main, *(named or (ChartPanel(chart, spec) for chart in own)), *extras])


def _once(panels: list[Panel]) -> list[Panel]:
    """Two names, such as loss and val_loss, may stand for one chart."""
    unique: dict[object, Panel] = {}
    for panel in panels:
        unique.setdefault(panel.chart.name if isinstance(panel, ChartPanel) else panel, panel)
    return list(unique.values())
