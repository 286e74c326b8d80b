"""Which panel suits a probe. It follows from the probe's kind and shape, never from a task's name."""

import numpy as np

from netviz.drawing.answers.bits import AnswerGrid, BitBars, TruthTable
from netviz.drawing.answers.confusion import Confusion
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.answers.plane import Boundary, FittedCurve
from netviz.drawing.answers.predictions import Predictions
from netviz.drawing.theme import DARK
from netviz.runfile.run import Run


def probe_panel(run: Run) -> type[AnswersPanel] | None:
    probe = run.probe
    if probe is None or probe.targets is None or probe.info.kind == "labels":
        return None
    kind, inputs, (rows, outputs) = probe.info.kind, probe.inputs, probe.outputs.row_shape
    dimensions = len(probe.plane.row_shape) - 1 if probe.plane and inputs else 0
    if kind == "values":
        return FittedCurve if dimensions == outputs == 1 and rows > 1 else Predictions
    if kind == "classes":
        return Boundary if dimensions == 2 and outputs <= len(DARK.series) else Confusion
    small = inputs and rows <= 8 and outputs <= 2 and inputs.row_shape in ((1,), (2,), (3,))
    if small and inputs and np.isin(inputs.read(), (0, 1)).all():
        return TruthTable
    if inputs and len(probe.info.operands) == 2:
        return AnswerGrid
    if outputs == 1:
        return Boundary if dimensions == 2 else Confusion
    return BitBars
