"""Which panel suits a probe. It follows from the probe's kind and shape, never from a task's name."""

import numpy as np

from netviz.drawing.answers.bits import AnswerGrid, BitBars, TruthTable
from netviz.drawing.answers.confusion import Confusion
from netviz.drawing.answers.panel import AnswersPanel
from netviz.drawing.answers.plane import Boundary, FittedCurve
from netviz.drawing.answers.predictions import Predictions
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.theme import DARK
from netviz.errors import NetvizError
from netviz.runfile.run import ProbeRecord


def answers_panel(spec: SceneSpec) -> Panel:
    [run] = spec.runs
    if run.probe is None or run.probe.targets is None:
        raise NetvizError(
            f"{run.path} has no answers to show. Record it with examples and their targets: "
            "netviz.Recorder(model, probe=(x, y), loss_fn=criterion)."
        )
    if run.probe.info.kind == "labels":
        raise NetvizError(
            f"{run.path} holds a label for each position or of very many classes, which the answers panel "
            "cannot "
            'show. Record one class for each example with Probe(kind="classes").'
        )
    return _suiting(run.probe)(spec)


def _suiting(probe: ProbeRecord) -> type[AnswersPanel]:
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
