"""Finding checkpoints, and putting them in the order of their steps."""

import os
import re
from collections.abc import Iterable, Iterator
from glob import glob
from pathlib import Path

from netviz.errors import NetvizError
from netviz.sources.checkpoints.formats import (
    COUNTERS,
    SUFFIXES,
    Checkpoint,
    checkpoint,
    is_checkpoint,
    natural,
)

MOST_CHECKPOINTS = 10_000
NAMED = (r"(?:step|iter\w*?|checkpoint)[=_-]?(\d+)", r"epoch[=_-]?(\d+)", r"(\d+)\D*$")


def find(sources: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Files, folders of them, and patterns."""
    for source in sources:
        given = Path(source).expanduser()
        matches = [given] if given.exists() else list(map(Path, glob(str(given))))  # noqa: PTH207
        found = [path for match in matches for path in _within(match)]
        if not found:
            raise NetvizError(f"There is no checkpoint at {given}.")
        yield from sorted(found, key=lambda path: natural(str(path)))


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # A trainer's folder holds its checkpoints, and often the final model beside them.
    folders = [child for child in path.iterdir() if child.is_dir() and is_checkpoint(child)]
    if folders or is_checkpoint(path):
        return folders or [path]
    return [child for child in path.iterdir() if child.suffix in SUFFIXES]


def in_order(paths: Iterable[Path]) -> tuple[dict[int, Checkpoint], bool]:
    """By their steps, and whether those count epochs."""
    distinct = {path.resolve(): path for path in paths}
    if len(distinct) > MOST_CHECKPOINTS:
        raise NetvizError(
            f"There are {len(distinct):,} checkpoints, and the limit is {MOST_CHECKPOINTS:,}. Name fewer."
        )
    found = [checkpoint(path) for path in distinct.values()]
    if not found:
        raise NetvizError("There is no checkpoint to read: the list is empty.")
    counter = next((key for key in COUNTERS if all(key in each.counters for each in found)), None)
    named = [_named_step(each.path) for each in found]
    if counter == "epoch" and all(
        form == 0 and "step" in each.path.name for each, (form, _) in zip(found, named, strict=True)
    ):
        counter = None
    by_step: dict[int, Checkpoint] = {}
    for each, (_, number) in zip(found, named, strict=True):
        step = each.counters[counter] if counter else number if len(found) > 1 else number or 0
        if step is None:
            raise NetvizError(
                f"Cannot tell the step of {each.path}: leave it out, or put the step in its name."
            )
        if step in by_step:
            raise NetvizError(
                f"{by_step[step].path} and {each.path} are both of step {step:,}. Leave one out."
            )
        _check_alike(found[0], each)
        by_step[step] = each
    return dict(sorted(by_step.items())), counter == "epoch" if counter else all(
        form == 1 for form, _ in named
    )


def _named_step(path: Path) -> tuple[int | None, int | None]:
    """Which of the NAMED forms its name has, or for a bare model file its folder's, and the number."""
    own = path.name if path.is_dir() else path.stem
    for name in (own, path.parent.name) if path.stem.endswith("model") else (own,):
        for form, pattern in enumerate(NAMED):
            if match := re.search(pattern, name, re.IGNORECASE):
                return form, int(match[1])
    return None, None


def _check_alike(first: Checkpoint, other: Checkpoint) -> None:
    for name in first.shapes | other.shapes:
        one, two = (each.shapes.get(name, "missing") for each in (first, other))
        if one != two:
            raise NetvizError(
                f"{first.path} and {other.path} are of different models: {name} is {one} and {two}."
            )
