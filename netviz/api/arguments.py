"""The arguments that the public functions share."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from netviz.errors import NetvizError
from netviz.film.outputs import PathLike
from netviz.options import FOLDER, Options, parse_options
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.wording.built_in import in_own_language
from netviz.words import language

type Runs = PathLike | Run | Iterable[PathLike | Run]
type Outputs = PathLike | Iterable[PathLike] | None
type Names = str | Iterable[str]


def options_among(arguments: Mapping[str, Any]) -> Options:
    """The checked options among a function's `locals()`."""
    return parse_options(**{f.name: arguments[f.name] for f in fields(Options) if f.name in arguments})


def load_runs(runs: Runs, lang: str) -> list[Run]:
    given = [runs] if isinstance(runs, str | os.PathLike | Run) else list(runs)
    if not given:
        raise NetvizError("There is no run to draw: the list is empty.")
    loaded = [run if isinstance(run, Run) else load(run) for run in given]
    with language(lang):
        return loaded if lang == "en" else [in_own_language(run) for run in loaded]


def output_paths(output: Outputs, runs: list[Run], suffixes: Iterable[str]) -> list[PathLike]:
    """What the user named, or else files in outputs/ that are named after the runs."""
    given = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    return given or [FOLDER / ("-vs-".join(run.path.stem for run in runs) + suffix) for suffix in suffixes]
