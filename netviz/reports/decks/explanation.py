"""An explanation as a PowerPoint deck, with a slide for each page."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from netviz.analysis.explanation import Explanation
from netviz.console import progress
from netviz.drawing.canvas import own_settings
from netviz.drawing.explain.scene import ExplanationScene
from netviz.film.outputs import Target
from netviz.film.writing import write
from netviz.options import Options
from netviz.reports.decks.slides import Slides
from netviz.reports.pictures import still
from netviz.wording.explanation import example_name
from netviz.wording.runs import default_title
from netviz.words import tr


def explanation_deck(
    story: Explanation, options: Options, pages: range, template: Path | None, video: bool
) -> bytes:
    """A slide shows its page complete. With `video`, a click plays how the page is written."""
    slides = Slides(options.title or default_title([story.run]), options, template)
    own = replace(slides.options, duration=options.duration / len(pages))
    example = tr("{example}, at step {step:,}", example=example_name(story), step=story.chain.step)
    for number in progress(pages, "Rendering", "slide"):
        with own_settings():
            scene = ExplanationScene(story, own, range(number, number + 1), on_slides=True)
        [page] = (shot.page for shot in scene.shots)
        slides.add(page.title, [example, *page.script])
        alt, picture = " ".join([page.title, *page.script]), still(scene, scene.end)
        if video:
            slides.video(_film(scene, own), picture, alt)
        else:
            slides.picture(picture, alt)
    return slides.save()


def _film(scene: ExplanationScene, options: Options) -> bytes:
    with TemporaryDirectory() as folder:
        return write(lambda _: scene, [Target(Path(folder, "page.mp4"))], options).paths[0].read_bytes()
