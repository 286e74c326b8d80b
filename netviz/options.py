"""Every choice about a picture or a film, with its default and its limits."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import sqrt
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from netviz.basics.messages import keyword
from netviz.errors import NetvizError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from netviz.runfile.run import Run

SHAPES = {
    "16:9": (1280, 720),
    "4:3": (1024, 768),
    "square": (1080, 1080),
    "portrait": (720, 1280),
    "720p": (1280, 720),
    "1080p": (1920, 1080),
    "4k": (3840, 2160),
}
PAPER_SHAPES = {"column": "3.3x2.4in", "page": "6.9x3.6in"}
PAPER_DPI = 300
UNITS_IN_AN_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}
WIDEST_COLUMN = 4.2
"""In inches."""
BYTES_IN = {"k": 1000, "m": 1000**2, "g": 1000**3}
ThemeName = Literal["dark", "light"]
PaletteName = Literal["magenta-green", "colorblind"]
Pace = Literal["adaptive", "even"]
Edges = Literal["weights", "change", "gradients", "outputs"]
Nodes = Literal["biases", "activations"]
TextSize = Literal["normal", "large"]
Language = Literal["en", "zh"]
Seeds = Literal["mean", "each"]
_KINDS = {
    "seeds": Seeds,
    "text": TextSize,
    "lang": Language,
    "theme": ThemeName,
    "palette": PaletteName,
    "pace": Pace,
    "edges": Edges,
    "nodes": Nodes,
}
CHOICES = {name: get_args(kind) for name, kind in _KINDS.items()}
FOLDER = Path("outputs")
LOOKS_INSIDE = ("inside", "attention", "histograms")
PANELS = (
    "network",
    "map",
    "depth",
    "space",
    "answers",
    "examples",
    "landscape",
    *LOOKS_INSIDE,
    "loss",
    "accuracy",
)
MIN_SIDE, MAX_SIDE, MAX_ASPECT = 160, 4096, 2.5
SLIDE_AREA = 1280 * 720
MAX_FRAMES = 100_000


type Draw = Callable[[Axes, Run, int], object]
"""A panel of the user's own: `draw(ax, run, step)`."""
type PanelChoice = str | Draw


@dataclass(frozen=True)
class Options:
    """The choices for one picture or film, once they are checked. `netviz.render` describes each."""

    size: tuple[int, int] = (1280, 720)
    fps: float = 25
    duration: float = 12
    theme: ThemeName = "dark"
    palette: PaletteName = "magenta-green"
    text: TextSize = "normal"
    lang: Language = "en"
    background: str | None = None
    title: str | None = None
    color_limit: float | Literal["auto"] = "auto"
    pace: Pace = "adaptive"
    edges: Edges = "weights"
    nodes: Nodes = "biases"
    example: str | int | None = None
    max_units: int | None = None
    layers: tuple[str, ...] | None = None
    metrics: tuple[str, ...] | None = None
    main: PanelChoice | None = None
    panels: tuple[PanelChoice, ...] | None = None
    seeds: Seeds = "mean"
    captions: bool = True
    bare: bool = False
    max_file_size: int | None = None
    at: tuple[int | Literal["last"], ...] | None = None
    slide_share: float = 1
    """The share of a slide's area that the picture will fill. Only `for_part` sets it."""
    on_paper: bool = False
    """The size was given as lengths, and has PAPER_DPI pixels to the inch."""

    @property
    def framed(self) -> bool:
        """Whether the picture goes under a slide's own title."""
        return self.slide_share < 1

    @property
    def compact(self) -> bool:
        """Whether the picture has less room than usual for its text."""
        return self.text == "large" or self.framed or self.on_paper

    def for_part(self, width: float, height: float, detail: float | None = None) -> Options:
        """The options for a picture that gets this much of a 1280×720 slide.

        `detail` is its pixels for each of the slide's.
        """
        detail = detail or sqrt(self.size[0] * self.size[1] / SLIDE_AREA)
        size = 2 * round(width * detail / 2), 2 * round(height * detail / 2)
        return replace(self, size=size, on_paper=False, slide_share=width * height / SLIDE_AREA)

    @property
    def frames(self) -> int:
        return max(1, round(self.fps * self.duration))


def parse_options(**given: Any) -> Options:
    """Check options, given as Python values or as typed after a flag. None means the default."""
    values = {}
    for name, value in given.items():
        if value is not None:
            read, expected = _READERS[name]
            try:
                values[name] = read(value)
            except ValueError, TypeError, OverflowError:
                raise NetvizError(f"{keyword(name)} must be {expected}, not {value!r}.") from None
    if _lengths(given.get("size")):
        is_bare = values.get("bare") or "title" not in values
        values = _paper_defaults(values) | values | {"bare": is_bare}
    options = Options(**values)
    if options.frames > MAX_FRAMES:
        raise NetvizError(
            f"{keyword('fps')} × {keyword('duration')} is {options.frames:,} frames; the limit is "
            f"{MAX_FRAMES:,}."
        )
    return options


