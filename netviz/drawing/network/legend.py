"""The key to the network's colours and shapes, and the notes on what is left out."""

from collections.abc import Sequence

import numpy as np

from netviz.basics.messages import tr, tr_count, translated
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import NORMAL, SMALL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import ColourLimits
from netviz.drawing.network.plan import NetworkPlan
from netviz.drawing.scale import PLAIN_LIMIT, weight_ramp
from netviz.maths.activations import sigmoid
from netviz.options import Options
from netviz.wording.numbers import format_tick

BAR = 46
"""The height of the colour bar with its numbers."""
NARROWEST_BAR = 135
"""With its numbers. Where the keys would leave it less, they go into the small print."""


def add_notes(canvas: Canvas, plans: Sequence[NetworkPlan], limits: ColourLimits, options: Options) -> None:
    """Add the network's small print. What is left out must be said, and a key may go for lack of room."""
    for plan in plans:
        for note in _omissions(plan):
            canvas.note(note)
    if limits.decades and limits.shared:
        least = format_tick(limits.shared / 10**limits.decades)
        canvas.note(tr("logarithmic scale, from {least}", least=least), tr("log scale"))
    for plan in plans:
        for key in _keys(plan, options):
            canvas.note(key, "")


def _omissions(plan: NetworkPlan) -> list[str]:
    layers, header = plan.layers, plan.run.header
    unused = tr_count("{count:,} unused layer left out", "{count:,} unused layers left out", layers.unused)
    why = header.untraced and translated(header.untraced)
    notes = {
        tr("{drawn} of {total} layers shown", **vars(layers)): layers.drawn < layers.total,
        tr("norm layers left out"): layers.without_norms,
        unused: layers.unused,
        tr("connections unknown: {why}", why=why): header.untraced,
        tr("large layers were recorded in part"): header.is_cut,
        tr("change = since step {step:,}", step=plan.run.steps[0]): plan.options.edges == "change",
    }
    return [note for note, applies in notes.items() if applies]


def _keys(plan: NetworkPlan, options: Options) -> list[str]:
    wiring, blocks = plan.wiring, list(plan.wiring.blocks.values())
    in_part, pooled = any(block.in_part for block in blocks), any(lines.pooled for lines in wiring.lines)
    is_cut = plan.run.header.is_cut
    has_rings = options.nodes == "biases" and any(block.matrix and block.biases is None for block in blocks)
    keys = {
        _tile_note(plan): plan.tiled,
        tr("units shown = most changed of those recorded"): in_part and is_cut,
        tr("units shown = most changed"): in_part and not (is_cut or pooled),
        tr("units and weights shown = most changed"): in_part and pooled and not is_cut,
        tr("of several weights, a line shows the most changed"): pooled and (is_cut or not in_part),
        tr("ring = no bias"): has_rings,
        tr("⊕ = added"): any(edge.kind == "skip" for edge in wiring.arrows),
    }
    return [key for key, applies in keys.items() if applies]


def _tile_note(plan: NetworkPlan) -> str:
    if plan.tiled == "sums" and plan.run.probe:
        a, b = (operand.name for operand in plan.run.probe.info.operands)
        return tr("tile = a neuron on all pairs, with {a} upward and {b} to the right", a=a, b=b)
    if plan.tiled == "examples":
        return tr("pictures = the examples that excite a unit most")
    return tr("tile = activation (amber low, blue high)")


def draw_legend(
    canvas: Canvas, rect: Rect, limits: ColourLimits, has_nan: bool, options: Options
) -> list[Rect]:
    """Draw the keys and the colour bar, and return where each of the two is."""
    keys = {
        "weights": [tr("line = weight (thicker = larger)"), tr("dot = bias, square = input")],
        "change": [
            tr("line = change of weight (thicker = larger)"),
            tr("dot = change of bias, square = input"),
        ],
        "gradients": [
            tr("line = weight's gradient (thicker = larger)"),
            tr("dot = bias's gradient, square = input"),
        ],
    }[options.edges]
    if options.nodes == "activations":
        keys[1] = tr("frame = bias")
    size = NORMAL if canvas.measure(keys[0], NORMAL) < 0.45 * rect.width else SMALL
    width = max(canvas.measure(key, size) for key in keys) + 20
    if rect.width - width < NARROWEST_BAR:
        width = 0
        for key in keys:
            canvas.note(key, "")
    else:
        for row, key in enumerate(keys):
            canvas.text(rect.left, rect.top + 10 + 23 * row, key, size)

    bar = Rect(rect.left + width + 30, rect.top + 4, rect.right - 30, rect.top + 17)
    bar = bar.inset(left=max(0, bar.width - 420))
    if has_nan:
        bar = bar.inset(right=50)
        canvas.box(
            Rect(rect.right - 30, bar.top, rect.right - 4, bar.bottom), canvas.ink(canvas.theme.broken)
        )
        canvas.text(rect.right - 17, rect.top + 33, "NaN", align="center")
    colour_bar(canvas, bar, limits.shared, limits.decades)
    parts = rect.inset(right=rect.width - width), rect.inset(left=bar.left - 30 - rect.left)
    return [part for part in parts if part.width > 0]


def colour_bar(canvas: Canvas, rect: Rect, limit: float | None, decades: int = 0) -> None:
    """The colour scale with its numbers beneath. Without a `limit`, each layer is labelled with its own."""
    theme, steps = canvas.theme, 181
    cells = Cells(rect, (1, steps), theme.background)
    places = np.linspace(-1, 1, steps)
    if decades:
        places = places * np.abs(places)
    cells.colours = theme.signed(sigmoid(places * PLAIN_LIMIT)[None])
    canvas.add(cells)
    canvas.ramps["weights"] = weight_ramp(theme)
    if limit is None:
        marks = {-1.0: "−", 0.0: tr("0 (range under each layer)") if rect.width > 240 else "0", 1.0: "+"}
    else:
        marks = {-1.0: f"≤ {format_tick(-limit)}", 0.0: "0", 1.0: f"≥ {format_tick(limit)}"}
        half = limit / 10 ** (decades // 2) if decades else limit / 2
        if rect.width > (5 if decades else 6) * canvas.measure(f"≤ {format_tick(-half)}"):
            marks |= {-0.5: format_tick(-half), 0.5: format_tick(half)}
    for share, text in marks.items():
        canvas.text(rect.x + share * rect.width / 2, rect.bottom + 16, text, align="center")
