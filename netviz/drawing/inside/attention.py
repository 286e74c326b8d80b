"""The panel `attention`: the maps of the heads that have changed most, for one example."""

from math import ceil

import numpy as np

from netviz.analysis.inside.attention import Head, most_changed, patch_grid
from netviz.analysis.inside.record import InsideRecord
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.canvas import Canvas, short_name
from netviz.drawing.geometry import Rect
from netviz.drawing.images import draw_picture
from netviz.drawing.inside.heads import HeadOnImage, HeadOnTokens, whole_side
from netviz.drawing.inside.panel import LINE, MomentPanel, example_picture, film_limit
from netviz.drawing.panels.heading import draw_scale, heading_with_scale
from netviz.drawing.scene import SceneSpec
from netviz.drawing.shades import Shades
from netviz.runfile.layers import telling_front, without_shared_front
from netviz.wording.explanation import labelled_example
from netviz.wording.numbers import format_tick

HEAD_SIDE, IMAGE_SIDE, MOST_HEADS = 250, 170, 64
"""About the room that a head needs with its tokens, and on an image."""


class AttentionPanel(MomentPanel):
    """A matrix for each head, or for an image its attention laid over that. All share one scale."""

    least = (220, 200)

    def __init__(self, spec: SceneSpec) -> None:
        super().__init__(spec, InsideRecord(spec.runs[0]))
        most_changed(self.record, 0, spec.options.layers, 0)  # it raises if there is none
        self._example = self.record.example(spec.options.example)

    def build(self, canvas: Canvas, rect: Rect) -> None:
        record, options = self.record, self.options
        row = record.info.examples[self._example]
        scale, body = heading_with_scale(canvas, rect, labelled_example(record.probe, row))
        body = body.inset(top=-6)
        [first], _ = most_changed(record, self._example, options.layers, 1)
        on_image = self._grid(first) is not None
        side = IMAGE_SIDE if on_image else HEAD_SIDE
        room = max(1, int(body.width // side)) * max(1, int(body.height // side))
        if not on_image:  # two heads of a whole sentence say more than four that are cut short
            needed = whole_side(first)
            whole = int(body.width // needed) * int(body.height // needed)
            room = whole if 2 <= whole < room else room
        has_plain = on_image and room > 1  # the image itself takes a cell
        count = min(options.max_units or (room - 1 if has_plain else room), MOST_HEADS)
        self._heads, total = most_changed(record, self._example, options.layers, count)

        shades = Shades(canvas, signed=False, power=0.65)
        cells = _cells(body, len(self._heads) + (1 if has_plain else 0))
        picture = example_picture(canvas, record.probe, row) if record.probe.images is not None else None
        if has_plain and picture is not None:
            draw_picture(canvas, picture, cells.pop(0).inset(top=LINE + 2))
        self._drawn: list[HeadOnImage | HeadOnTokens] = []
        for head, cell in zip(self._heads, cells, strict=True):
            named = cell.inset(top=LINE + 2 if total > 1 else 0)
            if (grid := self._grid(head)) and picture is not None:
                self._drawn.append(HeadOnImage(canvas, named, head, grid, picture, shades))
            else:
                self._drawn.append(
                    HeadOnTokens(canvas, named, head, record, self._example, shades, total == 1)
                )
            if total > 1:
                area = self._drawn[-1].area
                name = _name(canvas, head, [info.name for info in record.info.attention], cell.width)
                canvas.text(cell.x, area.top - 11, name, colour=canvas.theme.text, align="center")
        self._limit = min(1, max(film_limit(drawn.weights, 0.98) for drawn in self._drawn))
        percent = f"{format_tick(100 * self._limit)}%"
        draw_scale(canvas, scale, shades.ramp, "0", f"≥{percent}" if self._limit < 1 else percent)
        canvas.note(self._drawn[0].key, "")
        if len(self._heads) < total:
            facts = {"shown": len(self._heads), "total": total}
            canvas.note(tr("{shown} of {total:,} heads, the most changed", **facts))
        canvas.note(next((drawn.cut for drawn in self._drawn if drawn.cut), ""))

    def paint(self, moment: int) -> None:
        for drawn in self._drawn:
            drawn.paint(moment, self._limit)

    def paths(self) -> list[tuple[Array, Array]]:
        weights = [head.weights.reshape(len(head.weights), -1) for head in self._heads]
        return [(self.record.steps, np.hstack(weights))]

    def _grid(self, head: Head) -> tuple[int, ...] | None:
        return patch_grid(self.record, head.info, head.weights.shape[2])


def _cells(rect: Rect, count: int) -> list[Rect]:
    """Cells for so many heads, as near to squares as they can be."""
    across = max(range(1, count + 1), key=lambda n: min(rect.width / n, rect.height / ceil(count / n)))
    return rect.cells(count, across, 16, 8)


def _name(canvas: Canvas, head: Head, names: list[str], width: float) -> str:
    """As much of its module's name as tells it from the others."""
    parts = head.info.name.split(".")
    numbered = max((n for n, part in enumerate(parts, 1) if part.isdecimal()), default=len(parts))
    *_, name = without_shared_front([*names, telling_front(head.info.name, names, numbered)])
    suffix = tr(", head {n}", n=head.number + 1) if head.count > 1 else ""
    return short_name(canvas, name, width - canvas.measure(suffix)) + suffix
