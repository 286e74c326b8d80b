"""The public function that follows one example through a recorded network."""

import sys
from typing import Any

from netviz.analysis.example import Typed
from netviz.analysis.explanation import Explanation, explanation
from netviz.api.render import Outputs, load_runs, output_paths
from netviz.drawing.explain.scene import ExplanationScene, page_count
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, PathLike, Result, targets
from netviz.film.writing import write
from netviz.options import parse_options
from netviz.runfile.run import Run

LOOK = ("size", "fps", "duration", "theme", "palette", "background", "title", "color_limit", "max_file_size")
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
    act: str | None = None,
    page: int | None = None,
    **look: Any,
) -> Result:
    """Write a film of one example's forward pass, backpropagation and update, or a still of its last page.

    The default output is outputs/NAME-explain.mp4 and .gif. Keywords mirror the flags of `netviz explain`.
    """
    if unknown := [name for name in look if name not in LOOK]:
        raise NetvizError(f"explain has no option {unknown[0]!r}. Its look is set by {', '.join(LOOK)}.")
    [step, *others] = parse_options(**look, at=at).at or ["last"]
    if others:
        raise NetvizError("An explanation shows the weights of one step. Give --at one number, or last.")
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
    options = parse_options(**look | {"duration": look.get("duration") or PAGE_SECONDS * len(pages)})
    if all(target.is_still for target in wanted):
        pages = pages[-1:]
    result = write(lambda options: ExplanationScene(story, options, pages), wanted, options)
    if isinstance(story.learning, str):
        print(f"Only the forward pass is shown, because {story.learning}.", file=sys.stderr)
    return result


def _pages(story: Explanation, act: str | None, page: int | None) -> range:
    counts = page_count(story)
    total = sum(counts.values())
    if act is not None and page is not None:
        raise NetvizError("Give --act or --page, not both.")
    why = f", because {story.learning}" if isinstance(story.learning, str) else ""
    if page is not None:
        if page not in range(1, total + 1):
            raise NetvizError(f"There is no page {page}. This explanation has pages 1 to {total}{why}.")
        return range(page - 1, page)
    first = 0
    for name, count in counts.items():
        if name == act:
            return range(first, first + count)
        first += count
    if act is not None:
        raise NetvizError(f"There is no act {act!r}. This explanation has only {', '.join(counts)}{why}.")
    return range(total)
