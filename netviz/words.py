"""Counts, sizes, lists and names as people write them."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 layer" or "1,200 layers"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(names: Sequence[object], most: int) -> str:
    return ", ".join(map(str, names[:most])) + ", ..." * (len(names) > most)


def printable(text: str) -> str:
    """A run may come from anyone, and control characters would be commands to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def file_size(size: float) -> str:
    """A number of bytes, in powers of 1,000."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
