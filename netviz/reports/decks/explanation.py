"""An explanation as a PowerPoint deck, with a slide for each page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from netviz.basics.console import progress
from netviz.drawing.canvas import own_settings
from netviz.drawing.scene import Scene
from netviz.drawing.stories import Story
from netviz.film.outputs import Target
from netviz.film.writing import write
from netviz.options import Options
from netviz.reports.decks.slides import Slides
from netviz.reports.pictures import still


def explanation_deck(
    slides: Slides, story: Story, pages: Sequence[int], seconds: float, video: bool
) -> bytes:
    """A deck with a slide for each page. With `video`, a click plays for `seconds` how it is written."""
    own = replace(slides.options, duration=seconds)
    for number in progress(pages, "Rendering", "slide"):
        with own_settings():
            scene = story.scene(own, [number], on_slides=True)
        [page] = scene.written
        slides.add(page.title, [story.subject, *page.script])
        alt, picture = " ".join([page.title, *page.script]), still(scene, scene.end)
        if video:
            slides.video(_film(scene, own), picture, alt)
        else:
            slides.picture(picture, alt)
    return slides.save()


def _film(scene: Scene, options: Options) -> bytes:
    with TemporaryDirectory() as folder:
        return write(lambda _: scene, [Target(Path(folder, "page.mp4"))], options).paths[0].read_bytes()
