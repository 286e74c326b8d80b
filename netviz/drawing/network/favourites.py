"""Each unit of a model of images as a strip of the examples that excite it most."""

import numpy as np

from netviz.analysis.inside.record import InsideRecord
from netviz.analysis.model.wiring import DrawnLayer
from netviz.basics.arrays import Array
from netviz.drawing.artists.cells import Cells
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes
from netviz.drawing.network.places import Place
from netviz.drawing.theme import rgba
from netviz.maths.images import resized, shrunk, value_range
from netviz.runfile.inside import favourites_table
from netviz.runfile.run import Run


class FavouriteTiles:
    """Each unit's favourite examples, the strongest first. A unit that none excites stays blank."""

    def __init__(self, canvas: Canvas, run: Run) -> None:
        self._canvas, self._record = canvas, InsideRecord(run)
        self._strips: list[tuple[Cells, Array, Array]] = []
        self._shown = -1

    def add(self, block: DrawnLayer, place: Place) -> None:
        canvas, record, images = self._canvas, self._record, self._record.probe.images
        if not block.layer or block.layer.name not in record.info.layers or block.is_box or images is None:
            return
        table = record.table(favourites_table(record.info.layers.index(block.layer.name)))
        if table is None or block.units.max() >= table.shape[1]:
            return
        half, ys = place.radius, place.ys
        side = max(1, min(max(images.shape[1:3]), round(2 * half * canvas.zoom)))
        pictures = image_bytes(
            resized(shrunk(images, 2 * side), side, side), value_range(images), canvas.theme
        )
        blank = np.broadcast_to(rgba(canvas.theme.faint), (1, side, side, 4))
        area = Rect(place.x - place.reach, ys[0] - half, place.x + place.reach, ys[-1] + half)
        shape, gap = (len(ys) * side, place.stretch * side), min(np.diff(ys), default=0) - 2 * half
        cells = canvas.add(Cells(area, shape, canvas.theme.background, gap, (side, shape[1])), changing=True)
        canvas.free_areas.append(area)
        rows = table.whole[:, block.units, : place.stretch].clip(-1, len(pictures))
        self._strips.append((cells, rows, np.concatenate([pictures, blank])))

    def show(self, t: float) -> None:
        if (moment := self._record.moment(t)) != self._shown:
            self._shown = moment
            for cells, rows, pictures in self._strips:
                cells.colours = pictures[rows[moment]].swapaxes(1, 2).reshape(cells.colours.shape)
