"""The order of an explanation's pages."""

from dataclasses import replace
from functools import partial

from netviz.analysis.explanation import Explanation, Missing
from netviz.drawing.explain.backward import backward_act
from netviz.drawing.explain.forward import forward_act
from netviz.drawing.explain.page import Page
from netviz.drawing.explain.products import products
from netviz.drawing.explain.storyboard import Shot, Storyboard
from netviz.drawing.explain.update import update_act

CODA = "matrices"
"""The last act. A single still shows the page before it, on which the example's story ends."""


def script(story: Explanation, *, is_split: bool) -> list[Shot]:
    """A shot for each page that can be played."""
    shots = list(forward_act(story))
    if not isinstance(story.learning, Missing):
        shots += [*backward_act(story, story.learning), update_act(story.learning)]
    shots.append(Shot(CODA, products))
    return [part for shot in shots for part in _split(shot)] if is_split else shots


def _split(shot: Shot) -> list[Shot]:
    """The diagram on a page of its own, if it has something to say, and then the arithmetic."""
    arithmetic = replace(shot, view=None)
    if shot.caption is None:
        return [arithmetic]
    return [replace(shot, write=partial(_captioned, *shot.caption)), arithmetic]


def _captioned(heading: str, remark: str, board: Storyboard) -> Page:
    page = board.page(heading)
    page.script.append(remark)
    page.reveal()
    return page
