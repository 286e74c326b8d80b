"""Fonts that can draw a given text, and the room that it takes in them."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

SANS, MONO = "DejaVu Sans", "DejaVu Sans Mono"


def font(text: str, size: float, *, bold: bool = False, mono: bool = False) -> FontProperties:
    families = [MONO, SANS] if mono else [SANS]
    if not text.isascii():
        families += dict.fromkeys(filter(None, map(_family_with, text)))
    # The generic name is for SVG viewers that lack DejaVu.
    return FontProperties(family=[*families, "sans-serif"], size=size, weight="bold" if bold else "normal")


def advance(ruler: RendererAgg, text: str, properties: FontProperties) -> float:
    """The pixels that a text moves the pen. Extents cover only ink, so it is measured between two bars."""
    between, bars = (
        ruler.get_text_width_height_descent(s, properties, False)[0] for s in (f"|{text}|", "||")
    )
    return float(between - bars)


@cache
def _family_with(character: str) -> str | None:
    """An installed family to fall back on, if DejaVu lacks this character."""
    if font_manager.get_font(font_manager.findfont(SANS)).get_char_index(ord(character)):
        return None
    for path in _installed():
        with suppress(RuntimeError, OSError):  # bitmap and damaged fonts
            face = font_manager.get_font(path)
            if face.scalable and face.get_char_index(ord(character)):
                return _register(path)
    return None


@cache
def _installed() -> list[str]:
    """Asks the system, because matplotlib's own list misses fonts installed after it was made."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), path))


@cache
def _register(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return font_manager.get_font(path).family_name
