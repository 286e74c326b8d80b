"""The presentation that slides are added to. python-pptx has few types, hence the Any."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from math import sqrt
from pathlib import Path
from typing import Any

from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import CONTENT_TYPE
from pptx.package import Package

from netviz.basics.files import check_unpacked_size
from netviz.drawing.canvas import Canvas, one_line
from netviz.drawing.geometry import Rect
from netviz.drawing.header import header_lines
from netviz.errors import NetvizError
from netviz.options import MAX_ASPECT, SLIDE_AREA, Options
from netviz.reports.decks.background import background_colour

PIXEL = 9525
TITLE_ONLY = 5
OWN_TITLE, OFFICE_TITLE = 26, 44
"""The points of a title in a blank deck, and in a template that does not say."""
COUNTER = 200
"""The width that a film's step counter needs beside the title."""
MOST_TEMPLATE_BYTES = 500_000_000
TITLES = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE)
FOOTERS = (PP_PLACEHOLDER.DATE, PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.SLIDE_NUMBER)


@dataclass(frozen=True)
class Base:
    """A presentation, and the layout of the slides to add to it.

    Its rectangles are in the pixels of a slide with the area of 1280×720.
    """

    deck: Any
    layout: Any
    title: Rect
    title_size: float
    """In points, on such a slide."""
    body: Rect
    picture: Rect
    """What a picture fills: the body, or the whole slide behind the title."""
    options: Options
    """For such a picture."""

    @property
    def unit(self) -> float:
        return _unit(self.deck)


def blank(title: str, options: Options) -> Base:
    """A new deck in the pictures' shape and colours, set in the master so that a user's slides match too."""
    deck: Any = Presentation()
    canvas, master = Canvas(options), deck.slide_master
    page, margins = (rect.scaled(canvas.points) for rect in (canvas.rect, canvas.page))
    size = round(page.width * PIXEL), round(page.height * PIXEL)
    across, down = size[0] / deck.slide_width, size[1] / deck.slide_height
    shapes = [shape for layout in (master, *deck.slide_layouts) for shape in layout.shapes]
    for shape, rect in [(shape, _rect(shape, 1)) for shape in shapes]:
        place(shape, Rect(rect.left * across, rect.top * down, rect.right * across, rect.bottom * down), 1)
    deck.slide_width, deck.slide_height = size
    deck.element.sldSz.attrib.pop("type", None)
    fill(master.background.fill, canvas.theme.background)
    if canvas.theme.is_dark:
        master.element.xpath("p:clrMap")[0].attrib.update(
            {"bg1": "dk1", "tx1": "lt1", "bg2": "dk2", "tx2": "lt2"}
        )

    middle = margins.top + header_lines(canvas).first * canvas.points + 2
    heading = Rect(margins.left, middle - 26, margins.right - COUNTER, middle + 26)
    layout = deck.slide_layouts[TITLE_ONLY]
    place(layout.placeholders[0], heading, PIXEL)
    layout.placeholders[0].text_frame.margin_left = 0
    master.element.xpath("p:txStyles/p:titleStyle/a:lvl1pPr")[0].set("algn", "l")
    master.element.xpath("p:txStyles/p:titleStyle//a:defRPr")[0].attrib.update(
        {"sz": f"{OWN_TITLE}00", "b": "1"}
    )
    properties = deck.core_properties
    properties.title, properties.comments, properties.last_modified_by = one_line(title)[:255], "", ""
    properties.created = properties.modified = datetime.now(UTC)
    return Base(
        deck, layout, heading, OWN_TITLE, page.inset(44, 84, 44, 30), page, replace(options, title="")
    )


