"""The looks inside a model that a run holds."""

from netviz.analysis.chain import probe_advice
from netviz.analysis.example import find_example
from netviz.basics.arrays import Array, latest, nearest
from netviz.errors import NetvizError
from netviz.runfile.run import Layer, Run
from netviz.runfile.series import INSIDE_STEPS, Series
from netviz.runfile.table import Table

HOW_TO_RECORD = (
    "That takes a torch model and a probe. If the training's first batches did not make one, give the "
    "recorder probe=(x, y), or netviz.Probe(loader, call=lambda model, batch: (outputs, targets))."
)


def has_looks(run: Run) -> bool:
    return bool(run.probe and run.header.inside and run.tables.get(INSIDE_STEPS.name))


class InsideRecord:
    """What was measured inside a model. A moment is the position of one look among them."""

    def __init__(self, run: Run) -> None:
        if not (has_looks(run) and run.probe and run.header.inside):
            advice = probe_advice(run, HOW_TO_RECORD)
            raise NetvizError(f"{run.path} holds nothing of what goes on inside its model. {advice}")
        self.run, self.probe, self.info = run, run.probe, run.header.inside
        self.steps = run.tables[INSIDE_STEPS.name].whole
        self.layers: dict[str, Layer] = {layer.name: layer for layer in reversed(run.layers)}

    def table(self, series: Series) -> Table | None:
        return self.run.tables.get(series.name)

    def moment(self, t: float) -> int:
        return max(0, latest(self.steps, t))

    def snapshot(self, moment: int) -> int:
        return nearest(self.run.steps, int(self.steps[moment]))

    def outputs(self, moment: int, row: int) -> Array:
        """The model's outputs for one row of the probe."""
        evaluation = nearest(self.probe.steps, int(self.steps[moment]))
        outputs: Array = self.probe.outputs[evaluation][row]
        return outputs

    def example(self, wanted: str | int | None) -> int:
        """An example's place among those that are followed. By default the first that is held out."""
        rows = self.info.examples
        if wanted is not None:
            return rows.index(find_example(self.probe, rows, wanted))
        return min(range(len(rows)), key=lambda place: (not self.probe.held_out[rows[place]], rows[place]))
