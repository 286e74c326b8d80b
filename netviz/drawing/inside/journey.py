"""The panel `inside`: one image on its way through the model."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from netviz.analysis.inside.journey import Joins, Journey, Stage
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.artists.cells import Cells
from netviz.drawing.artists.shapes import Shapes
from netviz.drawing.artists.strokes import Strokes
from netviz.drawing.canvas import Canvas, short_name
from netviz.drawing.geometry import Rect, centred
from netviz.drawing.images import draw_picture, image_bytes
from netviz.drawing.inside.bars import ChanceBars
from netviz.drawing.inside.panel import LINE, MomentPanel, example_picture, film_limit
from netviz.drawing.network.places import DOT
from netviz.drawing.panels.heading import heading
from netviz.drawing.scale import Pen, levels, weight_ramp
from netviz.drawing.scene import SceneSpec
from netviz.drawing.shades import Shades, weight_tint
from netviz.drawing.spots.journey import StageColumn, journey_spots
from netviz.drawing.spots.spot import Spot
from netviz.runfile.layers import telling_front
from netviz.wording.explanation import labelled_example
from netviz.wording.numbers import format_tick

GAP, SMALLEST_MAP, LARGEST_MAP, DOT_PITCH, NARROWEST_COLUMN = 5, 40, 96, 24, 84
MOST_MAPS, MOST_DOTS = 8, 16

type Painter = Callable[[int], None]


class JourneyPanel(MomentPanel):
    """The image, a column for each stage, and the probabilities of the classes."""

    least = (300, 210)

    def __init__(self, spec: SceneSpec, *, is_headed: bool = True) -> None:
        self._is_headed = is_headed
        self._journey = Journey(spec.runs[0], spec.options.example)
        super().__init__(spec, self._journey.record)

    def build(self, canvas: Canvas, rect: Rect) -> None:
        journey, self._canvas = self._journey, canvas
        self._painters: list[Painter] = []
        title = labelled_example(self.record.probe, journey.row)
        body = heading(canvas, rect, title, [])[1] if self._is_headed else rect
        body = body.inset(bottom=(2 if canvas.compact else 3) * LINE + 6)
        stages, classes = self._choose(body), journey.classes(max(2, int(body.height // 20)))
        self._shades = Shades(canvas, signed=any((stage.values < 0).any() for stage in stages), power=0.8)
        self._titles = [stage.layer.title for stage in stages]
        patterns = journey.patterns(stages[0]) if stages else None

        shares = [1.15, *(1 if stage.info.size else 0.7 for stage in stages)]
        if classes:
            shares.append(max(1.35, 0.42 * len(stages)))
        if patterns is not None:
            shares[1] += 0.6
        cells = body.columns(shares, min(80, 0.36 * body.width / len(shares)))
        _, image = draw_picture(canvas, example_picture(canvas, self.record.probe, journey.row), cells[0])
        self._caption(cells[0], [tr("input")])
        columns = [StageColumn(image.left, image.right, np.array([image.y]))]
        for stage, cell in zip(stages, cells[1:], strict=False):
            columns.append(self._add_stage(stage, cell, patterns if stage is stages[0] else None))
        if classes:
            bars = ChanceBars(canvas, cells[-1], journey, classes.units)
            self._painters.append(bars.paint)
            self._caption(cells[-1], [tr("probability"), _count(classes)])
            columns.append(StageColumn(cells[-1].left - 6, cells[-1].right, bars.ys))

        if stages and not journey.reads_image(stages[0]):
            self._add_lines(None, *columns[:2])
        elif len(columns) > 1:
            for y in columns[1].ys:
                canvas.line([image.right + 3, columns[1].left - 3], [image.y, y], canvas.theme.faint, 1.4)
        joins = [journey.joins(*pair) for pair in pairwise([*stages, *([classes] if classes else [])])]
        self._drawn = stages, classes, columns[1:], joins
        for own, (before, after) in zip(joins, pairwise(columns[1:]), strict=True):
            self._add_lines(own, before, after)
        has_maps = any(stage.info.size for stage in stages)
        canvas.note(tr("blue square = a channel's output") if has_maps else tr("dot = a neuron's output"), "")
        if any(own and own.are_contributions for own in joins):
            canvas.note(tr("line = what it adds or takes away"), "")

    def paint(self, moment: int) -> None:
        for painter in self._painters:
            painter(moment)

    def spots(self) -> list[Spot]:
        return journey_spots(self._journey, *self._drawn)

    def _choose(self, body: Rect) -> list[Stage]:
        """The stages to draw. Where there is no room for all, they are the first ones and the last."""
        maps, dots = min(MOST_MAPS, body.height // SMALLEST_MAP), min(MOST_DOTS, body.height // DOT_PITCH)
        stages = self._journey.stages(
            self.options.max_units or max(1, int(maps)), self.options.max_units or max(1, int(dots))
        )
        room = max(1, int(body.width // NARROWEST_COLUMN) - 3)
        if len(stages) <= room:
            return stages
        return [*stages[: room - 1], stages[-1]] if room > 1 else stages[:1]

    def _add_stage(self, stage: Stage, cell: Rect, patterns: Array | None) -> StageColumn:
        canvas, count, limit = self._canvas, len(stage.units), film_limit(stage.values)
        height, width = stage.values.shape[2:]
        widest = cell.width
        if patterns is not None:
            widest = (cell.width - GAP) / (1.7 if stage.info.size else 2)
        pitch = min((cell.height + GAP) / count, 1.3 * LARGEST_MAP)
        side = max(1, min(pitch - GAP, widest * height / width, LARGEST_MAP if stage.info.size else 56))
        ys = centred(cell.y, count, pitch)
        own_width = side * width / height if stage.info.size else min(side, 26)
        pattern_side = 0.0
        if patterns is not None:
            pattern_side = min(side * (0.7 if stage.info.size else 1), cell.width - GAP - own_width)
        whole_width = own_width + (pattern_side + GAP if pattern_side else 0)
        left, right = cell.x - whole_width / 2, cell.x + whole_width / 2

        shares = stage.values / limit
        if stage.info.size:
            self._add_tiles(
                right - own_width, own_width, side, ys, lambda moment: self._shades(shares[moment])
            )
        else:
            circles = np.column_stack(np.broadcast_arrays(right - own_width / 2, ys, own_width / 2))
            background = canvas.theme.background
            dots = canvas.add(Shapes([DOT] * count, circles, background, background), changing=True)
            self._painters.append(
                lambda moment: setattr(dots, "colours", self._shades(shares[moment, :, 0, 0]))
            )
        if patterns is not None:
            pattern_height = pattern_side * patterns.shape[3] / patterns.shape[4]
            self._add_tiles(left, pattern_side, min(side, pattern_height), ys, self._colouring(patterns))
        high = format_tick(limit)
        reach = f"±{high}" if (stage.values < 0).any() else tr("0 to {high}", high=high)
        name = short_name(canvas, telling_front(stage.layer.title, self._titles), 1.3 * cell.width)
        self._caption(cell, [name, *filter(None, [_count(stage)]), reach])
        return StageColumn(left, right, ys)

    def _colouring(self, patterns: Array) -> Callable[[int], Array]:
        """The patterns' colours by moment: a colour image's own around grey, or those of weights."""
        canvas, limit = self._canvas, film_limit(patterns)
        if patterns.shape[2] == 3:
            return lambda moment: image_bytes(
                np.moveaxis(patterns[moment], 1, -1), (-limit, limit), canvas.theme
            )
        tint = weight_tint(canvas, limit)
        return lambda moment: tint(patterns[moment].mean(axis=1))

    def _add_tiles(
        self, left: float, width: float, height: float, ys: Array, colours: Callable[[int], Array]
    ) -> None:
        """Add a column of tiles. `colours` gives (tiles, rows, columns, 4) bytes for a moment."""
        canvas, (count, rows, columns, _) = self._canvas, colours(0).shape
        area = Rect(left, ys[0] - height / 2, left + width, ys[-1] + height / 2)
        gap = ys[1] - ys[0] - height if count > 1 else 0
        cells = Cells(area, (count * rows, columns), canvas.theme.background, gap, (rows, columns))
        canvas.add(cells, changing=True)
        if self._journey.image.shape[-1] == 3:
            canvas.free_areas.append(area)
        self._painters.append(
            lambda moment: setattr(cells, "colours", colours(moment).reshape(-1, columns, 4))
        )

    def _add_lines(self, joins: Joins | None, before: StageColumn, after: StageColumn) -> None:
        canvas, theme, (left, right) = self._canvas, self._canvas.theme, (before.right + 4, after.left - 4)
        if joins is None:  # other layers lie between them
            middle, y = (left + right) / 2, float(after.ys.mean())
            canvas.marks([middle - 8, middle, middle + 8], [y] * 3, None, 4)
            return
        segments = np.array([[(left, start), (right, end)] for start in before.ys for end in after.ys])
        pen = Pen.make(
            theme, 4 if joins.are_contributions else 2.4, lines=5 * len(segments), points=canvas.points
        )
        if joins.are_contributions:
            canvas.ramps["weights"] = weight_ramp(theme)
        else:
            pen = pen.in_one_colour(theme.tint(theme.muted, 0.7))
        strokes = canvas.add(Strokes(segments, pen, theme.background), changing=True)
        limit = film_limit(joins.values, 0.98) * (1.1 if joins.are_contributions else 1.6)
        found = levels(joins.values.reshape(len(joins.values), -1), limit)
        self._painters.append(lambda moment: setattr(strokes, "levels", found[moment]))

    def _caption(self, cell: Rect, lines: list[str]) -> None:
        canvas = self._canvas
        for row, text in enumerate(lines[: 2 if canvas.compact else 3]):
            colour = None if row else canvas.theme.text
            y = cell.bottom + 14 + row * LINE
            canvas.text(cell.x, y, text, colour=colour, align="center", width=1.4 * cell.width + 8)

    def paths(self) -> list[tuple[Array, Array]]:
        chances = self._journey.chances
        return [] if chances is None else [(self.record.steps, chances)]


def _count(stage: Stage) -> str:
    shown, total = len(stage.units), stage.info.units
    return tr("{shown} of {total:,}", shown=shown, total=total) if shown < total else ""
