"""The files that a user asks for, checked before any work is done."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from netviz.errors import NetvizError
from netviz.runfile.paths import files_of

FILMS, STILLS = (".mp4", ".gif"), (".png", ".svg", ".pdf")
_NUMBER = re.compile(r"%(0[1-9])?d")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Target:
    path: Path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def numbered(self) -> bool:
        """The name is a pattern such as %04d.png, for every frame."""
        return self.suffix in STILLS and bool(_NUMBER.search(self.path.name))

    @property
    def is_still(self) -> bool:
        return self.suffix in STILLS and not self.numbered

    def files(self, frames: int) -> list[Path]:
        if not self.numbered:
            return [self.path]
        before, digits, after = _NUMBER.split(self.path.name, maxsplit=1)
        *files, beyond = (
            self.path.with_name(f"{before}{n:{digits or ''}d}{after}") for n in range(frames + 1)
        )
        if os.path.exists(beyond):
            raise NetvizError(
                f"{beyond} is left from a longer film. Remove those frames, or use a new folder."
            )
        return files


def targets(
    paths: Iterable[PathLike], inputs: Sequence[Path], formats: Sequence[str] = FILMS + STILLS
) -> list[Target]:
    found = {os.path.realpath(path): Target(path) for path in (Path(path).expanduser() for path in paths)}
    sources = [file for path in inputs for file in files_of(path) if os.path.exists(file)]
    for target in found.values():
        if os.path.exists(target.path) and any(map(target.path.samefile, sources)):
            raise NetvizError(
                f"{target.path} is an input, and writing it would destroy the run. Choose another name."
            )
        if target.suffix not in formats:
            raise NetvizError(
                f"Cannot tell what to write to {target.path}: end its name with {', '.join(formats)}."
            )
    return list(found.values())
