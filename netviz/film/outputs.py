"""The files that a user asks for, and those that were written."""

import os
import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from netviz.basics.messages import file_size, keyword
from netviz.errors import NetvizError
from netviz.runfile.paths import files_of

FILMS, STILLS = (".mp4", ".gif"), (".png", ".svg", ".pdf")
_NUMBER = re.compile(r"%(0[1-9])?d")

type PathLike = str | os.PathLike[str]
LARGE_GIF = 10_000_000
"""More than GitHub takes as an attachment."""


@dataclass(frozen=True)
class Target:
    """A file, or a pattern of numbered files, that the user asked for."""

    path: Path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def numbered(self) -> bool:
        """Whether the name is a pattern such as %04d.png, for every frame."""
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


@dataclass(frozen=True)
class WrittenFile:
    """One file that was written, or one set of numbered frames."""

    path: Path
    size: int
    """In bytes, over all its files."""
    files: int = 1
    given_up: tuple[str, ...] = ()
    """What was reduced to meet the size budget."""
    caveat: str = ""

    def __str__(self) -> str:
        count = f"{self.files:,} files, " if self.files > 1 else ""
        text = f"Wrote {self.path} ({count}{file_size(self.size)})"
        if self.caveat:
            text += f"; {self.caveat}"
        if self.given_up:
            return f"{text}; to fit, it gave up {', '.join(self.given_up)}"
        if self.path.suffix.lower() == ".gif" and self.size > LARGE_GIF:
            return f"{text}; some sites refuse a GIF this large: try {keyword('max_file_size', '10MB')}"
        return text


@dataclass(frozen=True)
class Result:
    """The files that were written. It prints as a list of them, and plays in a notebook."""

    written: tuple[WrittenFile, ...]

    @property
    def paths(self) -> list[Path]:
        return [item.path for item in self.written]

    def __fspath__(self) -> str:
        return str(self.paths[0])

    def __repr__(self) -> str:
        return "\n".join(map(str, self.written))

    def _repr_png_(self) -> bytes | None:
        """A film's last frame, for viewers that show no video."""
        films = [path for path in self.paths if path.suffix.lower() in FILMS and path.is_file()]
        if not films:
            return None
        import av

        with films[0].open("rb") as file, av.open(file, "r") as film:
            [frame] = deque(film.decode(video=0), maxlen=1)
            png = BytesIO()
            frame.to_image().save(png, "png")
        return png.getvalue()

    def _repr_html_(self) -> str | None:
        files = {item.path.suffix.lower(): item.path for item in self.written if item.path.is_file()}
        for suffix, tag in _TAGS.items():
            if suffix in files:
                return tag.format(b64encode(files[suffix].read_bytes()).decode())
        return None


_IMAGE = '<img style="max-width:100%%" alt="A neural network learning" src="data:image/%s;base64,{}">'
_TAGS = {
    ".mp4": '<video style="max-width:100%" controls autoplay loop muted '
    'src="data:video/mp4;base64,{}"></video>',
    ".gif": _IMAGE % "gif",
    ".png": _IMAGE % "png",
    ".svg": _IMAGE % "svg+xml",
}
