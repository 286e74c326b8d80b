"""The top of a picture: its title, step counter and caption."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from netviz.analysis.milestones import captioned
from netviz.basics.messages import comma_list, tr
from netviz.drawing.canvas import NORMAL, TITLE, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.scene import SceneSpec
from netviz.runfile.run import Run
from netviz.wording.curves import step_counter
from netviz.wording.milestones import marked_caption
from netviz.wording.runs import default_title, description, label_parts

SUBTITLE, COUNTER = 17, 26


class HeaderLines(NamedTuple):
    """The middles of a header's two lines below its top, and its whole height."""

    first: float
    second: float
    height: float


def header_lines(canvas: Canvas) -> HeaderLines:
    """The lines of this canvas's header. Under a slide's own title, the two are one."""
    if canvas.framed:
        return HeaderLines(11, 11, 30)
    return HeaderLines(13, 37, 54) if canvas.compact else HeaderLines(18, 53, 76)


def draw_header(
    canvas: Canvas, rect: Rect, title: str, subtitle: Sequence[str], taken: tuple[float, float] = (0, 0)
) -> None:
    """Draw the title and subtitle. `taken` is the width kept free at the right of each line."""
    width, lines = rect.width - taken[0], header_lines(canvas)
    size = canvas.largest_size(title, width, (TITLE, 26, 22, 18))
    canvas.text(rect.left, rect.top + lines.first, title, size, canvas.theme.text, bold=True, width=width)
    fitted = canvas.fit(leading(subtitle), rect.width - taken[1], SUBTITLE)
    canvas.text(rect.left, rect.top + lines.second, fitted, SUBTITLE)


def leading(parts: Sequence[str]) -> list[str]:
    """The parts joined, then ever fewer of the first, for `Canvas.fit`."""
    return [comma_list(parts[:count]) for count in range(len(parts), 0, -1)]


def draw_run_key(canvas: Canvas, rect: Rect, runs: Sequence[Run], *, is_bare: bool = False) -> None:
    """Each run's label in its colour, along the line of the subtitle or, without a header, at the top."""
    x, y = rect.left, rect.top + (8 if is_bare else header_lines(canvas).second)
    for parts, colour in zip(label_parts(runs), canvas.theme.series, strict=False):
        text = canvas.fit(leading(parts), rect.width / len(runs) - 24, SUBTITLE, bold=True)
        canvas.text(x, y, text, SUBTITLE, colour, bold=True)
        x += canvas.measure(text, SUBTITLE, bold=True) + 24


class Banner:
    """The header of a training scene, with the step counter and the caption of the latest milestone."""

    def __init__(self, canvas: Canvas, rect: Rect, spec: SceneSpec, *, run_key: bool) -> None:
        """Draw the header. With `run_key`, it names compared runs in place of the subtitle."""
        runs, white, self._clock = spec.runs, canvas.theme.text, spec.clock
        subtitle = description(runs[0])
        if any(description(run) != subtitle for run in runs[1:]):
            subtitle = [tr("{n} runs", n=sum(len(run.stands_for) for run in runs))]
        if any(run.header.steps_are_logs for run in runs):
            subtitle.append(tr("a step is a log call"))
        lines, last = header_lines(canvas), step_counter(spec.clock.last)
        own_line = rect.height > lines.height + 1
        counter = 0 if spec.moments else canvas.measure(last, COUNTER, mono=True) + 24
        second = rect.inset(right=counter if canvas.framed else 0)
        beside = max(0.55 * second.width, second.width - canvas.measure(comma_list(subtitle), SUBTITLE) - 30)
        if canvas.compact and spec.milestones and not own_line:  # there is room for only one of them
            subtitle, beside = [], second.width
        shown = captioned(spec.milestones, spec.clock.last)
        self._steps, self._captions = [step for step, _ in shown], [""]
        for _, milestone in shown:
            wordings = (marked_caption(milestone, count) for count in range(len(milestone.events), 0, -1))
            self._captions.append(canvas.fit(wordings, rect.width if own_line else beside, NORMAL))
        every_letter, y = "".join(self._captions), rect.bottom - lines.height + lines.second
        self._caption = canvas.text(second.right, y, every_letter, NORMAL, white, "right", changing=True)
        self._counter = canvas.text(
            rect.right, rect.top + lines.first + 1, last, COUNTER, white, "right", mono=True, changing=True
        )
        self._counter.set_visible(not spec.moments)
        longest = 0 if own_line else max(canvas.measure(caption, NORMAL) for caption in self._captions) + 20
        taken = (counter, rect.width - second.width + longest)
        title = default_title(runs) if spec.options.title is None else spec.options.title
        draw_header(canvas, rect, title, [] if run_key else subtitle, taken)
        if run_key:
            draw_run_key(canvas, second, runs)

    def show(self, t: float) -> None:
        step = self._clock.step(t)
        self._counter.set_text(step_counter(step))
        self._caption.set_text(self.caption(step))

    def caption(self, step: int) -> str:
        return self._captions[bisect_right(self._steps, step)]
