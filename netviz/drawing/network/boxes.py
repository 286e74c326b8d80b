"""The one form for every layer that is not units joined by lines: a box with a map of each tensor."""

import numpy as np

from netviz.analysis.weights import WeightReader, WeightSurvey
from netviz.analysis.wiring import positions
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.network.maps import HeatMap, matrix_map
from netviz.drawing.network.plan import LINE
from netviz.runfile.run import Layer
from netviz.words import tr

LEAST_HEIGHT = 84


def draw_box(
    canvas: Canvas, rect: Rect, layer: Layer, survey: WeightSurvey, reader: WeightReader
) -> list[HeatMap]:
    canvas.box(rect, outline=canvas.theme.tint(canvas.theme.muted, 0.6))
    tensors = {role: parameter for role, parameter in layer.parameters.items() if parameter.info.stored_size}
    if not tensors:
        for line, word in enumerate(tr("no\nweights").splitlines()):
            canvas.text(rect.x, rect.y + (line - 0.5) * LINE, word, align="center")
        return []

    matrices = [role for role in tensors if len(tensors[role].info.shape) > 1] or list(tensors)
    roles = matrices[: max(1, int(rect.height // LEAST_HEIGHT))]
    inside, maps = rect.inset(8, 4, 8, 2), []
    if len(roles) < len(matrices):
        canvas.text(rect.x, rect.bottom - 11, tr("+{n} more", n=len(matrices) - len(roles)), align="center")
        inside = inside.inset(bottom=LINE)
    for role, row in zip(roles, inside.rows([1] * len(roles)), strict=True):
        if len(matrices) > 1:
            name = role.replace("weight", "").strip("_.") or role
            canvas.text(row.x, row.top + 8, name, align="center", width=rect.width - 8)
        index = np.atleast_1d(positions(tensors[role]))
        area = row.inset(top=LINE + 1 if len(matrices) > 1 else 4, bottom=LINE + 2)
        maps.append(matrix_map(canvas, area, index.reshape(len(index), -1), survey, reader))
        canvas.text(row.x, row.bottom - 10, maps[-1].label, align="center")
    return maps
