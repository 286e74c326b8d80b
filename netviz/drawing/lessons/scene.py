"""A lesson's pages as one scene. Page k, counted from 0, plays between the times k and k + 1."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil

import numpy as np
from matplotlib.artist import Artist

from netviz.analysis.inside.lessons import AttentionLesson, ConvolutionLesson, Lesson
from netviz.basics.arrays import Array
from netviz.drawing.artists.sprite import Sprite
from netviz.drawing.canvas import Canvas
from netviz.drawing.explain.page import Page
from netviz.drawing.header import draw_header, header_lines
from netviz.drawing.lessons import attention, convolution
from netviz.drawing.scene import Animated
from netviz.options import Options
from netviz.wording.explanation import story_title, subject

type Writer = Callable[[Page], Animated | None]
"""It writes a page, and returns what moves on it as its time goes from 0 to 1."""


def writers(story: Lesson, options: Options) -> dict[str, Writer]:
    """The writer of each page by the name of its act, in order."""
    if isinstance(story, AttentionLesson):
        pages = {"scores": attention.scores, "softmax": attention.softmax, "mix": attention.mixing}
        return {act: partial(write, story) for act, write in pages.items()}
    found: dict[str, Writer] = {}
    if isinstance(story, ConvolutionLesson):
        found["kernel"] = partial(convolution.kernel, story)
        if story.pooled is not None:
            found["pooling"] = partial(convolution.pooling, story)
    return found | {"answer": partial(convolution.answer, story, options)}


class LessonScene:
    """Pages that each take the whole picture."""

    stops: Sequence[int] = ()

    def __init__(
        self,
        story: Lesson,
        options: Options,
        pages: Sequence[int],
        *,
        on_slides: bool = False,
    ) -> None:
        self.canvas = canvas = Canvas(options)
        whole, all_writers = canvas.page, list(writers(story, options).values())
        draw_header(canvas, whole, story_title(story.run, options.title), [subject(story)])
        self.written: list[Page] = []
        self._moving: list[tuple[Animated | None, list[Artist]]] = []
        for number in pages:
            page = Page(canvas, whole.inset(top=header_lines(canvas).height + 4), is_headed=not on_slides)
            first = len(canvas.figure.artists)
            moving = all_writers[number](page)
            self.written.append(page)
            own, changing = canvas.figure.artists[first:], set(canvas.changing)
            # What is fixed on a page must still go when the page does.
            fixed = [artist for artist in own if artist not in changing]
            canvas.changing.insert(0, sprite := Sprite(fixed, canvas.rect))
            canvas.add(sprite)
            self._moving.append((moving, [sprite, *(artist for artist in own if artist in changing)]))
        self.pages: Sequence[float] = range(1, len(pages) + 1)
        self.end = 1.0

    def timeline(self) -> tuple[Array, Array]:
        times = np.arange(len(self.written) + 1.0)
        return times, times

    def show(self, t: float) -> None:
        now = int(np.clip(ceil(t) - 1, 0, len(self.written) - 1))
        for number, (moving, artists) in enumerate(self._moving):
            for artist in artists:
                artist.set_visible(number == now)
            if number == now:
                self.written[now].show(t - now)
                if moving:
                    moving.show(t - now)
