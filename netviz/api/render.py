"""The public functions that turn runs into pictures."""

import os
from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure

from netviz.console import tell
from netviz.drawing.canvas import own_settings
from netviz.drawing.training import TrainingScene
from netviz.errors import NetvizError
from netviz.film.outputs import FILMS, PathLike, Result, targets
from netviz.film.writing import write
from netviz.options import FOLDER, Options, parse_options
from netviz.runfile.loading import load
from netviz.runfile.run import Run

Runs = PathLike | Run | Iterable[PathLike | Run]
Outputs = PathLike | Iterable[PathLike] | None


def render(runs: Runs, output: Outputs = None, **options: Any) -> Result:
    """Write a film or a still of a run, or of up to four side by side.

    The extension of each `output` picks its format: .mp4, .gif, .png, .svg or .pdf. The default is
    outputs/NAME.mp4 and outputs/NAME.gif. Keywords mirror the flags of `netviz render`.
    """
    chosen, loaded = parse_options(**options), load_runs(runs)
    wanted = targets(
        output_paths(output, loaded, (".png",) if chosen.at else FILMS), [run.path for run in loaded]
    )
    if chosen.at and not all(target.is_still for target in wanted):
        raise NetvizError("--at picks the moments of a still. Write a .png, .svg or .pdf, or leave it out.")
    scenes: list[TrainingScene] = []

    def build(options: Options) -> TrainingScene:
        scenes[:] = [TrainingScene(loaded, options)]
        return scenes[0]

    result = write(build, wanted, chosen)
    tell(scenes[0].left_out)
    return result


def figure(runs: Runs, **options: Any) -> Figure:
    """The matplotlib Figure of the last moment, or of the steps in `at`, to edit and save."""
    chosen = parse_options(**options)
    with own_settings():
        scene = TrainingScene(load_runs(runs), chosen)
        scene.show(scene.end)
    tell(scene.left_out)
    return scene.canvas.figure


def load_runs(runs: Runs) -> list[Run]:
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else list(runs)
    if not given:
        raise NetvizError("There is no run to draw: the list is empty.")
    return [run if isinstance(run, Run) else load(run) for run in given]


def output_paths(output: Outputs, runs: list[Run], suffixes: Iterable[str]) -> list[PathLike]:
    """What the user named, or else files in outputs/ that are named after the runs."""
    given = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    return given or [FOLDER / ("-vs-".join(run.path.stem for run in runs) + suffix) for suffix in suffixes]