def from_template(path: Path, options: Options) -> Base:
    """A template with its plainest titled layout. Pictures fill its body, in its background's colour."""
    deck = _open(path)
    has_size = deck.slide_width and deck.slide_height
    if not (has_size and 1 / MAX_ASPECT <= deck.slide_width / deck.slide_height <= MAX_ASPECT):
        raise NetvizError(f"{path} needs slides of which one side is at most {MAX_ASPECT} times the other.")
    unit = _unit(deck)
    page = Rect(0, 0, deck.slide_width / unit, deck.slide_height / unit)
    # The last slide's master is the one in use, where there are several.
    master = deck.slides[-1].slide_layout.slide_master if len(deck.slides) else deck.slide_master
    layouts = [layout for own in (master, *deck.slide_masters) for layout in own.slide_layouts]
    titles = [(layout, _placeholders(layout, unit, TITLES)) for layout in layouts]
    usable = [
        (layout, found[0]) for layout, found in titles if found and found[0].bottom < 0.36 * page.height
    ]
    if not usable:
        raise NetvizError(f"{path} has no slide layout with a title at its top. Add one, such as Title Only.")
    layout, title = min(usable, key=lambda pair: len(list(pair[0].iter_cloneable_placeholders())))

    body = _body(layout, title, page, unit)
    background = options.background or background_colour(layout)
    return Base(
        deck,
        layout,
        title,
        _title_size(layout) * PIXEL / unit,
        body,
        body,
        replace(options, title="", background=background).for_part(body.width, body.height),
    )


def _open(path: Path) -> Any:
    try:
        check_unpacked_size(path, MOST_TEMPLATE_BYTES)
        part: Any = Package.open(str(path)).main_document_part
        part._content_type = CONTENT_TYPE.PML_PRESENTATION_MAIN  # a .potx differs in nothing else
        return part.presentation
    except NetvizError:
        raise
    except OSError as error:
        raise NetvizError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # python-pptx passes on whatever its zip and XML readers raise
        raise NetvizError(
            f"Cannot read {path}: it is damaged, has a password, or is no .pptx or .potx."
        ) from error


def _body(layout: Any, title: Rect, page: Rect, unit: float) -> Rect:
    """Where the master puts its text, which is clear of its logos and footers."""
    texts = _placeholders(layout.slide_master, unit, (PP_PLACEHOLDER.BODY,))
    text = texts[0] if texts else page.inset(44, 0, 44, 44)
    body = Rect(text.left, title.bottom + 6, text.right, text.bottom)
    if body.width < 0.6 * page.width or body.height < 0.6 * page.height:
        footers = [rect.top for rect in _placeholders(layout, unit, FOOTERS) if rect.top > 0.8 * page.height]
        body = Rect(44, body.top, page.right - 44, min(footers, default=page.bottom - 30))
    return Rect(
        max(0, body.left), max(0, body.top), min(page.right, body.right), min(page.bottom, body.bottom)
    )


def _title_size(layout: Any) -> float:
    """The points that a title inherits from its layout, or else from the master."""
    master = layout.slide_master.element
    own = ".//p:sp[.//p:ph[@type='title' or @type='ctrTitle']]//a:lvl1pPr/a:defRPr/@sz"
    sizes = layout.element.xpath(own) + master.xpath(own)
    sizes += master.xpath("p:txStyles/p:titleStyle/a:lvl1pPr/a:defRPr/@sz")
    return int(sizes[0]) / 100 if sizes and sizes[0].isdecimal() else OFFICE_TITLE


def _placeholders(layout: Any, unit: float, kinds: tuple[PP_PLACEHOLDER, ...]) -> list[Rect]:
    shapes = (shape for shape in layout.placeholders if shape.placeholder_format.type in kinds)
    return [_rect(shape, unit) for shape in shapes if None not in (shape.left, shape.height)]


def _unit(deck: Any) -> float:
    return sqrt(deck.slide_width * deck.slide_height / SLIDE_AREA)


def _rect(shape: Any, unit: float) -> Rect:
    return Rect(shape.left, shape.top, shape.left + shape.width, shape.top + shape.height).scaled(1 / unit)


def lengths(rect: Rect, unit: float) -> list[int]:
    return [round(length * unit) for length in (rect.left, rect.top, rect.width, rect.height)]


def place(shape: Any, rect: Rect, unit: float) -> None:
    shape.left, shape.top, shape.width, shape.height = lengths(rect, unit)


def fill(own: Any, colour: str) -> None:
    own.solid()
    own.fore_color.rgb = RGBColor.from_string(colour[1:])  # type: ignore[no-untyped-call]
