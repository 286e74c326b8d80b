"""The top of a picture: its title, step counter and caption."""

import re
from collections.abc import Sequence

from netviz.analysis.comparison import widths
from netviz.analysis.milestones import Milestone
from netviz.drawing.canvas import NORMAL, TITLE, Canvas
from netviz.drawing.geometry import Rect
from netviz.runfile.run import Run
from netviz.words import counted

HEIGHT, SUBTITLE = 76, 17
_SPELLINGS = {"relu": "ReLU", "leaky_relu": "leaky ReLU", "gelu": "GELU", "silu": "SiLU", "elu": "ELU"}
COUNTER = 26


def draw_header(
    canvas: Canvas, rect: Rect, title: str, subtitle: str, taken: tuple[float, float] = (0, 0)
) -> None:
    """`taken` is the width that other things need at the right of each of the two lines."""
    width = rect.width - taken[0]
    sizes = (TITLE, 26, 22)
    size = next((s for s in sizes if canvas.measure(title[:200], s, bold=True) <= width), sizes[-1])
    canvas.text(rect.left, rect.top + 18, title, size, canvas.theme.text, bold=True, width=width)
    canvas.text(
        rect.left, rect.top + 53, clauses(canvas, subtitle, rect.width - taken[1], SUBTITLE), SUBTITLE
    )


def clauses(canvas: Canvas, text: str, width: float, size: float, *, bold: bool = False) -> str:
    """As many whole clauses as fit, so that no number is cut in two."""
    ends = [match.start() for match in re.finditer("[,;] ", text)]
    return canvas.fit([text, *(text[:end] for end in reversed(ends))], width, size, bold=bold)


def default_title(runs: Sequence[Run]) -> str:
    titles = {run.header.title for run in runs}
    return (titles.pop() if len(titles) == 1 else None) or (
        "A network learning" if len(runs) == 1 else "Runs compared"
    )


def describe(run: Run) -> str:
    """For example "8 → 8 → 5, sigmoid, 117 parameters"."""
    chain = widths(run)
    whole = chain and len(chain) <= 7 and not run.header.omitted_layers
    shape = " → ".join(f"{width:,}" for width in chain or ()) if whole else counted(run.layer_count, "layer")
    activations = list(dict.fromkeys(layer.activation for layer in run.layers if layer.activation))
    named = " and ".join(_SPELLINGS.get(name, name.replace("_", " ")) for name in activations[:2])
    count = run.header.parameter_count or run.values.row_shape[0]
    return ", ".join(filter(None, [shape, named * (len(activations) <= 2), counted(count, "parameter")]))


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
