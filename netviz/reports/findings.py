"""Each finding with the picture that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from glob import escape

from netviz.analysis.curves import Chart, Curve, charts
from netviz.analysis.findings.checks import KINDS
from netviz.analysis.findings.evidence import Evidence
from netviz.analysis.findings.units import unit_shares
from netviz.analysis.inside.record import has_looks
from netviz.analysis.milestones import Fault, Milestone
from netviz.analysis.timeline import Clock
from netviz.basics.messages import capitalised, tr
from netviz.drawing.canvas import Canvas, own_settings
from netviz.drawing.inside.histograms import MOST_ROWS, HistogramsPanel
from netviz.drawing.map.panel import MapPanel
from netviz.drawing.network.panel import NetworkPanel
from netviz.drawing.panels.chart import ChartPanel
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.small_print import draw_alone
from netviz.options import Options
from netviz.runfile.series import DEAD, SATURATED
from netviz.wording.findings import Finding, finding, finding_caption
from netviz.wording.verdict import Summary

MOST_CHARTS = 20


@dataclass(frozen=True)
class ShownFinding:
    """A finding as a page or a slide has it."""

    run: int
    title: str
    finding: Finding
    layers: list[str]
    """As the pictures call them."""
    png: bytes


def shown_findings(found: Sequence[Summary], options: Options) -> list[ShownFinding]:
    return [
        ShownFinding(
            number,
            capitalised(finding_caption(fault.run, fault.symptom)),
            finding(fault.run, fault.symptom),
            [fault.run.title_of(name) for name in fault.symptom.layers],
            _picture(fault, options),
        )
        for number, summary in enumerate(found)
        for fault in summary.faults
    ]


def _picture(fault: Fault, options: Options) -> bytes:
    with own_settings():
        canvas, clock = Canvas(options), Clock([fault.run])
        panel = _panel(fault, SceneSpec([fault.run], replace(options, layers=None, nodes="biases"), clock))
        draw_alone(canvas, panel, clock.last)
        return canvas.png()


def _panel(fault: Fault, spec: SceneSpec) -> Panel:
    picture, layers = KINDS[fault.symptom.kind].picture, fault.symptom.layers
    if picture == "network":
        return NetworkPanel(replace(spec, options=replace(spec.options, edges="weights", layers=layers[:1])))
    if picture in ("dead", "saturated") and has_looks(fault.run):
        # Where there is room, the healthy layers stand beside those at fault.
        chosen = tuple(map(escape, layers)) if fault.run.layer_count > MOST_ROWS else None
        return HistogramsPanel(replace(spec, options=replace(spec.options, layers=chosen)))
    chart: Chart | None = None
    if picture in ("dead", "saturated"):
        chart = _shares(fault, dead=picture == "dead")
    elif picture not in ("change", "gradients"):
        shown = {own.subject or own.name: own for own in reversed(charts(spec.runs, room=MOST_CHARTS))}
        chart = shown.get(picture) or shown.get("loss")
    if chart is None:
        options = replace(spec.options, edges="gradients" if picture == "gradients" else "change")
        return MapPanel(replace(spec, options=options))
    return ChartPanel(chart, replace(spec, milestones=[Milestone(fault.step, [fault], chart.name)]))


def _shares(fault: Fault, *, dead: bool) -> Chart:
    name = fault.symptom.layers[0]
    steps, shares = unit_shares(Evidence(fault.run), DEAD if dead else SATURATED)
    layer = fault.run.title_of(name)
    title = tr("Dead units of {layer}", layer=layer) if dead else tr("Saturated in {layer}", layer=layer)
    return Chart(title, (Curve(title, "", steps, shares[name], None),), shares=True)
