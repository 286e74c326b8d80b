"""What `explain` can tell, whichever kind of network it is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from netviz.analysis.explanation import Explanation
from netviz.analysis.inside.lessons import Lesson
from netviz.drawing.explain.layout import needs_split
from netviz.drawing.explain.scene import ExplanationScene
from netviz.drawing.explain.script import script
from netviz.drawing.lessons.scene import LessonScene, writers
from netviz.options import Options
from netviz.wording.explanation import subject, why_only_forward


class SceneMaker(Protocol):
    """A function that draws some of a story's pages, counted from 0."""

    def __call__(
        self, options: Options, pages: Sequence[int], *, on_slides: bool = False
    ) -> ExplanationScene | LessonScene: ...


@dataclass(frozen=True)
class Story:
    """An explanation that is ready to be drawn. Its pages depend on the room that it was laid out for."""

    subject: str
    """The example and the step."""
    acts: list[str]
    """The act of each page."""
    topics: list[str]
    """Each page's own name, or nothing."""
    scene: SceneMaker
    page_seconds: float
    in_a_still: slice
    """Of the pages asked for, those that a single picture is made from."""
    remark: str = ""


def story_of(told: Explanation | Lesson, options: Options) -> Story:
    if isinstance(told, Explanation):
        is_split = needs_split(told, options)
        shots, scene = script(told, is_split=is_split), partial(ExplanationScene, told, is_split=is_split)
        acts, topics = [shot.act for shot in shots], [shot.topic for shot in shots]
        return Story(subject(told), acts, topics, scene, 4, slice(-2, None), why_only_forward(told))
    acts = list(writers(told, options))
    return Story(subject(told), acts, acts, partial(LessonScene, told), 7, slice(1))
