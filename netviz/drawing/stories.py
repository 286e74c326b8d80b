"""What `explain` can tell, whichever kind of network it is about."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

from netviz.analysis.explanation import Explanation
from netviz.analysis.inside.lessons import Lesson
from netviz.drawing.explain.scene import ExplanationScene, page_count
from netviz.drawing.lessons.scene import LessonScene, writers
from netviz.options import Options
from netviz.runfile.run import Run
from netviz.wording.explanation import example_name, lesson_subject, why_only_forward
from netviz.words import tr


class SceneMaker(Protocol):
    """It draws some of a story's pages, counted from 0."""

    def __call__(
        self, options: Options, pages: range, *, on_slides: bool = False
    ) -> ExplanationScene | LessonScene: ...


@dataclass(frozen=True)
class Story:
    """An explanation that is ready to be drawn."""

    run: Run
    subject: str
    """The example and the step."""
    acts: dict[str, int]
    """The number of pages in each."""
    scene: SceneMaker
    page_seconds: float
    in_a_still: slice
    """Of the pages asked for, those that a single picture is made from."""
    remark: str = ""


def story_of(told: Explanation | Lesson, options: Options) -> Story:
    if isinstance(told, Explanation):
        subject = tr("{example}, at step {step:,}", example=example_name(told), step=told.chain.step)
        scene = partial(ExplanationScene, told)
        return Story(told.run, subject, page_count(told), scene, 4, slice(-2, None), why_only_forward(told))
    subject = lesson_subject(told)
    return Story(
        told.run, subject, dict.fromkeys(writers(told, options), 1), partial(LessonScene, told), 7, slice(1)
    )
