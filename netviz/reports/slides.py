"""A 16:9 presentation in a theme's colours, laid out in the pixels of a 1280×720 picture."""

from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Emu, Pt

from netviz.drawing.canvas import one_line
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import Theme
from netviz.reports.pictures import is_dark
from netviz.wording.verdict import VerdictTable

SLIDE = Rect(0, 0, 1280, 720)
TITLE = Rect(44, 14, 1040, 60)
"""Where a film has its title, clear of the step counter."""
BODY = SLIDE.inset(44, 84, 44, 30)
PIXEL = 9525
TITLE_ONLY = 5
PLAIN_TABLE = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"
"""Office's "No Style, No Grid"."""

Line = tuple[str, int, str]
"""Text, size in points, and colour."""


class Slides:
    """A presentation being built. python-pptx leaves most of its objects untyped, hence the Any."""

    def __init__(self, title: str, theme: Theme) -> None:
        self._theme = theme
        deck: Any = Presentation()
        self._deck = deck
        _restyle(deck, theme)
        _list_notes_master(deck)
        properties = deck.core_properties
        properties.title, properties.comments, properties.last_modified_by = one_line(title)[:255], "", ""
        properties.created = properties.modified = datetime.now(UTC)

    def add(self, title: str, notes: Sequence[str]) -> None:
        """Start a slide; what follows goes on it."""
        self._slide = self._deck.slides.add_slide(self._deck.slide_layouts[TITLE_ONLY])
        frame = self._slide.shapes.title.text_frame
        frame.text = one_line(title)
        if len(title) > 50:
            frame.paragraphs[0].runs[0].font.size = Pt(max(12, 1300 // len(title)))
        self._slide.notes_slide.notes_text_frame.text = "\n".join(map(one_line, notes))

    def picture(self, data: bytes, alt: str, within: Rect = BODY) -> None:
        """A 16:9 picture fills the slide behind the title, for which it has left room."""
        shapes = self._slide.shapes
        picture = shapes.add_picture(BytesIO(data), 0, 0)
        aspect = picture.image.size[0] / picture.image.size[1]
        _place(picture, SLIDE if abs(aspect - SLIDE.width / SLIDE.height) < 0.01 else within.fit(aspect))
        _describe(picture, alt)
        shapes.title.element.addprevious(picture.element)

    def text(self, rect: Rect, lines: Sequence[Line]) -> None:
        if not lines:
            return
        frame = self._slide.shapes.add_textbox(*_emus(rect)).text_frame
        frame.word_wrap, frame.margin_left, frame.auto_size = True, 0, MSO_AUTO_SIZE.TEXT_TO_FIT_SHAPE
        _write(frame, lines, gap=6)

    def table(self, rect: Rect, table: VerdictTable, alt: str) -> None:
        theme, roomy = self._theme, rect.height / (len(table.rows) + 1) >= 64
        large, small = (24, 14) if roomy else (14, 11)
        rows: list[list[list[Line]]] = [[[], *([(name, small + 3, theme.muted)] for name in table.columns)]]
        for measure, cells in table.rows.items():
            figures = [
                [(c.value, large, theme.text), (c.note, small, theme.muted)] if c else [] for c in cells
            ]
            rows.append([[(measure, small + 3, theme.text)], *figures])
        shape = self._slide.shapes.add_table(len(rows), len(rows[0]), *_emus(rect))
        _describe(shape, alt)
        shape.element.xpath(".//a:tableStyleId")[0].text = PLAIN_TABLE
        for number, row in enumerate(rows):
            for column, lines in enumerate(row):
                cell = shape.table.cell(number, column)
                cell.vertical_anchor, cell.margin_top, cell.margin_bottom = MSO_ANCHOR.MIDDLE, 0, 0
                _write(cell.text_frame, lines or [("", small, theme.muted)], gap=0)
                if number % 2:
                    _fill(cell.fill, theme.tint(theme.faint, 0.55))

    def save(self) -> bytes:
        file = BytesIO()
        self._deck.save(file)
        return file.getvalue()


def _restyle(deck: Any, theme: Theme) -> None:
    """The library's template is 4:3 and white. Changing its master makes the user's own slides match too."""
    master = deck.slide_master
    stretch = SLIDE.width * PIXEL / deck.slide_width
    placed = [
        (s, s.left, s.top, s.width, s.height) for page in (master, *deck.slide_layouts) for s in page.shapes
    ]
    for shape, left, top, width, height in placed:
        shape.left, shape.top, shape.width, shape.height = (
            int(left * stretch),
            top,
            int(width * stretch),
            height,
        )
    deck.slide_width, deck.slide_height = _emus(SLIDE)[2:]
    deck.element.sldSz.attrib.pop("type", None)
    _fill(master.background.fill, theme.background)
    if is_dark(theme):
        master.element.xpath("p:clrMap")[0].attrib.update(
            {"bg1": "dk1", "tx1": "lt1", "bg2": "dk2", "tx2": "lt2"}
        )
    heading = deck.slide_layouts[TITLE_ONLY].placeholders[0]
    _place(heading, TITLE)
    heading.text_frame.margin_left = 0
    master.element.xpath("p:txStyles/p:titleStyle/a:lvl1pPr")[0].set("algn", "l")
    master.element.xpath("p:txStyles/p:titleStyle//a:defRPr")[0].attrib.update({"sz": "2600", "b": "1"})


def _list_notes_master(deck: Any) -> None:
    """PowerPoint lists it in the presentation, and python-pptx does not."""
    link = deck.part.relate_to(deck.part.notes_master_part, RELATIONSHIP_TYPE.NOTES_MASTER)
    listing = f'<p:notesMasterIdLst {nsdecls("p", "r")}><p:notesMasterId r:id="{link}"/></p:notesMasterIdLst>'
    deck.element.sldMasterIdLst.addnext(parse_xml(listing))


def _write(frame: Any, lines: Sequence[Line], gap: float) -> None:
    for number, (text, size, colour) in enumerate(lines):
        paragraph = frame.add_paragraph() if number else frame.paragraphs[0]
        paragraph.space_after = Pt(gap)
        run = paragraph.add_run()
        run.text, run.font.size = one_line(text), Pt(size)
        _fill(run.font.fill, colour)


def _fill(fill: Any, colour: str) -> None:
    fill.solid()
    fill.fore_color.rgb = RGBColor.from_string(colour[1:])  # type: ignore[no-untyped-call]


def _describe(shape: Any, alt: str) -> None:
    shape.element.xpath(".//p:cNvPr")[0].set("descr", one_line(alt))


def _place(shape: Any, rect: Rect) -> None:
    shape.left, shape.top, shape.width, shape.height = _emus(rect)


def _emus(rect: Rect) -> list[Emu]:
    return [Emu(round(length * PIXEL)) for length in (rect.left, rect.top, rect.width, rect.height)]
