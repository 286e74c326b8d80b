"""The names on a map: of rows, of blocks and of single cells, as many as there is room for."""

from itertools import groupby

from netviz.analysis.model.blocks import Block, short_roles
from netviz.analysis.model.graph import MapCell
from netviz.drawing.canvas import Canvas, short_name
from netviz.drawing.fonts import broken_into_lines
from netviz.drawing.geometry import Rect
from netviz.drawing.map.places import LINE, Band, MapPlaces
from netviz.drawing.map.rows import pieces

LEADING, MOST_LINES = 15, 3
NARROW = 40
"""A name may reach over its neighbours in narrower columns than this, and those then go without."""


def draw_names(canvas: Canvas, places: MapPlaces) -> None:
    lists = short_roles(block.path[:-1] for band in places.bands for block in band.sections if block.path[1:])
    for band in places.bands:
        for section, (x, width) in band.gutters.items():
            for row, name in section.names().items():
                if row or band.pitch >= 26:
                    y = band.y + row * band.pitch if row else band.y - 11
                    canvas.text(x, y, short_name(canvas, name, width - 10), align="right")
        _name_singles(canvas, places, band)
        if band.headroom and band.sections:
            _name_blocks(canvas, places, band, lists)


def _name_singles(canvas: Canvas, places: MapPlaces, band: Band) -> None:
    taken: list[Rect] = []
    for column, (left, right) in zip(band.columns, band.spans, strict=True):
        ceiling = band.rect.top - band.headroom
        cells: list[MapCell] = column if isinstance(column, list) else []
        for cell in sorted(cells, key=lambda cell: places.cells[cell].y):
            rect, narrow = places.cells[cell], right - left < NARROW
            room, ceiling = min(MOST_LINES, int((rect.top - ceiling) // LEADING)), rect.bottom
            name, width = places.names[cell], right - left + band.air - 2
            lines = [name] if narrow or not room else _broken(places, name, width, room)
            narrow = narrow or max(map(places.measure, lines)) > width
            if not room or (narrow and band.sections):
                continue
            half = max(map(places.measure, lines)) / 2
            spread = half + (8 if narrow else 0)
            area = Rect(rect.x - spread, rect.top - len(lines) * LEADING, rect.x + spread, rect.top - 3)
            inside = band.rect.left - 20 < rect.x - half and rect.x + half < band.rect.right + 20
            if inside and not any(area.overlaps(other) for other in taken):
                taken.append(area)
                for n, line in enumerate(reversed(lines)):
                    canvas.text(rect.x, rect.top - 9 - n * LEADING, line, align="center")


def _broken(places: MapPlaces, name: str, width: float, most: int) -> list[str]:
    """A name in lines. If those are too many, it loses words at the end that leaves it unlike the others."""
    words = pieces(name)
    others = [other for other in places.names.values() if other != name]
    for lost in range(len(words)):
        for kept in (words[lost:], words[: len(words) - lost]):
            lines = _lines(places, kept, width)
            if len(lines) <= most and not (lost and any("".join(lines) in other for other in others)):
                return lines
    return [name]


def _lines(places: MapPlaces, words: list[str], width: float) -> list[str]:
    lines = broken_into_lines(words, width, places.measure)
    return [*lines[:-1], lines[-1].rstrip("._")]


def _name_blocks(canvas: Canvas, places: MapPlaces, band: Band, lists: dict[tuple[str, ...], str]) -> None:
    """Name each block if all names fit, and else each list of blocks with their numbers."""
    blocks = [(c, span) for c, span in zip(band.columns, band.spans, strict=True) if isinstance(c, Block)]
    groups = [([".".join(b.path[-2:]) if b.path[-1].isdecimal() else b.path[-1]], span) for b, span in blocks]
    repeated = len({names[0] for names, _ in groups}) < len(groups)
    if repeated or any(places.measure(names[0]) > right - left - 5 for names, (left, right) in groups):
        groups = []
        for parent, members in groupby(blocks, lambda pair: pair[0].path[:-1] or pair[0].path):
            own, spans = zip(*members, strict=True)
            first, last = own[0].path[-1], own[-1].path[-1]
            name = lists.get(parent, "") if own[0].path[1:] else first
            numbers = first if len(own) == 1 else f"{first}–{last}"
            is_name_enough = name == numbers or (len(own) <= 2 and first.isdecimal())
            wordings = [name] if is_name_enough else [f"{name} {numbers}", name]
            groups.append((wordings, (spans[0][0], spans[-1][1])))
    y = band.y - band.pitch * (max(len(section.above) for section in band.sections.values()) + 0.5) - LINE / 2
    for wordings, (left, right) in groups:
        room = right - left - 4
        fitting = next((wording for wording in wordings if places.measure(wording) <= room), wordings[-1])
        name = short_name(canvas, fitting, room)
        if not name.endswith("…"):
            canvas.text((left + right) / 2, y, name, colour=canvas.theme.text, align="center")
