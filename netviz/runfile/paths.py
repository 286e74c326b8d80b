"""The files that stand beside a run while it is recorded, and after its process was killed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from netviz.basics.files import remove_file


class RunFiles(NamedTuple):
    """The paths of a run, its journal and its draft."""

    run: Path
    journal: Path
    draft: Path

    def remove(self) -> None:
        for file in self:
            remove_file(file)

    def move_to(self, others: RunFiles) -> None:
        for old, new in zip(self, others, strict=True):
            with suppress(FileNotFoundError):
                old.rename(new)


def files_of(run: Path) -> RunFiles:
    return RunFiles(run, run.with_name(f"{run.name}.journal"), run.with_name(f"{run.name}.draft"))


def run_named(path: Path) -> Path:
    """The run that a path stands for.

    A killed run leaves only its journal and its draft to be seen, so either name stands for it.
    """
    run = path.with_suffix("") if path.suffix in (".journal", ".draft") else path
    return run if run != path and os.path.exists(files_of(run).journal) else path
