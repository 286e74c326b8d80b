"""Slides with a title, notes, and pictures, films, text or a table."""

import unicodedata
from collections.abc import Sequence
from io import BytesIO
from math import ceil, sqrt
from pathlib import Path
from typing import Any

from pptx.enum.lang import MSO_LANGUAGE_ID
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

from netviz.basics.messages import tr
from netviz.drawing.canvas import one_line
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import choose_theme
from netviz.options import Options
from netviz.reports.decks.base import PIXEL, blank, fill, from_template, lengths
from netviz.wording.verdict import VerdictTable

PLAIN_TABLE = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"
"""Office's "No Style, No Grid"."""
LARGE = 17
"""The points that are at least 22 pixels."""
POINT, LEADING, GAP = 4 / 3, 1.25, 6

type Line = tuple[str, int, str]
"""Text, size in points, and colour."""


class Slides:
    """A presentation being built."""

    def __init__(self, title: str, options: Options, template: Path | None) -> None:
        self._base = base = from_template(template, options) if template else blank(title, options)
        self.body, self.options, self.theme = base.body, base.options, choose_theme(base.options)
        self._least = LARGE if options.text == "large" else 11
        self.added = 0
        """The number of slides, without those that the template had."""
        _list_notes_master(base.deck)

    def add(self, title: str, notes: Sequence[str]) -> None:
        """Start a slide; what follows goes on it."""
        base = self._base
        self._slide = slide = base.deck.slides.add_slide(base.layout)
        self.added += 1
        heading = slide.shapes.title
        for other in [shape for shape in slide.placeholders if shape != heading]:
            other.element.getparent().remove(other.element)
        run = _run(heading.text_frame.paragraphs[0], title)
        fitting = _title_points(title, base.title)
        if fitting < base.title_size:
            run.font.size = self._size(min(fitting, 32))
        if slide.notes_slide.notes_text_frame is not None:
            slide.notes_slide.notes_text_frame.text = "\n".join(map(one_line, notes))
        for section in base.deck.element.xpath("p:extLst//*[local-name()='section'][last()]/*[1]"):
            section.append(section.makeelement(section.tag.removesuffix("Lst"), id=str(slide.slide_id)))

    def picture(self, data: bytes, alt: str, rect: Rect | None = None) -> None:
        """Add a picture that was drawn for `rect`, or else with `self.options`."""
        self._put(self._slide.shapes.add_picture(BytesIO(data), *self._lengths(rect)), alt)

    def video(self, mp4: bytes, poster: bytes, alt: str) -> None:
        shapes = self._slide.shapes
        self._put(shapes.add_movie(BytesIO(mp4), *self._lengths(None), BytesIO(poster), "video/mp4"), alt)

    def height(self, lines: Sequence[Line], width: float) -> float:
        """About how much room these lines need."""
        sizes = [(text, POINT * max(size, self._least)) for text, size, _ in lines]
        return sum(
            ceil(_ems(text) * size / (width - 10)) * LEADING * size + POINT * GAP for text, size in sizes
        )

    def text(self, rect: Rect, lines: Sequence[Line]) -> None:
        """Add a text box. Its lines are smaller where they would not fit, down to the least size."""
        if not lines:
            return
        shrink = sqrt(min(1, rect.height / max(1, self.height(lines, rect.width))))
        frame = self._slide.shapes.add_textbox(*self._lengths(rect)).text_frame
        frame.word_wrap, frame.margin_left, frame.auto_size = True, 0, MSO_AUTO_SIZE.NONE
        self._write(frame, [(text, int(size * shrink), colour) for text, size, colour in lines], GAP)

    def table(self, rect: Rect, table: VerdictTable, alt: str) -> None:
        theme = self.theme
        pitch = rect.height / (len(table.rows) + 1)
        column_width = rect.width / (len(table.columns) + 1)
        large, small = (24, 14) if pitch >= 72 else (14, 11)
        has_notes = pitch >= 2 * POINT * LEADING * self._least and column_width > 12 * self._least
        lines_per_cell = 2 if has_notes else 1
        rows: list[list[list[Line]]] = [[[], *([(name, small + 3, theme.muted)] for name in table.columns)]]
        for measure, cells in table.rows.items():
            figures = [
                [(c.value, large, theme.text), (c.note, small, theme.muted)] if c else [] for c in cells
            ]
            rows.append([[(measure, small + 3, theme.text)], *(lines[:lines_per_cell] for lines in figures)])
        shape = self._slide.shapes.add_table(len(rows), len(rows[0]), *self._lengths(rect))
        _describe(shape, alt)
        shape.element.xpath(".//a:tableStyleId")[0].text = PLAIN_TABLE
        for number, row in enumerate(rows):
            for column, lines in enumerate(row):
                cell = shape.table.cell(number, column)
                cell.vertical_anchor, cell.margin_top, cell.margin_bottom = MSO_ANCHOR.MIDDLE, 0, 0
                self._write(cell.text_frame, lines or [("", small, theme.muted)], gap=0)
                if number % 2:
                    fill(cell.fill, theme.tint(theme.faint, 0.55))

    def save(self) -> bytes:
        file = BytesIO()
        self._base.deck.save(file)
        return file.getvalue()

    def _lengths(self, rect: Rect | None) -> list[int]:
        return lengths(rect or self._base.picture, self._base.unit)

    def _size(self, points: float) -> Pt:
        """A font size, scaled for a template whose slides are smaller or larger than 13⅓ inches."""
        return Pt(ceil(2 * max(points, self._least) * self._base.unit / PIXEL - 0.01) / 2)

    def _put(self, shape: Any, alt: str) -> None:
        _describe(shape, alt)
        if not self.options.framed:  # it fills the slide, and has left room for the title
            self._slide.shapes.title.element.addprevious(shape.element)

    def _write(self, frame: Any, lines: Sequence[Line], gap: float) -> None:
        for number, (text, size, colour) in enumerate(lines):
            paragraph = frame.add_paragraph() if number else frame.paragraphs[0]
            paragraph.space_after = Pt(gap * self._base.unit / PIXEL)
            run = _run(paragraph, text)
            run.font.size = paragraph.font.size = self._size(size)
            fill(run.font.fill, colour)


