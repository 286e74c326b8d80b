"""The public function that follows one example through a recorded network."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Literal

from netviz.analysis.chain import ArithmeticUnknownError
from netviz.analysis.example import Typed
from netviz.analysis.explanation import Explanation, explanation
from netviz.analysis.inside.journey import has_journey
from netviz.analysis.inside.lessons import Lesson, example_at_look, has_lesson, lesson
from netviz.api.arguments import Names, Outputs, for_a_screen, load_runs, options_among, output_paths
from netviz.api.documents import DECK, put_document, slide_names, template_for
from netviz.basics.console import tell
from netviz.basics.files import atomic_write
from netviz.basics.messages import keyword, language
from netviz.drawing.stories import Story, story_of
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, STILLS, PathLike, Result, targets
from netviz.film.writing import write
from netviz.options import Language, Options, PaletteName, TextSize, ThemeName
from netviz.runfile.run import Run
from netviz.wording.runs import default_title


def explain(
    run: PathLike | Run,
    output: Outputs = None,
    *,
    example: str | int | None = None,
    input: Typed | None = None,
    expected: Typed | None = None,
    at: int | str | None = None,
    loss: str | None = None,
    act: str | None = None,
    page: int | None = None,
    slides: Names | None = None,
    template: PathLike | None = None,
    video: bool = False,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float | None = None,
    theme: ThemeName = Options.theme,
    palette: PaletteName = Options.palette,
    text: TextSize = Options.text,
    lang: Language = Options.lang,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    max_file_size: int | str | None = None,
) -> Result:
    """Write one example's forward pass, backpropagation and update as a film, a deck, a PDF or a still.

    Of a convolutional network it shows a kernel, pooling and the answer, and of attention one query.

    Args:
        run: A path or a `Run` that was recorded with a probe.
        output: One or more files, as for `render`, or a .pptx. A deck and a PDF have every page, and
            a .png or .svg one. By default outputs/NAME-explain.mp4 and .gif.
        example: A probe example's name, or its index in your data. By default the one with the largest loss.
        input: Raw input values, in place of an example.
        expected: The target for `input`: values, bits or a class.
        at: Use the nearest step of which the run keeps enough. By default the last.
        loss: Such as "mse" or "cross_entropy". By default the recorded one.
        act: Only this act, such as "backward", "kernel" or "softmax". A still shows its last page.
        page: Only this page, counted from 1. Large text may take more pages.
        slides: Only these slides of the deck, in this order: any acts, or "answer", "loss" and "chain-rule".
        template: A .pptx or .potx. The deck is a copy of it, with the slides added in its size and colours.
        video: Each slide holds its page as an MP4, in place of a still.
        duration: The film's length in seconds. By default a few for each page.

    `size`, `fps`, `theme`, `palette`, `text`, `lang`, `background`, `title`, `color_limit` and
    `max_file_size` are as for `render`.
    """
    options = for_a_screen(options_among(locals()))
    [step, *others] = options.at or ["last"]
    if others:
        raise NetvizError(
            f"An explanation shows the weights of one step. Give {keyword('at')} one number, or last."
        )
    [loaded] = runs = load_runs([run], options.lang)
    paths = output_paths(output, runs, [f"-explain{suffix}" for suffix in FILMS])
    wanted = targets(paths, [loaded.path], (*FILMS, *STILLS, DECK))
    base = template_for(wanted, template, video, slides)
    _only_one(act=act, page=page, slides=slides)
    with language(options.lang), ExitStack() as stack:
        moment = None if step == "last" else int(step)
        told, remark = _told(loaded, example, moment, input=input, expected=expected, loss=loss)

        def laid_out(room: Options, names: Names | None = None) -> tuple[Story, list[int], float]:
            """The story in this much room, the pages that were asked for, and the seconds for each."""
            story = story_of(told, room)
            story = replace(story, remark=remark or story.remark)
            pages = _pages(story, act, page) if names is None else _named_pages(story, names)
            return story, pages, story.page_seconds if duration is None else options.duration / len(pages)

        drafts = {t: stack.enter_context(atomic_write(t.path)) for t in wanted if t.suffix == DECK}
        if drafts:
            # python-pptx is slow to import.
            from netviz.reports.decks.explanation import explanation_deck
            from netviz.reports.decks.slides import Slides

            blank = Slides(options.title or default_title(runs), options, base)
            story, pages, seconds = laid_out(blank.options, slides)
            deck = explanation_deck(blank, story, pages, seconds, video)
        written = {}
        if pictures := [target for target in wanted if target not in drafts]:
            story, pages, seconds = laid_out(options)
            if duration is None:
                options = replace(options, duration=seconds * len(pages))
            if all(target.is_still and target.suffix != ".pdf" for target in pictures):
                pages = pages[story.in_a_still]
            result = write(lambda options: story.scene(options, pages), pictures, options)
            written = dict(zip(pictures, result.written, strict=True))
        written |= {target: put_document(target, draft, deck) for target, draft in drafts.items()}
    shown = told.chain.step if isinstance(told, Explanation) else told.step
    asked = int(runs[0].steps[-1]) if moment is None else moment
    if shown != asked:
        tell(f"This shows step {shown:,}, the nearest to {asked:,} of which the run keeps enough to explain.")
    tell(story.remark)
    return Result(tuple(written[target] for target in wanted))


def _told(
    run: Run, example: str | int | None, at: int | None, **dense: Any
) -> tuple[Explanation | Lesson, str]:
    """The story to tell, with a remark if it falls short.

    `dense` are the options that only a chain of dense layers takes.
    """
    given = [name for name, value in dense.items() if value is not None]
    if has_lesson(run) and given:
        raise NetvizError(f"{keyword(given[0])} is for a chain of dense layers. Leave it out.")
    try:
        told = (
            lesson(run, example, at) if has_lesson(run) else explanation(run, example=example, at=at, **dense)
        )
    except ArithmeticUnknownError as error:
        if given or not has_journey(run):
            raise
        reason = str(error).splitlines()[0]
        return example_at_look(run, example, at), f"{reason} So only the answer is shown."
    return told, ""


def _only_one(**choices: object) -> None:
    given = [keyword(name) for name, value in choices.items() if value is not None]
    if len(given) > 1:
        raise NetvizError(f"Give {given[0]} or {given[1]}, not both.")


def _named_pages(story: Story, names: Names) -> list[int]:
    """The pages of these names. A page goes by its act's name and its own, and comes where first named."""
    pages = list(zip(story.acts, story.topics, strict=True))
    known = [name for name in dict.fromkeys([*story.acts, *story.topics]) if name]
    chosen = slide_names(names, known, story.remark)
    return list(dict.fromkeys(n for name in chosen for n, own in enumerate(pages) if name in own))


def _pages(story: Story, act: str | None, page: int | None) -> list[int]:
    total, why = len(story.acts), story.remark
    if page is not None:
        if page not in range(1, total + 1):
            raise NetvizError(
                f"There is no page {page}. This explanation has pages 1 to {total}. {why}".strip()
            )
        return [page - 1]
    if act is not None and act not in story.acts:
        acts = ", ".join(dict.fromkeys(story.acts))
        raise NetvizError(f"There is no act {act!r}. This explanation has only {acts}. {why}".strip())
    return [number for number, own in enumerate(story.acts) if act in (None, own)]
