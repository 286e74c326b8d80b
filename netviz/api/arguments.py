"""The arguments that the public functions share."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from netviz.analysis.settings import with_seeds_joined
from netviz.basics.messages import keyword, language
from netviz.errors import NetvizError
from netviz.film.outputs import PathLike
from netviz.options import FOLDER, Options, Seeds, parse_options
from netviz.runfile.loading import as_run
from netviz.runfile.run import Run
from netviz.wording.built_in import in_own_language

type Runs = PathLike | Run | Iterable[PathLike | Run]
type Outputs = PathLike | Iterable[PathLike] | None
type Names = str | Iterable[str]


def options_among(arguments: Mapping[str, Any]) -> Options:
    """The checked options among a function's `locals()`."""
    return parse_options(**{f.name: arguments[f.name] for f in fields(Options) if f.name in arguments})


def for_a_screen(options: Options) -> Options:
    if options.on_paper:
        raise NetvizError(f"Only render draws figures for a paper. Give {keyword('size')} in pixels here.")
    return options


def load_runs(runs: Runs, lang: str, seeds: Seeds = "each") -> list[Run]:
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else list(runs)
    if not given:
        raise NetvizError("There is no run to draw: the list is empty.")
    loaded = [as_run(run) for run in given]
    with language(lang):
        loaded = loaded if lang == "en" else [in_own_language(run) for run in loaded]
    return with_seeds_joined(loaded) if seeds == "mean" else loaded


def files_of(runs: list[Run]) -> list[Path]:
    return [seed.path for run in runs for seed in run.stands_for]


def output_paths(output: Outputs, runs: list[Run], suffixes: Iterable[str]) -> list[PathLike]:
    """What the user named, or else files in outputs/ that are named after the runs."""
    given = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    stem = "-vs-".join(f"{run.path.stem}-seeds" if run.seeds else run.path.stem for run in runs)
    return given or [FOLDER / (stem + suffix) for suffix in suffixes]
