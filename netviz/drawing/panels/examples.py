"""The examples sorting themselves into easy, uncertain and never learnt, above the most suspect of them."""

import numpy as np

from netviz.analysis.examples import sorting
from netviz.basics.arrays import Array, latest
from netviz.basics.messages import tr
from netviz.drawing.artists.pictures import Pictures
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes
from netviz.drawing.panels.heading import heading
from netviz.drawing.scene import Panel, SceneSpec
from netviz.maths.images import value_range
from netviz.wording.numbers import number

CARD, LINE, MOST_LINES = 76, 21, 5
SUSPECTS_FROM = 330
"""A lower panel has room only for the dots."""


class ExamplesPanel(Panel):
    """A dot for each example, at its mean margin so far and in its class's band."""

    share, least, tall = 1.6, (300, 190), True

    def __init__(self, spec: SceneSpec) -> None:
        [run], self._clock = spec.runs, spec.clock
        self._found = sorting(run)

    def build(self, canvas: Canvas, rect: Rect) -> None:
        found, theme = self._found, canvas.theme
        inks = (theme.accuracy, theme.loss, theme.negative)
        title = tr("Held-out examples") if found.examples.held_out else tr("Training examples")
        self._counts, body = heading(
            canvas, rect, title, list(zip(_counted(found.counts.max(axis=0)), inks, strict=True))
        )
        if body.height > SUSPECTS_FROM:
            body = self._add_suspects(canvas, body)
        plot = self._add_bands(canvas, body.inset(bottom=42))
        seen = found.margins[found.groups >= 0]
        low, high = min(seen.min(initial=0), -0.1 * seen.max(initial=1)), max(seen.max(initial=0), 1e-6)
        self._xs = np.interp(found.margins, (low, high), (plot.left + 4, plot.right - 4))
        self._add_axis(canvas, plot, low, high)
        size = float(np.clip(0.25 * np.sqrt(plot.width * plot.height / len(found.labels)), 3, 7))
        self._dots = [canvas.marks([], [], ink, size, changing=True) for ink in inks]

    def show(self, t: float) -> None:
        found = self._found
        moment = latest(found.steps, self._clock.step(t))
        groups = found.groups[moment] if moment >= 0 else np.full(len(found.labels), -1)
        xs, later = self._xs[moment], moment + 1
        if 0 < later < len(found.steps):
            share = np.clip((t - found.steps[moment]) / (found.steps[later] - found.steps[moment]), 0, 1)
            # A dot that is about to change its group waits, or its colour would belie its place.
            xs = xs + share * (self._xs[later] - xs) * (found.groups[later] == groups)
        for group, dots in enumerate(self._dots):
            dots.set_data(xs[groups == group], self._ys[groups == group])
        counts = found.counts[moment] if moment >= 0 else np.zeros_like(found.counts[moment])
        for label, text in zip(self._counts, _counted(counts), strict=True):
            label.set_text(text)

    def _add_bands(self, canvas: Canvas, rect: Rect) -> Rect:
        """Give each class a band, if there is room for their names. Returns where the dots go."""
        classes, bands = np.unique(self._found.labels, return_inverse=True)
        if len(classes) * 17 > rect.height:
            classes, bands = classes[:0], np.zeros_like(bands)
        names = [self._found.examples.class_name(label) for label in classes.tolist()]
        width = min(rect.width / 4, max(map(canvas.measure, names), default=0))
        pitch = rect.height / max(1, len(names))
        for band, name in enumerate(names):
            canvas.text(
                rect.left + width, rect.top + (band + 0.5) * pitch, name, align="right", width=width + 1
            )
        self._ys = rect.top + (bands + np.random.default_rng(0).uniform(0.14, 0.86, len(bands))) * pitch
        return rect.inset(left=width + 10) if names else rect

    def _add_axis(self, canvas: Canvas, plot: Rect, low: float, high: float) -> None:
        zero, y = float(np.interp(0, (low, high), (plot.left + 4, plot.right - 4))), plot.bottom + 13
        canvas.line([zero, zero], [plot.top, plot.bottom + 3], canvas.theme.muted)
        canvas.line([plot.left, plot.right], [plot.bottom + 3] * 2)
        canvas.text(zero, y, "0", align="center")
        if zero - plot.left > 60:
            canvas.text(plot.left, y, number(low, 2))
        if plot.right - zero > 60:
            canvas.text(plot.right, y, number(high, 2), align="right")
        dots, total = len(self._found.labels), len(self._found.examples.rows)
        axis = tr("mean margin: the label's score less the best other")
        canvas.text(plot.x, y + 19, canvas.fit([axis, tr("mean margin")], plot.width), align="center")
        if dots < total:
            canvas.note(tr("{dots:,} of {total:,} drawn", dots=dots, total=total))

    def _add_suspects(self, canvas: Canvas, rect: Rect) -> Rect:
        """Draw the most suspect examples at the bottom. Returns the room above them."""
        examples = self._found.examples
        places = [n for n in examples.ranked()[:24].tolist() if examples.margins[n] < 0]
        if not places:
            return rect
        has_pictures = all(int(examples.rows[n]) in examples.pictures for n in places)
        height = CARD + 2 * LINE if has_pictures else LINE * min(len(places), MOST_LINES)
        area = rect.inset(top=rect.height - height)
        canvas.text(
            rect.left, area.top - 18, tr("Most suspect by the end"), NORMAL, canvas.theme.text, bold=True
        )
        if has_pictures:
            self._add_cards(canvas, area, places)
        else:
            self._add_lines(canvas, area, places)
        return rect.inset(bottom=height + 42)

    def _add_cards(self, canvas: Canvas, rect: Rect, places: list[int]) -> None:
        examples = self._found.examples
        pairs = [self._captions(n) for n in places]
        pitch = max(CARD, *(min(canvas.measure(text), 2 * CARD) for pair in pairs[:8] for text in pair)) + 10
        count = min(len(places), max(1, int((rect.width + 10) // pitch)))
        xs = rect.left + pitch * (np.arange(count) + 0.5) - 5
        images = np.stack([examples.pictures[int(examples.rows[n])] for n in places[:count]])
        scale = CARD / max(images.shape[1:3])
        pictures = canvas.add(Pictures((scale * images.shape[2], scale * images.shape[1])))
        pictures.set_images(image_bytes(images, value_range(images), canvas.theme))
        pictures.place(np.arange(count), np.column_stack([xs, np.full(count, rect.top + CARD / 2)]))
        canvas.free_areas.append(rect.inset(bottom=2 * LINE))
        inks = canvas.theme.text, canvas.theme.loss
        for x, pair in zip(xs, pairs, strict=False):
            for line, (text, ink) in enumerate(zip(pair, inks, strict=True)):
                y = rect.top + CARD + (line + 0.65) * LINE
                canvas.text(x, y, text, colour=ink, align="center", width=pitch - 6)

    def _add_lines(self, canvas: Canvas, rect: Rect, places: list[int]) -> None:
        examples, pairs = self._found.examples, [self._captions(n) for n in places[:MOST_LINES]]
        width = min(rect.width / 4, max(canvas.measure(text) for pair in pairs for text in pair)) + 14
        for line, (n, (label, answer)) in enumerate(zip(places, pairs, strict=False)):
            y, row = rect.top + (line + 0.5) * LINE, int(examples.rows[n])
            canvas.text(rect.left, y, label, colour=canvas.theme.text, width=width - 8)
            canvas.text(rect.left + width, y, answer, colour=canvas.theme.loss, width=width - 8)
            text = examples.texts.get(row) or tr("no. {n}", n=row)
            canvas.text(rect.left + 2 * width, y, text, width=rect.width - 2 * width)

    def _captions(self, place: int) -> tuple[str, str]:
        examples = self._found.examples
        label, answer = (examples.class_name(int(own[place])) for own in (examples.labels, examples.answers))
        return tr("label {name}", name=label), tr("answer {name}", name=answer)


def _counted(counts: Array) -> list[str]:
    easy, uncertain, never = counts.tolist()
    return [tr("easy {n:,}", n=easy), tr("uncertain {n:,}", n=uncertain), tr("never learnt {n:,}", n=never)]
