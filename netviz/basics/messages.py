"""Messages, counts, sizes and names as people read them.

Every sentence of a picture, page or deck is written whole inside `tr` or `tr_count`, and is looked up in
one gettext catalogue. Errors and other text for the terminal are plain English.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from gettext import NullTranslations, translation
from pathlib import Path

catalogue = ContextVar("catalogue", default=NullTranslations())  # noqa: B039 (it holds no state)

LOCALES = Path(__file__).parents[1] / "locale"
_HAN, _FULL_WIDTH = re.compile("[\u4e00-\u9fff]"), re.compile("[\u3001\u3002\uff01-\uff1f]")


@contextmanager
def language(code: str) -> Iterator[None]:
    """Put messages into this language for the length of a block. English needs no catalogue."""
    token = catalogue.set(catalogue.get() if code == "en" else translation("netviz", LOCALES, [code]))
    try:
        yield
    finally:
        catalogue.reset(token)


def tr(message: str, /, **values: object) -> str:
    """A message from the catalogue, with its `{placeholders}` filled in."""
    return filled(message, **values)


def filled(stored: str, /, **values: object) -> str:
    """Translate and fill in a message that was marked `translatable`, as `tr` does for a literal."""
    message = translated(stored)
    if message == stored:
        return message.format(**values)
    return reduce(_joined, (piece.format(**values) for piece in re.split(r"(\{\w[^{}]*\})", message)))


def _joined(left: str, right: str) -> str:
    """Join two pieces of a translation.

    Chinese has a space beside a Latin word or a number, and none beside its own punctuation.
    """
    if _FULL_WIDTH.match(left[-1:]) or _FULL_WIDTH.match(right.lstrip(" ")):
        return left.rstrip(" ") + right.lstrip(" ")
    seam = left[-1:] + right[:1]
    is_mixed = len(seam) == 2 and seam.isalnum() and len(_HAN.findall(seam)) == 1
    return f"{left} {right}" if is_mixed else left + right


def tr_count(one: str, many: str, count: int, /, **values: object) -> str:
    """The form of a message that suits `count`, which is also a placeholder."""
    return catalogue.get().ngettext(one, many, count).format(count=count, **values)


def translatable(message: str) -> str:
    """Mark a message that is stored now, and `translated` when it is shown."""
    return message


def translated(stored: str) -> str:
    return stored and catalogue.get().gettext(stored)  # the empty message is the catalogue's header


def _as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


spelling = ContextVar("spelling", default=_as_keyword)
"""How options are named to the user. The command line sets its own way."""


def keyword(name: str, value: object = None) -> str:
    """An option, with or without a value, as the caller would write it."""
    return spelling.get()(name, value)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str]) -> str:
    """The items joined with "and", such as "loss and accuracy"."""
    return tr(" and ").join(items)


def comma_list(items: Iterable[str]) -> str:
    """The items joined with the language's own comma, such as "8 → 8 → 5, sigmoid"."""
    return tr(", ").join(items)


def name_list(names: Sequence[str], most: int) -> str:
    """The first few names, for a sentence in the reader's language."""
    text = names[0] if names else ""
    for name in names[1:most]:
        text = tr("{names}, {name}", names=text, name=name)
    return tr("{names}, ...", names=text) if len(names) > most else text


def sentences(items: Iterable[str]) -> str:
    """Join sentences with spaces. A Chinese full stop brings its own."""
    return " ".join(items).replace("。 ", "。")


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 layer" or "1,200 layers"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Sequence[object], most: int) -> str:
    return ", ".join(map(str, names[:most])) + (", ..." if len(names) > most else "")


def printable(text: str) -> str:
    """The text with spaces for its control characters, which a terminal would take for commands."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def file_size(size: float) -> str:
    """A number of bytes, in powers of 1,000."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"
