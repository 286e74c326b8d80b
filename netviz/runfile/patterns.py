"""Choosing layers by name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from netviz.errors import NetvizError
from netviz.words import first_few


def split_patterns(patterns: str | Iterable[str]) -> tuple[str, ...]:
    """One text of patterns with commas between them, or several such texts."""
    texts = [patterns] if isinstance(patterns, str) else patterns
    return tuple(part.strip() for text in texts for part in text.split(",") if part.strip())


def matches(name: str, patterns: str | Iterable[str]) -> bool:
    """Whether a shell-style pattern fits the layer or a module around it: `encoder` takes `encoder.0`."""
    return any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}.*") for p in split_patterns(patterns))


def no_match(patterns: Iterable[str], names: Iterable[str]) -> NetvizError:
    some = first_few(list(dict.fromkeys(names)), 12)
    return NetvizError(f"No layer matches {','.join(patterns)!r}. The layers are {some}.")


def is_chosen(name: str, title: str, patterns: Sequence[str]) -> bool:
    """A viewer may also ask for a layer by the title that the picture gives it."""
    return matches(name, patterns) or title in patterns
