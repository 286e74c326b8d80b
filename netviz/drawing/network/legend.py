"""The key to the network's colours and shapes, and the notes on what is left out."""

from collections.abc import Sequence

import numpy as np

from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import NORMAL, SMALL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.limits import ColourLimits
from netviz.drawing.network.plan import NetworkPlan
from netviz.drawing.scale import PLAIN_LIMIT, weight_ramp
from netviz.maths.activations import sigmoid
from netviz.options import Options
from netviz.wording.numbers import format_tick
from netviz.words import tr, tr_count, translated

BAR, ROW = 46, 20
"""The heights of the colour bar with its numbers, and of a row of notes."""


def note_rows(
    canvas: Canvas, width: float, plans: Sequence[NetworkPlan], limits: ColourLimits, options: Options
) -> list[str]:
    """The notes that these networks need, wrapped to `width`."""
    notes = dict.fromkeys(note for plan in plans for note in _notes(plan, options))
    if limits.decades and limits.shared:
        notes[
            tr("logarithmic scale, from {least}", least=format_tick(limits.shared / 10**limits.decades))
        ] = None
    rows: list[str] = []
    for note in notes:
        if rows and canvas.measure(joined := f"{rows[-1]}  ·  {note}") <= width:
            rows[-1] = joined
        else:
            rows.append(note)
    return rows


def _notes(plan: NetworkPlan, options: Options) -> list[str]:
    wiring, layers, header, first = plan.wiring, plan.layers, plan.run.header, plan.run.steps[0]
    blocks = list(wiring.blocks.values())
    in_part, pooled = any(block.in_part for block in blocks), any(lines.pooled for lines in wiring.lines)
    notes = {
        tr("{drawn} of {total} layers shown", **vars(layers)): layers.drawn < layers.total,
        tr("norm layers left out"): layers.without_norms,
        tr_count(
            "{count:,} unused layer left out", "{count:,} unused layers left out", layers.unused
        ): layers.unused,
        tr(
            "connections unknown: {why}", why=header.untraced and translated(header.untraced)
        ): header.untraced,
        tr("large layers were recorded in part"): any(info.kept for info in header.parameters),
        tr("units shown = most changed"): in_part and not pooled,
        tr("units and weights shown = most changed"): in_part and pooled,
        tr("change = since step {step:,}", step=first): options.edges == "change",
        tr("of several weights, a line shows the most changed"): pooled and not in_part,
        tr("ring = no bias"): options.nodes == "biases"
        and any(b.matrix and b.biases is None for b in blocks),
        _tile_note(plan): plan.tiled,
        tr("⊕ = added"): any(edge.kind == "skip" for edge in wiring.arrows),
    }
    return [note for note, applies in notes.items() if applies]


def _tile_note(plan: NetworkPlan) -> str:
    if plan.tiled == "sums" and plan.run.probe:
        a, b = (operand.name for operand in plan.run.probe.info.operands)
        return tr("tile = a neuron on all pairs, with {a} upward and {b} to the right", a=a, b=b)
    if plan.tiled == "examples":
        return tr("pictures = the examples that excite a unit most")
    return tr("tile = activation (amber low, blue high)")


def draw_legend(
    canvas: Canvas, rect: Rect, notes: list[str], limits: ColourLimits, has_nan: bool, options: Options
) -> None:
    for row, note in enumerate(notes):
        canvas.text(rect.left, rect.top + (row + 0.25) * ROW, note, width=rect.width)
    rect = rect.inset(top=rect.height - BAR)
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
    for row, key in enumerate(keys):
        canvas.text(rect.left, rect.top + 10 + 23 * row, key, size)

    bar = Rect(
        rect.left + max(canvas.measure(key, size) for key in keys) + 50,
        rect.top + 4,
        rect.right - 30,
        rect.top + 17,
    )
    bar = bar.inset(left=max(0, bar.width - 420))
    if has_nan:
        bar = bar.inset(right=50)
        canvas.box(
            Rect(rect.right - 30, bar.top, rect.right - 4, bar.bottom), canvas.ink(canvas.theme.broken)
        )
        canvas.text(rect.right - 17, rect.top + 33, "NaN", align="center")
    colour_bar(canvas, bar, limits.shared, limits.decades)


def colour_bar(canvas: Canvas, rect: Rect, limit: float | None, decades: int = 0) -> None:
    """The colour scale with its numbers beneath. Without a `limit`, each layer is labelled with its own."""
    theme, steps = canvas.theme, 181
    cells = Cells(rect, (1, steps), theme.background)
    places = np.linspace(-1, 1, steps)
    cells.colours = theme.signed(
        sigmoid((places * np.abs(places) if decades else places) * PLAIN_LIMIT)[None]
    )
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
