"""One attention head: as a matrix between its tokens, or laid over an image."""

from math import ceil

import numpy as np
from matplotlib.text import Text

from netviz.analysis.inside.attention import Head, counted_tokens
from netviz.analysis.inside.record import InsideRecord
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import SMALL, Align, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.images import draw_picture
from netviz.drawing.scale import Pen, levels
from netviz.drawing.shades import Shades
from netviz.maths.images import resized
from netviz.wording.tokens import attended_texts

SMALLEST_PITCH, LARGEST_PITCH, WIDEST_TOKEN, LINES_FROM = 14.5, 56, 76, 560


def whole_side(head: Head) -> float:
    """About the room in which all its tokens can be written."""
    return SMALLEST_PITCH * len(counted_tokens(head)[1]) + WIDEST_TOKEN + 18


class HeadOnTokens:
    """A row for each query and a column for each key. A model's only head also shows its answers."""

    def __init__(
        self,
        canvas: Canvas,
        rect: Rect,
        head: Head,
        record: InsideRecord,
        example: int,
        shades: Shades,
        is_alone: bool,
    ) -> None:
        self._canvas, self._shades, info = canvas, shades, head.info
        queries, keys = counted_tokens(head)
        vocabulary = record.run.header.vocabulary
        asking = attended_texts(vocabulary, info.asking, example, queries)
        asked = attended_texts(vocabulary, info.asked, example, keys)
        beside = None
        if is_alone and rect.width > LINES_FROM and info.queries > 1:
            rect, beside = rect.columns([0.62, 0.38], 30)
        left, top = (min(WIDEST_TOKEN, max(map(canvas.measure, texts))) + 10 for texts in (asking, asked))
        likely_pitch = min(0.8 * LARGEST_PITCH, 0.7 * min(rect.width, rect.height) / len(keys))
        is_upright = top - 10 <= max(SMALLEST_PITCH, likely_pitch)
        top = 24 if is_upright else top
        rows = max(1, min(len(queries), int((rect.height - top) // SMALLEST_PITCH)))
        columns = max(1, min(len(keys), int((rect.width - left) // SMALLEST_PITCH)))
        if info.asking == info.asked and len(queries) == len(keys):
            rows = columns = min(rows, columns)
        is_padded = keys[-1] + 1 < head.weights.shape[2]
        length = len(keys) if is_padded or keys[0] else info.keys
        is_cut = columns < length or rows < min(len(queries), info.queries)
        self.cut = tr("first {shown} of {total:,} tokens", shown=columns, total=length) if is_cut else ""
        self.key = tr("each row shows which tokens it reads")
        self.weights = head.weights[:, queries[:rows]][:, :, keys[:columns]]

        pitch = min((rect.height - top) / rows, (rect.width - left) / columns, LARGEST_PITCH)
        width, height = left + columns * pitch, top + rows * pitch
        self.area = Rect.around(rect.x, rect.y, width / 2, height / 2)
        grid = self.area.inset(left=left, top=top)
        self._cells = canvas.add(Cells(grid, (rows, columns), canvas.theme.background), changing=True)
        self._size = size = float(np.clip(pitch / 2.2, SMALL, 20)) if is_upright else SMALL
        ys = grid.top + (np.arange(rows) + 0.5) * pitch
        self._write_keys(grid, pitch, asked[:columns], is_upright)

        self._answers = _answers(record, example, queries[:rows], info.queries) if is_alone else None
        self._labels = [self._write_queries(grid.left - 8, ys, asking, left, "right")]
        self._strokes: Strokes | None = None
        if beside:
            sources = np.linspace(ys[0], ys[-1], columns)
            start, end = beside.left + max(left, top) + 4, beside.right - left - 4
            for text, y in zip(asked, sources, strict=False):
                canvas.text(start - 10, y, text, size, canvas.theme.text, "right", width=WIDEST_TOKEN + 1)
            self._labels.append(self._write_queries(end + 10, ys, asking, left, "left"))
            canvas.text(start - 4, grid.top - 12, tr("in"), align="right")
            canvas.text(end + 4, grid.top - 12, tr("out"))
            self._add_lines(np.array([[(start, y0), (end, y1)] for y1 in ys for y0 in sources]))

    def paint(self, moment: int, limit: float) -> None:
        shares = self.weights[moment] / limit
        self._cells.colours = self._shades(shares)
        if self._strokes:
            self._strokes.levels = levels(shares.ravel(), 1)
        if self._answers:
            theme = self._canvas.theme
            for labels in self._labels:
                for label, (text, is_right) in zip(labels, self._answers[moment], strict=True):
                    label.set_text(text)
                    label.set_color(self._canvas.ink(theme.series[2 if is_right else 3]))

    def _write_keys(self, grid: Rect, pitch: float, texts: list[str], is_upright: bool) -> None:
        canvas = self._canvas
        for column, text in enumerate(texts):
            x, colour = grid.left + (column + 0.5) * pitch, canvas.theme.text
            if is_upright:
                canvas.text(x, grid.top - 13, text, self._size, colour, "center")
            else:
                label = canvas.text(x, grid.top, text, SMALL, colour, width=WIDEST_TOKEN + 1)
                label.set(position=(x + 0.36 * SMALL, grid.top - 6), rotation=90, rotation_mode="anchor")

    def _write_queries(self, x: float, ys: Array, texts: list[str], width: float, align: Align) -> list[Text]:
        canvas, changing = self._canvas, self._answers is not None
        if changing:
            self.key = tr("each row is an answer, and shows which tokens it reads")
            canvas.inks.update(canvas.theme.series[2:4])
        return [
            canvas.text(x, y, text, self._size, canvas.theme.text, align, width=width + 8, changing=changing)
            for text, y in zip(texts, ys, strict=False)
        ]

    def _add_lines(self, segments: Array) -> None:
        canvas, theme = self._canvas, self._canvas.theme
        pen = Pen.make(theme, 4.5, lines=4 * len(segments), points=canvas.points).in_one_colour(
            theme.accuracy
        )
        pen.opacities[:2] = 0  # no weight, no line
        self._strokes = canvas.add(Strokes(segments, pen, theme.background), changing=True)


def _answers(
    record: InsideRecord, example: int, queries: Array, length: int
) -> list[list[tuple[str, bool]]] | None:
    """At each moment each position's answer and whether it is right, if the answers have short names."""
    probe, row = record.probe, record.info.examples[example]
    names = probe.info.output_names
    if probe.info.kind != "labels" or probe.targets is None or probe.targets.shape[1] != length:
        return None
    if not names or max(map(len, names)) > 1:
        return None
    given = (record.outputs(moment, row)[queries].tolist() for moment in range(len(record.steps)))
    wanted = probe.targets[row, queries].tolist()
    return [
        [
            (names[n] if 0 <= n < len(names) else "?", n == target)
            for n, target in zip(own, wanted, strict=True)
        ]
        for own in given
    ]


class HeadOnImage:
    """A head laid over an image: what the class token reads, or else what all patches read on average."""

    cut = ""

    def __init__(
        self, canvas: Canvas, rect: Rect, head: Head, grid: tuple[int, ...], picture: Array, shades: Shades
    ) -> None:
        patches = grid[0] * grid[1]
        has_class_token = head.info.keys > patches and head.info.queries in (1, head.info.keys)
        self.key = tr("where the first token looks") if has_class_token else tr("where the patches look")
        self.weights = (head.weights[:, 0] if has_class_token else head.received)[:, -patches:]
        self._grid, self._shades = grid, shades
        size = [count * ceil(side / count) for count, side in zip(grid, picture.shape, strict=False)]
        self._grey = resized(picture[None], *size)[0, ..., :3].mean(axis=2, keepdims=True)
        self._picture, self.area = draw_picture(canvas, picture, rect, changing=True)

    def paint(self, moment: int, limit: float) -> None:
        colours = self._shades(self.weights[moment] / limit).reshape(1, *self._grid, 4)
        colours = resized(colours, *self._grey.shape[:2])
        colours[..., :3] = 0.7 * colours[..., :3] + 0.3 * self._grey
        self._picture.set_images(colours)
