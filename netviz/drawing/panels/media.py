"""The panels of what a loop has logged besides numbers: images, points and text."""

import unicodedata
from abc import abstractmethod
from textwrap import wrap

import numpy as np

from netviz.basics.arrays import largest, latest, spread
from netviz.basics.messages import tr
from netviz.drawing.canvas import SMALL, Canvas, one_line
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes, image_grid
from netviz.drawing.panels.heading import Key, heading, key_beneath
from netviz.drawing.plot import FOOT, GUTTER, Axis, Plot, dot_size
from netviz.drawing.scene import Panel, SceneSpec
from netviz.errors import NetvizError
from netviz.maths.images import value_range
from netviz.runfile.media import LoggedMedia

SURVEYED = 60
"""Moments from which the fixed scales are chosen."""


class MediaPanel(Panel):
    """The latest of what was logged under one name, with its step."""

    share, least, tall = 1.4, (200, 150), True

    def __init__(self, name: str, media: LoggedMedia, spec: SceneSpec) -> None:
        self.name, self.media, self._clock = name, media, spec.clock
        self.surveyed = spread(len(media.steps), SURVEYED).tolist()
        self._shown: int | None = None

    def build(self, canvas: Canvas, rect: Rect) -> None:
        self.canvas, widest = canvas, tr("at step {step:,}", step=self.media.steps[-1])
        [self._when], body = heading(canvas, rect, self.name, [(widest, canvas.theme.muted)])
        first = len(canvas.changing)
        self.draw(body)
        self._artists = canvas.changing[first:]

    @abstractmethod
    def draw(self, rect: Rect) -> None: ...

    @abstractmethod
    def paint(self, row: int) -> None: ...

    def show(self, t: float) -> None:
        row = latest(self.media.steps, self._clock.step(t))
        self.show_row(row)
        self._when.set_visible(row < 0 or self.media.steps[row] != self._clock.last)  # the counter says that

    def show_row(self, row: int) -> None:
        if row != self._shown:
            self._shown = row
            self._when.set_text(
                tr("at step {step:,}", step=self.media.steps[row]) if row >= 0 else tr("not yet")
            )
            for artist in self._artists:
                artist.set_visible(row >= 0)
            self.paint(max(0, row))


class ImagesPanel(MediaPanel):
    """A grid of logged images, with black and white at the same values throughout."""

    def draw(self, rect: Rect) -> None:
        assert self.media.notes
        notes, shape = self.media.notes.read(), self.media.rows.row_shape
        self._limits, total = value_range(notes[:, :2]), int(notes[:, 3].max())
        if total > shape[0]:
            note = tr("the first {n} of {total:,}", n=shape[0], total=total)
            self.canvas.text(rect.right, rect.bottom - 8, note, align="right")
            rect = rect.inset(bottom=22)
        self._pictures = image_grid(self.canvas, rect, shape[0], shape[1:3])
        self._centres = self._pictures.centres

    def paint(self, row: int) -> None:
        images = self.media.images(row)
        self._pictures.set_images(image_bytes(images, self._limits, self.canvas.theme))
        self._pictures.place(np.arange(len(images)), self._centres[: len(images)])


class PointsPanel(MediaPanel):
    """A scatter plot on fixed axes, coloured by label."""

    def draw(self, rect: Rect) -> None:
        canvas, inks = self.canvas, self.canvas.theme.classes
        clouds, labels, totals = zip(*map(self.media.points, self.surveyed), strict=True)
        names, counts = np.unique(np.concatenate(labels), return_counts=True)
        commonest = names[largest(counts, len(inks))].tolist()
        self._names = sorted(commonest, key=lambda name: (len(name) if name.isdecimal() else 0, name))
        key: Key = [(f"● {name}", ink) for name, ink in zip(self._names, inks, strict=False) if name]
        if max(totals) > max(map(len, clouds)):
            key.append((tr("{shown} of {total:,}", shown=max(map(len, clouds)), total=max(totals)), None))
        rect = key_beneath(canvas, rect, key) if key else rect
        # A blow-up would leave all the other moments a dot.
        sizes = [np.abs(cloud[np.isfinite(cloud)]).max(initial=0) for cloud in clouds]
        points = np.concatenate(
            [c for c, size in zip(clouds, sizes, strict=True) if size <= 100 * np.median(sizes)]
        )
        self._plot = Plot(
            rect.inset(GUTTER - 10, 0, 8, FOOT), Axis.around(points[:, 0]), Axis.around(points[:, 1])
        )
        self._plot.draw(canvas)
        size = dot_size(self._plot.rect, 6 if max(map(len, clouds)) < 600 else 3.5)
        colours = [*inks[: len(self._names)], canvas.theme.muted] if key else [canvas.theme.accuracy] * 2
        self._dots = [canvas.marks([], [], colour, size, changing=True) for colour in colours]

    def paint(self, row: int) -> None:
        points, labels, _ = self.media.points(row)
        groups = [*(labels == name for name in self._names), ~np.isin(labels, self._names)]
        for dots, own in zip(self._dots, groups, strict=True):
            dots.set_data(self._plot.x(points[own, 0]), self._plot.y(points[own, 1]))


class TextPanel(MediaPanel):
    """Words as they were typed, in the largest size at which the longest fits."""

    def draw(self, rect: Rect) -> None:
        canvas, texts = self.canvas, [self.media.text(row) for row in range(len(self.media.steps))]
        letters = "".join(set("".join(texts)))
        wide = any(unicodedata.east_asian_width(letter) in "WF" for letter in letters)
        for size in (30, 26, 22, 19, 16, SMALL):
            letter_width = size if wide else canvas.advance("0" * 10, size, mono=True) / 10
            self._columns = max(2, int(rect.width / letter_width))
            count = max(1, int(rect.height // (1.4 * size)))
            if all(len(self._wrapped(texts[row])) <= count for row in self.surveyed):
                break
        ys = [rect.top + 1.4 * size * (n + 0.5) for n in range(count)]
        self._lines = [
            canvas.text(rect.left, y, letters, size, canvas.theme.text, mono=True, changing=True) for y in ys
        ]

    def paint(self, row: int) -> None:
        lines, most = self._wrapped(self.media.text(row)), len(self._lines)
        if len(lines) > most:
            lines[most - 1] = lines[most - 1][: self._columns - 1] + "…"
        for label, line in zip(self._lines, lines + [""] * most, strict=False):
            label.set_text(line)

    def _wrapped(self, text: str) -> list[str]:
        lines = (one_line(line.expandtabs(4)) for line in text.splitlines())
        return [part for line in lines for part in wrap(line, self._columns) or [""]]


def media_panel(name: str, spec: SceneSpec) -> MediaPanel:
    [run] = spec.runs
    if name not in run.media:
        raise NetvizError(f"{run.path} has nothing logged as {name!r}. Log it in each run that you compare.")
    media = run.media[name]
    return {"images": ImagesPanel, "points": PointsPanel, "text": TextPanel}[media.kind](name, media, spec)  # type: ignore[abstract]
