"""One image on its way through a model: the units to show of each stage, and what joins them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from netviz.analysis.inside.record import InsideRecord, has_looks
from netviz.analysis.model.wiring import Matrix, matrix
from netviz.basics.arrays import Array, largest
from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.maths.activations import sigmoid, softmax
from netviz.runfile.header import Edge
from netviz.runfile.inside import StageInfo, stage_tables
from netviz.runfile.run import Layer, Run

MOST_CLASSES, FEWEST_UNITS, SOME_DOTS = 10, 3, 10


@dataclass(frozen=True)
class Stage:
    """Some units of one layer, as one example moves them."""

    layer: Layer
    info: StageInfo
    units: Array
    values: Array
    """(moments, units, height, width)"""
    reads: Array | None
    """(moments, inputs) of a dense layer."""


@dataclass(frozen=True)
class Joins:
    """The lines from one stage's units to the next's."""

    values: Array
    """(moments, sources, targets)"""
    are_contributions: bool
    """What a source adds to a target for this example. Otherwise the size of the kernel between them."""


def has_journey(run: Run) -> bool:
    """Whether images were followed through at least one hidden layer."""
    info, hidden = run.header.inside, {layer.name for layer in run.layers if not layer.node.output}
    return has_looks(run) and info is not None and any(stage.layer in hidden for stage in info.stages)


def chances(record: InsideRecord, row: int) -> Array | None:
    """The probabilities that a classifier gives one row of the probe, as (moments, classes)."""
    info = record.probe.info
    if info.kind not in ("classes", "bits") or info.output_shape:
        return None
    outputs = np.array([record.outputs(moment, row) for moment in range(len(record.steps))], float)
    activation = next((node.activation for node in record.run.header.nodes if node.output), None)
    if activation in ("softmax", "sigmoid") or (info.kind == "bits" and info.threshold):
        return outputs
    with np.errstate(all="ignore"):
        return softmax(outputs) if info.kind == "classes" else sigmoid(outputs)


class Journey:
    """What the `inside` panel shows of one example."""

    def __init__(self, run: Run, wanted: str | int | None) -> None:
        self.record = record = InsideRecord(run)
        if not record.info.stages or record.probe.images is None:
            raise NetvizError(f"{run.path} follows no images through its model, as its inputs are no images.")
        if not has_journey(run) and run.layer_count > 1:
            other = f" Try {keyword('main', 'attention')}." if record.info.attention else ""
            raise NetvizError(
                f"{run.path} has no hidden layer that gives feature maps or one row of units.{other}"
            )
        self._place = record.example(wanted)
        self.row = record.info.examples[self._place]
        self.image: Array = record.probe.images[self.row]
        self.chances = chances(record, self.row)

    def stages(self, most_maps: int, most_dots: int) -> list[Stage]:
        """The hidden stages, each with the units that this example excites most by the end."""
        found = []
        for number, info in enumerate(self.record.info.stages):
            layer, maps = self.record.layers.get(info.layer), self.record.table(stage_tables(number)[0])
            if layer and maps and not layer.node.output:
                values = maps.whole[:, self._place].astype(np.float32)
                strengths = np.nan_to_num(np.abs(values[-1]).mean(axis=(1, 2)), posinf=0)
                # Only units whose weights were stored can have kernels and lines.
                among, weights = np.arange(len(strengths)), matrix(layer)
                stored = np.intersect1d(among, weights.units) if weights else among
                among = stored if len(stored) >= FEWEST_UNITS else among
                dots = most_dots if len(among) <= most_dots else min(most_dots, SOME_DOTS)
                units = among[largest(strengths[among], most_maps if info.size else dots)]
                found.append(Stage(layer, info, units, values[:, units], self._reads(number)))
        return found

    def classes(self, most: int) -> Stage | None:
        """The last stage. Of many classes it has the example's own, and those it was most taken for."""
        record, targets = self.record, self.record.probe.targets
        if self.chances is None:
            return None
        interest = np.nan_to_num(self.chances).max(axis=0)
        if targets is not None and record.probe.info.kind == "classes":
            interest[targets[self.row]] = np.inf
        units, number = largest(interest, min(most, MOST_CLASSES)), len(record.info.stages) - 1
        last = record.layers.get(record.info.stages[number].layer)
        is_last = last and last.node.output and last.node.units == len(interest)
        layer = last if last and is_last else record.run.layers[-1]
        info, values = StageInfo(layer.name, len(interest), ()), self.chances[:, units, None, None]
        return Stage(layer, info, units, values, self._reads(number) if is_last else None)

    def _reads(self, number: int) -> Array | None:
        reads = self.record.table(stage_tables(number)[1])
        return reads.whole[:, self._place].astype(np.float32) if reads else None

    def reads_image(self, stage: Stage) -> bool:
        """Whether no other layer comes before this stage."""
        return stage.layer.name == self.record.info.layers[0]

    def patterns(self, stage: Stage) -> Array | None:
        """(moments, units, channels, height, width): what a first layer looks for in the image.

        Those of a dense layer are hidden by their random start, so they are its change since then.
        """
        stored = self._weights(stage)
        if stored is None or not self.reads_image(stage):
            return None
        weights, values = stored
        if weights.inputs.shape[1] < weights.shape[1]:  # only some of its inputs were stored
            return None
        if len(weights.kernel) == 2:
            return values.reshape(*values.shape[:3], *weights.kernel)
        height, width, channels = self.image.shape
        if weights.shape[1] != prod(self.image.shape):
            return None
        changes = np.asarray(values - values[0])
        if self.record.run.header.nodes[0].shape == (height, width, channels):  # the colours came last
            return np.moveaxis(changes.reshape(*values.shape[:2], height, width, channels), -1, 2)
        return changes.reshape(*values.shape[:2], channels, height, width)

    def joins(self, source: Stage, target: Stage) -> Joins | None:
        """The lines between two stages, or None unless the one feeds the other directly."""
        found, stored = self._source(target.layer), self._weights(target)
        if stored is None or found is None or self.record.run.nodes[found[0]].name != source.layer.name:
            return None
        (weights, values), edge = stored, found[1]
        owners = (weights.inputs - (edge.offset or 0)) // edge.span
        belongs = (owners[..., None] == source.units).astype(np.float32)
        is_whole = weights.inputs.shape[1] * target.layer.node.groups == weights.shape[1]
        if not (is_whole or (belongs.sum(axis=1) == edge.span).all()):
            return None
        with np.errstate(all="ignore"):
            if target.reads is not None:
                products = values[..., 0] * target.reads[:, weights.inputs]
                return Joins(np.einsum("mti,tis->mst", products, belongs), are_contributions=True)
            squares = np.einsum("mti,tis->mst", np.square(values).sum(axis=3), belongs)
        return Joins(np.sqrt(squares), are_contributions=False)

    def _weights(self, stage: Stage) -> tuple[Matrix, Array] | None:
        """The weights of a stage's units, with their values as (moments, units, stored inputs, kernel)."""
        stored, record = matrix(stage.layer), self.record
        if stored is None or not np.isin(stage.units, stored.units).all():
            return None
        rows, parameter = stored.rows(stage.units), stage.layer.parameters["weight"]
        weights = Matrix(stored.index[rows], stage.units, stored.inputs[rows], stored.shape, stored.kernel)
        snapshots = map(record.snapshot, range(len(record.steps)))
        return weights, np.array([parameter.at(n).take(weights.index - parameter.start) for n in snapshots])

    def _source(self, layer: Layer) -> tuple[int, Edge] | None:
        """The node whose units a layer reads, behind any norms and sums, and how it reads them."""
        run = self.record.run
        feeding = {edge.target: edge for edge in run.header.edges if edge.kind == "feeds"}
        first = edge = feeding.get(next(n for n, node in enumerate(run.nodes) if node is layer))
        while edge and edge.offset == 0 and run.nodes[edge.source].kind in ("norm", "sum"):
            edge = feeding.get(edge.source)
        return (edge.source, first) if edge and first and edge.offset is not None else None
