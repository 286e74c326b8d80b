"""The pages of a convolution: a kernel slides, its map is pooled, and the model answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from netviz.analysis.inside.lessons import ConvolutionLesson, Lesson
from netviz.analysis.timeline import Clock
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import HEADING, NORMAL, SMALL, Canvas
from netviz.drawing.explain.page import Page
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes
from netviz.drawing.inside.journey import JourneyPanel
from netviz.drawing.scene import SceneSpec
from netviz.drawing.shades import Shades, weight_tint
from netviz.drawing.small_print import SmallPrint
from netviz.drawing.theme import mix, rgba
from netviz.maths.convolution import windows
from netviz.maths.images import value_range
from netviz.options import Options
from netviz.wording.numbers import factor, number, tidy

CAPTION, SLOW_STEPS, NARROWEST_NUMBER = 24, 5, 36
TIMES = (0, 0.2, 0.65, 0.8)
"""The window hurries to near its best place, steps up to that, hurries to the end, and goes back there."""


@dataclass(frozen=True)
class Motion:
    """What moves on a page."""

    show: Callable[[float], None]


def _place_at(progress: float, best: int, count: int) -> tuple[int, int]:
    """Where the window is, and how many places it has filled."""
    if progress >= TIMES[-1]:
        return best, count
    place = int(np.interp(progress, TIMES, [0, max(0, best - SLOW_STEPS), best + 1, count]))
    return min(place, count - 1), min(place + 1, count)


class MapView:
    """A map under its caption, with a frame around some of its cells."""

    def __init__(self, canvas: Canvas, rect: Rect, colours: Array, caption: str) -> None:
        self._colours, self._blank = colours, rgba(canvas.theme.background)
        self.area = area = rect.inset(top=CAPTION).fit(colours.shape[1] / colours.shape[0])
        canvas.text(area.x, area.top - 13, caption, align="center", width=rect.width + 20)
        canvas.box(area.inset(-1, -1, -1, -1), outline=canvas.theme.faint)
        self._cells = canvas.add(Cells(area, colours.shape[:2], canvas.theme.background), changing=True)
        self._frame = canvas.line([], [], canvas.ink(canvas.theme.series[3]), 2.6, changing=True)
        canvas.free_areas.append(area)

    def show(self, row: int, column: int, size: tuple[int, ...] = (1, 1), filled: int | None = None) -> None:
        rows, columns, _ = self._colours.shape
        is_filled = np.arange(rows * columns).reshape(rows, columns, 1) < (filled or rows * columns)
        self._cells.colours = np.where(is_filled, self._colours, self._blank)
        xs = self.area.left + (column + size[1] * np.array([0, 1, 1, 0, 0])) * self.area.width / columns
        ys = self.area.top + (row + size[0] * np.array([0, 0, 1, 1, 0])) * self.area.height / rows
        self._frame.set_data(xs, ys)


class NumberGrid:
    """A small matrix on tinted cells. Where the cells are too small for numbers, the tints stand alone."""

    def __init__(
        self, canvas: Canvas, rect: Rect, shape: tuple[int, ...], caption: str, tint: Callable[[Array], Array]
    ) -> None:
        body = rect.inset(top=CAPTION)
        width, height = min(body.width / shape[1], 76), min(body.height / shape[0], 44)
        upper = body.inset(bottom=body.height - height * shape[0])
        self.area = area = upper.fit(width * shape[1] / height / shape[0])
        canvas.text(area.x, area.top - 13, caption, align="center", width=rect.width + 20)
        self._cells = canvas.add(Cells(area, shape, canvas.theme.background, gap=2), changing=True)
        self._tint, self._background, self._is_tight = tint, canvas.theme.background, width < 50
        size = NORMAL if width > 60 and height > 26 else SMALL
        places = [cell for row in area.rows([1] * shape[0]) for cell in row.columns([1] * shape[1])]
        self._labels = [
            canvas.text(cell.x, cell.y, "", size, canvas.theme.text, "center", changing=True)
            for cell in (places if width >= NARROWEST_NUMBER and height >= 16 else ())
        ]
        canvas.free_areas.append(area)

    def show(self, values: Array) -> None:
        self._cells.colours = mix(self._background, self._tint(values), 0.5 if self._labels else 1)
        for label, value in zip(self._labels, values.ravel().tolist(), strict=False):
            if 0.005 <= abs(value) < 9.995:
                text = tidy(f"{value:.2f}")
            else:
                text = number(value, 2) if abs(value) > 1 else "0"
            label.set_text(text.replace("0.", ".", 1) if self._is_tight and abs(value) < 0.995 else text)


def _between(canvas: Canvas, left: Rect, right: Rect, sign: str) -> None:
    canvas.text((left.right + right.left) / 2, left.y, sign, 24, canvas.theme.text, "center")


def _rows(page: Page, lower: float) -> tuple[Rect, Rect, Rect]:
    """Room for the maps, for the numbers, and for one line beneath them."""
    body = page.rect.inset(top=page.y - page.rect.top + 4)
    maps, numbers = body.inset(bottom=30).rows([1 - lower, lower], 8)
    return maps, numbers, body.inset(top=body.height - 26)


def _grid_rooms(canvas: Canvas, rect: Rect, columns: int) -> list[Rect]:
    """The room for pixels, kernel and products. A compact page gives up the products before the numbers."""
    three, two = (rect.columns([1] * count, 20 if canvas.compact else 30) for count in (3, 2))
    needed = columns * NARROWEST_NUMBER
    return two if canvas.compact and three[0].width < needed <= two[0].width else three


def kernel(story: ConvolutionLesson, page: Page) -> Motion:
    canvas, sliding, size = page.canvas, story.sliding, story.kernel.shape[1:]
    page.begin(tr("{layer}: a kernel slides over the image", layer=story.layer.title))
    page.aside(
        tr(
            "At each place it multiplies the pixels by its weights and adds them up. The weights are the "
            "same everywhere."
        )
    )
    page.reveal()
    maps, numbers, last_line = _rows(page, 0.5)
    patches, limits = windows(story.image, size, sliding.stride, sliding.padding), value_range(story.image)
    padded = np.moveaxis(np.pad(story.image, [(0, 0), *[(sliding.padding,) * 2] * 2]), 0, -1)
    shown = padded if padded.shape[-1] == 3 else padded[..., :1]
    left, right = maps.inset(maps.width / 6, 0, maps.width / 6).columns([1, 1], 40)
    image = MapView(canvas, left, image_bytes(shown, limits, canvas.theme), tr("image"))
    caption = tr("z of channel {n}: blue above 0, amber below", n=story.channel + 1)
    caption = canvas.fit([caption, tr("z of channel {n}", n=story.channel + 1)], right.width)
    result = MapView(
        canvas, right, Shades(canvas, signed=True)(story.z / (np.abs(story.z).max() or 1)), caption
    )
    _between(canvas, image.area, result.area, "→")

    products = patches * story.kernel
    is_colour = len(story.image) > 1
    tints = (
        lambda values: image_bytes(values[..., None], limits, canvas.theme),
        weight_tint(canvas, np.abs(story.kernel).max()),
        weight_tint(canvas, np.abs(products).max()),
    )
    captions = (tr("pixels of the first colour") if is_colour else tr("pixels"), tr("kernel"), tr("products"))
    grids = [
        NumberGrid(canvas, cell, size, caption, tint)
        for cell, caption, tint in zip(_grid_rooms(canvas, numbers, size[1]), captions, tints, strict=False)
    ]
    for (before, after), sign in zip(pairwise(grids), "×=", strict=False):
        _between(canvas, before.area, after.area, sign)
    total = canvas.text(last_line.x, last_line.y, "", HEADING, canvas.theme.text, "center", changing=True)

    def show(progress: float) -> None:
        place, filled = _place_at(progress, int(story.z.argmax()), story.z.size)
        row, column = divmod(place, story.z.shape[1])
        image.show(row * sliding.stride, column * sliding.stride, size)
        result.show(row, column, filled=filled)
        matrices = patches[row, column], story.kernel, products[row, column]
        for grid, values in zip(grids, matrices, strict=False):
            grid.show(values[0])
        sums = products[row, column].sum(axis=(1, 2))
        terms = [tr("products {sum}", sum=factor(sums[0]))]
        if is_colour:
            terms.append(tr("other colours {sum}", sum=factor(sums[1:].sum())))
        if story.bias:
            terms.append(tr("bias {bias}", bias=factor(story.bias)))
        total.set_text(f"z = {' + '.join(terms)} = {number(story.z[row, column])}")

    return Motion(show)


def pooling(story: ConvolutionLesson, page: Page) -> Motion:
    canvas, side, (a, pooled) = page.canvas, story.sliding.window, (story.a, story.pooled)
    assert a is not None and pooled is not None
    is_max = story.sliding.pooling == "max"
    page.begin(
        tr("Pooling keeps the largest of each square")
        if is_max
        else tr("Pooling takes the mean of each square")
    )
    page.aside(tr("The map shrinks, and a stroke that has moved by a pixel gives nearly the same result."))
    page.reveal()
    maps, numbers, _ = _rows(page, 0.3)
    shades, limit = Shades(canvas, signed=True), np.abs(a).max() or 1
    rooms = maps.columns([1] * 3, 36)
    sized = tr("after the activation, {rows} × {columns}", rows=a.shape[0], columns=a.shape[1])
    shrunk = tr("pooled, {rows} × {columns}", rows=pooled.shape[0], columns=pooled.shape[1])
    pictures = {
        "z": shades(story.z / (np.abs(story.z).max() or 1)),
        canvas.fit([sized, tr("after the activation")], rooms[1].width + 20): shades(a / limit),
        shrunk: shades(pooled / limit),
    }
    before, source, result = (
        MapView(canvas, cell, colours, caption)
        for cell, (caption, colours) in zip(rooms, pictures.items(), strict=True)
    )
    _between(canvas, before.area, source.area, "→")
    _between(canvas, source.area, result.area, "→")
    _, middle, right = numbers.columns([1] * 3, 36)

    def tint(values: Array) -> Array:
        return shades(values / limit)

    square = NumberGrid(canvas, middle, (side, side), tr("the square"), tint)
    kept = NumberGrid(canvas, right, (1, 1), tr("its largest") if is_max else tr("its mean"), tint)
    squares = windows(a[None], (side, side), side)[:, :, 0]

    def show(progress: float) -> None:
        place, filled = _place_at(progress, int(squares.std(axis=(2, 3)).argmax()), pooled.size)
        row, column = divmod(place, pooled.shape[1])
        for view in (before, source):
            view.show(row * side, column * side, (side, side))
        result.show(row, column, filled=filled)
        square.show(squares[row, column])
        kept.show(pooled[row : row + 1, column : column + 1])

    return Motion(show)


def answer(story: Lesson, options: Options, page: Page) -> None:
    probe, run = story.record.probe, story.run
    page.begin(tr("The answer"))
    page.script.append(
        tr("Every channel works in the same way. The last layer weighs the maps into a score for each class.")
    )
    page.reveal()
    index = story.row if probe.rows is None else int(probe.rows[story.row])
    panel = JourneyPanel(SceneSpec([run], replace(options, example=index), Clock([run])), is_headed=False)
    panel.build(page.canvas, page.rect.inset(top=page.y - page.rect.top, bottom=20))
    SmallPrint(page.canvas, one_line=True).draw()
    panel.paint(story.moment)