def _paper_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """The defaults of a figure for a paper: it is on white, and a column holds one panel."""
    found: dict[str, Any] = {"on_paper": True}
    if "theme" not in values:
        found["background"] = "#ffffff"
    if values["size"][0] < WIDEST_COLUMN * PAPER_DPI and "metrics" not in values:
        found["panels"] = ()
    return found


def _lengths(size: object) -> re.Match[str] | None:
    text = PAPER_SHAPES.get(str(size).lower(), str(size).lower())
    return re.fullmatch(rf"([\d.]+)[x×]([\d.]+) ?({'|'.join(UNITS_IN_AN_INCH)})", text)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _number(value: Any, low: float, high: float) -> float:
    _require(low <= float(value) <= high)
    return float(value)


def _whole(value: Any, low: float, high: float) -> int:
    _require(_number(value, low, high).is_integer())
    return int(float(value))


def _size(value: Any) -> tuple[int, int]:
    if lengths := _lengths(value):
        width, height, unit = lengths.groups()
        value = [round(float(side) / UNITS_IN_AN_INCH[unit] * PAPER_DPI) for side in (width, height)]
    elif isinstance(value, str):
        value = SHAPES.get(value.lower()) or re.split("[x×]", value.lower())
    width, height = (_whole(side, MIN_SIDE, MAX_SIDE) for side in value)
    _number(width / height, 1 / MAX_ASPECT, MAX_ASPECT)
    return width, height


def _bytes(value: Any) -> int:
    text = str(value).lower().removesuffix("b")
    prefix = text[-1:]
    count = float(text[:-1]) * BYTES_IN[prefix] if prefix in BYTES_IN else float(text)
    return int(_number(count, 1, 1e15))


def _names(value: str | Iterable[Any]) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (value.split(",") if isinstance(value, str) else value))
    _require(all(names))
    return tuple(dict.fromkeys(names))


def _panel(value: Any) -> PanelChoice:
    _require(callable(value) or (isinstance(value, str) and value.strip()))
    return value.strip() if isinstance(value, str) else value


def _panels(value: Any) -> tuple[PanelChoice, ...]:
    if isinstance(value, str):
        return () if value == "none" else _names(value)
    panels = [_panel(panel) for panel in ([value] if callable(value) else value)]
    return tuple(panel for n, panel in enumerate(panels) if panel not in panels[:n])


def _steps(value: Any) -> tuple[int | str, ...]:
    names = _names([value] if isinstance(value, Integral) else value)
    _require(names)
    return tuple(name if name == "last" else _whole(name, 0, 1e18) for name in names)


def _colour(value: Any) -> str:
    from matplotlib.colors import to_hex

    return to_hex(f"#{value}" if re.fullmatch("[0-9a-fA-F]{6}", str(value)) else value)


type Reader = tuple[Callable[[Any], Any], str]


def _choice(choices: tuple[str, ...]) -> Reader:
    return lambda value: choices[choices.index(value)], " or ".join(choices)


_READERS: dict[str, Reader] = {
    **{name: _choice(choices) for name, choices in CHOICES.items()},
    "size": (
        _size,
        f"{', '.join(SHAPES)} or WIDTHxHEIGHT with sides of {MIN_SIDE} to {MAX_SIDE} pixels, "
        f"one at most {MAX_ASPECT} times the other, or for a paper column, page or lengths such as 85x60mm",
    ),
    "fps": (lambda value: _number(value, 1, 120), "a number from 1 to 120"),
    "duration": (lambda value: _number(value, 0.01, MAX_FRAMES), "a positive number of seconds"),
    "background": (_colour, 'a colour such as "#0b1e3a" or white'),
    "title": (str, "text"),
    "color_limit": (
        lambda value: value if value == "auto" else _number(value, 1e-30, 1e30),
        "auto or a positive number",
    ),
    "example": (
        lambda value: value if isinstance(value, str) else _whole(value, 0, 1e18),
        "a name or an index",
    ),
    "max_units": (lambda value: _whole(value, 1, 1e9), "a whole number from 1"),
    "layers": (_names, "name patterns separated by commas"),
    "metrics": (_names, "metric names separated by commas"),
    "main": (_panel, "the name of one panel or metric"),
    "panels": (_panels, "none, or names of panels and metrics"),
    "captions": (bool, "True or False"),
    "bare": (bool, "True or False"),
    "max_file_size": (_bytes, "a size such as 2MB or 500kB"),
    "at": (_steps, "steps separated by commas, such as 0,500,last"),
}
