"""The probe's examples, wherever a panel draws them."""

from collections.abc import Sequence

import numpy as np

from netviz.analysis.projection import Projection
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.geometry import Rect
from netviz.drawing.spots.spot import Outline, Spot, SpotHistory, Track
from netviz.maths.encoding import unscaled
from netviz.maths.margins import margins_and_rivals
from netviz.maths.scoring import parts_right
from netviz.runfile.run import ProbeRecord, Run
from netviz.wording.mistakes import answer_words, probe_row_name
from netviz.wording.verdict import split_name

DOT_REACH = 4


def example_spots(run: Run, rows: Array, rects: Sequence[Rect], shape: Outline = "box") -> list[Spot]:
    """A spot for each of these rows of the probe, in its rectangle."""
    return [Spot(shape, rect, history) for rect, history in zip(rects, _histories(run, rows), strict=False)]


def grid_spots(run: Run, grid: Cells, cells: tuple[Array, Array]) -> list[Spot]:
    """A spot for each example in a grid. `cells` are their rows and their columns."""
    spans = zip(grid.rows[cells[0]].tolist(), grid.columns[cells[1]].tolist(), strict=True)
    rects = [Rect(left, top, right, bottom) for (top, bottom), (left, right) in spans]
    return example_spots(run, np.arange(len(rects)), rects)


def point_spots(run: Run, rows: Array, xs: Array, ys: Array, size: float) -> list[Spot]:
    """A spot for each example that is drawn as a dot, `size` wide. `rows` is true of those."""
    rects = [Rect.around(x, y, size / 2, size / 2) for x, y in zip(xs[rows], ys[rows], strict=True)]
    return example_spots(run, np.flatnonzero(rows), rects, "dot")


def column_spots(run: Run, rows: Array, centres: Array, size: tuple[float, float], top: float) -> list[Spot]:
    """A spot for each column of pictures. It reaches `top` above the bottom one, whose centre is given."""
    rects = [Rect.around(x, y, size[0] / 2, size[1] / 2).inset(top=-top) for x, y in centres.tolist()]
    return example_spots(run, rows, rects)


def moving_spots(run: Run, found: Projection, places: Array, sizes: Array) -> list[Spot]:
    """A spot for each point that moves.

    `places` is (moments, points, 2), and `sizes` (points, 2) is that of each one's thumbnail, or 0.
    """
    reaches = np.maximum(sizes / 2, DOT_REACH).tolist()
    return [
        Spot("dot", Rect.around(0, 0, *reaches[n]), history, Track(found.steps, places[:, n]))
        for n, history in enumerate(_histories(run, found.rows))
    ]


def _histories(run: Run, rows: Array) -> list[SpotHistory]:
    """The history of each row's answer. There are none without targets."""
    probe = run.probe
    if probe is None or probe.targets is None or not len(rows):
        return []
    outputs = np.concatenate([block[:, rows] for block in probe.outputs.blocks()])
    with np.errstate(all="ignore"):  # a diverged run has infinite outputs
        quantity, values = _measure(probe, outputs, probe.targets[rows])
    texts = answer_words(probe.info, outputs, probe.targets[rows])
    return [
        SpotHistory(
            run,
            probe_row_name(probe, row),
            quantity,
            probe.steps,
            values[:, n],
            split_name(bool(probe.held_out[row])),
            texts[n],
            row,
        )
        for n, row in enumerate(rows.tolist())
    ]


def _measure(probe: ProbeRecord, outputs: Array, targets: Array) -> tuple[str, Array]:
    """One number that says how each example is doing, as (evaluations, rows)."""
    info = probe.info
    if info.kind == "classes":
        return tr("margin"), np.array([margins_and_rivals(own.astype(float), targets)[0] for own in outputs])
    if info.kind == "values":
        errors = unscaled(outputs, info.target_scaling) - unscaled(targets, info.target_scaling)
        return tr("RMS error"), np.sqrt(np.mean(errors**2, axis=2))
    if info.kind == "bits" and outputs.shape[2] == 1:
        return tr("output"), outputs[..., 0]
    wrong = (~parts_right(info.kind, outputs, targets, info.threshold)).sum(axis=2)
    return tr("wrong bits") if info.kind == "bits" else tr("wrong labels"), wrong
