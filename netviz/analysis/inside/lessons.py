"""Every number in the story of a convolution or of an attention head, checked against the model's own."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from netviz.analysis.chain import ArithmeticUnknownError, check_step
from netviz.analysis.inside.attention import stored_heads
from netviz.analysis.inside.record import InsideRecord, has_looks
from netviz.analysis.model.wiring import matrix
from netviz.basics.arrays import Array, nearest
from netviz.errors import NetvizError
from netviz.maths.activations import ACTIVATIONS, activation
from netviz.maths.attention import Attended, attend
from netviz.maths.convolution import convolve, pool
from netviz.runfile.inside import VECTORS, AttentionInfo, SlidingInfo, stage_tables
from netviz.runfile.run import Layer, Run

AGREEMENT, MOST_KEYS = 2e-3, 8


@dataclass(frozen=True)
class Lesson:
    """One example at one look inside the model."""

    record: InsideRecord
    moment: int
    example: int
    """Its place among those that are followed."""

    @property
    def run(self) -> Run:
        return self.record.run

    @property
    def step(self) -> int:
        return int(self.record.steps[self.moment])

    @property
    def row(self) -> int:
        return self.record.info.examples[self.example]


@dataclass(frozen=True)
class ConvolutionLesson(Lesson):
    """One channel of the first layer."""

    layer: Layer
    channel: int
    sliding: SlidingInfo
    image: Array
    """(channels, height, width)"""
    kernel: Array
    bias: float
    z: Array
    a: Array | None
    """What is pooled, if that is known."""
    pooled: Array | None


@dataclass(frozen=True)
class AttentionLesson(Lesson):
    """One query of the first head."""

    info: AttentionInfo
    position: int
    query: Array
    seen: Array
    """The positions of the keys that no mask hides from it."""
    keys: Array
    values: Array
    scale: float
    result: Attended


def has_lesson(run: Run) -> bool:
    info = run.header.inside
    return has_looks(run) and info is not None and bool(info.attention or info.sliding)


def lesson(run: Run, example: str | int | None, at: int | None) -> ConvolutionLesson | AttentionLesson:
    chosen = example_at_look(run, example, at)
    with np.errstate(all="ignore"):
        return _attention(chosen) if chosen.record.info.attention else _convolution(chosen)


def example_at_look(run: Run, example: str | int | None, at: int | None) -> Lesson:
    """One example at the look nearest to step `at`, or at the last."""
    record = InsideRecord(run)
    check_step(run, at)
    moment = len(record.steps) - 1 if at is None else nearest(record.steps, at)
    return Lesson(record, moment, record.example(example))


def _refusal(chosen: Lesson, reason: str) -> NetvizError:
    return ArithmeticUnknownError(
        f"Cannot explain {chosen.run.path} at step {chosen.step:,}: {reason}.\n`netviz render` can still "
        f"draw it."
    )


def _convolution(chosen: Lesson) -> ConvolutionLesson:
    record, sliding = chosen.record, chosen.record.info.sliding
    layer, maps = record.layers.get(record.info.stages[0].layer), record.table(stage_tables(0)[0])
    if not (sliding and layer and maps and record.probe.inputs):
        raise _refusal(chosen, "its images were too large to store, or its first layer was left out")
    weights, recorded = matrix(layer), maps[chosen.moment][chosen.example].astype(float)
    if weights is None or weights.index.shape[1] != sliding.image[0] or weights.units[0] >= len(recorded):
        raise _refusal(chosen, f"{layer.title!r} is stored in part")
    stored = weights.units[weights.units < len(recorded)]
    channel = int(stored[np.nan_to_num(recorded[stored].std(axis=(1, 2))).argmax()])  # the liveliest

    snapshot = chosen.run.values[record.snapshot(chosen.moment)].astype(float)
    kernel = snapshot[weights.index[weights.rows(np.array(channel))]].reshape(-1, *weights.kernel)
    biases = layer.parameters.get("bias")
    bias = float(snapshot[biases.start + biases.indices(0).searchsorted(channel)]) if biases else 0.0
    image = record.probe.inputs[chosen.row].reshape(sliding.image).astype(float)
    z = convolve(image, kernel, bias, sliding.stride, sliding.padding)
    if not np.isfinite(z).all():
        raise _refusal(chosen, "its weights are not numbers")

    a = recorded[channel] if recorded[channel].shape == z.shape else None
    if layer.activation in ACTIVATIONS and layer.activation:  # so no norm lies between them
        computed = activation(layer.activation, **layer.node.activation_options).value(z)
        if a is not None and np.abs(computed - a).max() > 10 * AGREEMENT * np.abs(a).max() + 1e-6:
            raise _refusal(chosen, "the map computed from its kernel differs from the model's")
        # The largest value is the same whether the activation comes before the pooling or after it.
        a = computed if a is not None or sliding.pooling == "max" else None
    pooled = pool(a, sliding.window, sliding.pooling) if a is not None and sliding.pooling else None
    return ConvolutionLesson(
        record, chosen.moment, chosen.example, layer, channel, sliding, image, kernel, bias, z, a, pooled
    )


def _attention(chosen: Lesson) -> AttentionLesson:
    record = chosen.record
    tables = [table for series in VECTORS if (table := record.table(series))]
    if len(tables) < len(VECTORS):
        raise _refusal(chosen, "its scores are no product of queries and keys, or those have over 128 units")
    queries, keys, values = (table[chosen.moment][chosen.example].astype(float) for table in tables)
    history = stored_heads(record, 0, chosen.example)[:, 0]
    recorded, is_seen = history[chosen.moment], (history > 0).any(axis=0)
    recorded, is_seen = recorded[:, : len(keys)], is_seen[:, : len(keys)]
    is_whole = np.abs(recorded.sum(axis=1) - 1) < AGREEMENT
    if not is_whole.any():
        raise _refusal(chosen, f"each query reads more than the {len(keys)} tokens that are stored")
    # The query whose keys fill the page best. Of those, the one that is surest.
    misfit = np.abs(is_seen.sum(axis=1) - MOST_KEYS)
    position = int(np.lexsort((-recorded.max(axis=1).round(1), misfit, ~is_whole))[0])

    seen, query = np.flatnonzero(is_seen[position]), queries[position]
    for scale in _scales(queries, keys, recorded):
        result = attend(query, keys[seen], values[seen], scale)
        if np.abs(result.weights - recorded[position, seen]).max() < AGREEMENT:
            info = record.info.attention[0]
            return AttentionLesson(
                record,
                chosen.moment,
                chosen.example,
                info,
                position,
                query,
                seen,
                keys[seen],
                values[seen],
                scale,
                result,
            )
    raise _refusal(chosen, "its scores are more than the scaled product of queries and keys")


def _scales(queries: Array, keys: Array, weights: Array) -> list[float]:
    """What the products may have been multiplied by, the best fit to the whole map first."""
    counts = weights > 0.01
    products, logarithms = (
        np.where(counts, each - np.mean(each, axis=1, keepdims=True, where=counts), 0)
        for each in (queries @ keys.T, np.log(weights))
    )
    fitted = float((products * logarithms).sum() / np.square(products).sum())
    usual = [1 / sqrt(queries.shape[1]), 1.0]
    return [*(scale for scale in usual if abs(scale / (fitted or 1) - 1) < 0.02), fitted, *usual]