def _run(paragraph: Any, text: str) -> Any:
    """Add text to a paragraph, marked with the language, which decides the forms of Chinese characters."""
    run = paragraph.add_run()
    run.text = one_line(text)
    run.font.language_id = MSO_LANGUAGE_ID.from_xml(tr("en-GB"))
    return run


def _title_points(title: str, rect: Rect) -> float:
    """The largest size at which a title fits its place, on one line or else on two."""
    room = rect.width - 20
    width_per_point = 1.15 * POINT * _ems(title) or 1
    on_one_line = room / width_per_point
    two_lines_across = 2 * on_one_line / 1.1  # a break between words wastes some room
    two_lines_down = rect.height / POINT / 2.4
    return max(on_one_line, min(two_lines_across, two_lines_down))


def _ems(text: str) -> float:
    return sum(1 if unicodedata.east_asian_width(letter) in "WF" else 0.52 for letter in text)


def _list_notes_master(deck: Any) -> None:
    """List the notes master in the presentation, as PowerPoint does and python-pptx does not."""
    if not deck.element.xpath("p:notesMasterIdLst"):
        link = deck.part.relate_to(deck.part.notes_master_part, RELATIONSHIP_TYPE.NOTES_MASTER)
        listing = (
            f'<p:notesMasterIdLst {nsdecls("p", "r")}><p:notesMasterId r:id="{link}"/></p:notesMasterIdLst>'
        )
        deck.element.sldMasterIdLst.addnext(parse_xml(listing))


def _describe(shape: Any, alt: str) -> None:
    shape.element.xpath(".//p:cNvPr")[0].set("descr", one_line(alt))
