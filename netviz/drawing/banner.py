"""The top of a training scene: title, step counter and the caption of the latest milestone."""

from collections.abc import Sequence

from netviz.analysis.milestones import Milestone
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.header import HEIGHT, SUBTITLE, clauses, default_title, describe, draw_header
from netviz.runfile.run import Run

COUNTER = 26


class Banner:
    def __init__(
        self,
        canvas: Canvas,
        rect: Rect,
        runs: Sequence[Run],
        title: str | None,
        milestones: Sequence[Milestone],
        last_step: int | None,
    ) -> None:
        """Without a `last_step` there is no counter."""
        descriptions, white = set(map(describe, runs)), canvas.theme.text
        subtitle = descriptions.pop() if len(descriptions) == 1 else f"{len(runs)} runs"
        if any(run.header.steps_are_logs for run in runs):
            subtitle += "; a step is a log call"
        own_line = rect.height > HEIGHT + 1
        beside = max(0.55 * rect.width, rect.width - canvas.measure(subtitle, SUBTITLE) - 30)
        room = rect.width if own_line else beside
        self._steps = [milestone.step for milestone in milestones]
        self._captions = [
            "",
            *(clauses(canvas, f"▼ step {m.step:,}: {m.text}", room, NORMAL) for m in milestones),
        ]
        every_letter = "".join(self._captions)
        self._caption = canvas.text(
            rect.right, rect.bottom - 23, every_letter, NORMAL, white, "right", changing=True
        )
        self._counter = canvas.text(
            rect.right, rect.top + 19, "", COUNTER, white, "right", mono=True, changing=True
        )
        self._counter.set_visible(last_step is not None)
        taken = (
            0 if last_step is None else canvas.measure(f"step {last_step:,}", COUNTER, mono=True) + 24,
            0 if own_line else max(canvas.measure(caption, NORMAL) for caption in self._captions) + 20,
        )
        draw_header(canvas, rect, default_title(runs) if title is None else title, subtitle, taken)

    def show(self, t: float) -> None:
        self._counter.set_text(f"step {t:,}")
        self._caption.set_text(self._captions[sum(step <= t for step in self._steps)])
