"""What was written."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

from netviz.words import file_size

LARGE_GIF = 10_000_000
"""More than GitHub takes as an attachment."""


@dataclass(frozen=True)
class Written:
    path: Path
    size: int
    """In bytes, over all its files."""
    files: int = 1
    given_up: tuple[str, ...] = ()
    """What was reduced to meet the size budget."""

    def __str__(self) -> str:
        count = f"{self.files:,} files, " if self.files > 1 else ""
        text = f"Wrote {self.path} ({count}{file_size(self.size)})"
        if self.given_up:
            return f"{text}; to fit, it gave up {', '.join(self.given_up)}"
        if self.path.suffix.lower() == ".gif" and self.size > LARGE_GIF:
            return f"{text}; some sites refuse a GIF this large: try --max-file-size 10MB"
        return text


@dataclass(frozen=True)
class Result:
    """Prints as a list of files, and plays in a notebook."""

    written: tuple[Written, ...]

    @property
    def paths(self) -> list[Path]:
        return [item.path for item in self.written]

    def __fspath__(self) -> str:
        return str(self.paths[0])

    def __repr__(self) -> str:
        return "\n".join(map(str, self.written))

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
