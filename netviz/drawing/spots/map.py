"""The cells of the map."""

from collections.abc import Callable, Mapping

from netviz.analysis.model.graph import MapCell
from netviz.analysis.model.movement import Movement
from netviz.basics.messages import comma_list, first_few, tr, translated
from netviz.drawing.geometry import Rect
from netviz.drawing.spots.spot import Spot, SpotHistory
from netviz.runfile.run import Run


def map_spots(
    run: Run, places: Mapping[MapCell, Rect], moved: Movement, quantity: str, text: Callable[[float], str]
) -> list[Spot]:
    """`text` writes a value as the map does."""
    spots = []
    for cell, rect in sorted(places.items(), key=lambda place: place[0].number):
        values, frozen = moved.values[:, cell.number], moved.frozen[:, cell.number]
        texts = [tr("frozen") if still else text(v) for v, still in zip(values.tolist(), frozen, strict=True)]
        shapes = ["×".join(map(str, p.info.shape)) for p in cell.weights]
        note = comma_list(filter(None, [translated(cell.layer.kind), first_few(shapes, 3)]))
        spots.append(
            Spot("box", rect, SpotHistory(run, cell.title, quantity, moved.steps, values, note, texts))
        )
    return spots
