"""The public function that follows one example through a recorded network."""

from dataclasses import replace
from typing import Literal

from netviz.analysis.example import Typed
from netviz.analysis.explanation import Explanation, explanation
from netviz.api.arguments import Outputs, load_runs, options_among, output_paths
from netviz.console import tell
from netviz.drawing.explain.scene import ExplanationScene, page_count
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, PathLike, Result, targets
from netviz.film.writing import write
from netviz.options import Options, PaletteName, ThemeName
from netviz.runfile.run import Run
from netviz.wording.explanation import why_only_forward
from netviz.words import keyword

PAGE_SECONDS = 4


def explain(
    run: PathLike | Run,
    output: Outputs = None,
    *,
    example: str | int | None = None,
    input: Typed | None = None,
    expected: Typed | None = None,
    at: int | str | None = None,
    loss: str | None = None,
    act: Literal["forward", "backward", "update"] | None = None,
    page: int | None = None,
    size: str | tuple[int, int] = Options.size,
    fps: float = Options.fps,
    duration: float | None = None,
    theme: ThemeName = Options.theme,
    palette: PaletteName = Options.palette,
    background: str | None = None,
    title: str | None = None,
    color_limit: float | Literal["auto"] = Options.color_limit,
    max_file_size: int | str | None = None,
) -> Result:
    """Write a film of one example's forward pass, backpropagation and update, or a still of its last page.

    Args:
        run: A path or a `Run` of a plain chain of dense layers, recorded with a probe.
        output: One or more files, as for `render`. By default outputs/NAME-explain.mp4 and .gif.
        example: A probe example's name, or its index in your data. By default the one with the largest loss.
        input: Raw input values, in place of an example.
        expected: The target for `input`: values, bits or a class.
        at: Use the snapshot nearest to this step. By default the last.
        loss: Such as "mse" or "cross_entropy". By default the recorded one.
        act: Only this act. A still shows its last page.
        page: Only this page, counted from 1.
        duration: The film's length in seconds. By default a few for each page.

    `size`, `fps`, `theme`, `palette`, `background`, `title`, `color_limit` and `max_file_size` are as for
    `render`.
    """
    options = options_among(locals())
    [step, *others] = options.at or ["last"]
    if others:
        raise NetvizError(
            f"An explanation shows the weights of one step. Give {keyword('at')} one number, or last."
        )
    [loaded] = runs = load_runs([run])
    wanted = targets(output_paths(output, runs, [f"-explain{suffix}" for suffix in FILMS]), [loaded.path])
    story = explanation(
        loaded,
        example=example,
        input=input,
        expected=expected,
        at=None if step == "last" else int(step),
        loss=loss,
    )
    pages = _pages(story, act, page)
    if duration is None:
        options = replace(options, duration=PAGE_SECONDS * len(pages))
    if all(target.is_still for target in wanted):
        pages = pages[-1:]
    result = write(lambda options: ExplanationScene(story, options, pages), wanted, options)
    tell(why_only_forward(story))
    return result


def _pages(story: Explanation, act: str | None, page: int | None) -> range:
    counts = page_count(story)
    total = sum(counts.values())
    if act is not None and page is not None:
        raise NetvizError(f"Give {keyword('act')} or {keyword('page')}, not both.")
    why = why_only_forward(story)
    if page is not None:
        if page not in range(1, total + 1):
            raise NetvizError(
                f"There is no page {page}. This explanation has pages 1 to {total}. {why}".strip()
            )
        return range(page - 1, page)
    first = 0
    for name, count in counts.items():
        if name == act:
            return range(first, first + count)
        first += count
    if act is not None:
        raise NetvizError(
            f"There is no act {act!r}. This explanation has only {', '.join(counts)}. {why}".strip()
        )
    return range(total)
