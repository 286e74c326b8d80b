"""Runs with known contents, built without torch."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from netviz.runfile.header import Edge, Header, MetricInfo, Node, Operand, ParameterInfo, ProbeInfo
from netviz.runfile.loading import load
from netviz.runfile.series import IMPLIED, PROBE_STEPS, STEPS
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.writer import write_run


def declared(tables):
    """The same tables by their series, where they are given by name."""
    known = {table.name: table for table in (STEPS, PROBE_STEPS, *IMPLIED)}
    return {known.get(name, name): rows for name, rows in tables.items()}


def build(path, tensors, nodes, edges, *, steps=None, metrics=None, tables=None, gradients=None, **header):
    """`tensors` maps names to (snapshots, ...) arrays, and `metrics` names to (steps, values)."""
    values = np.hstack([np.reshape(t, (len(t), -1)) for t in tensors.values()]).astype(np.float32)
    gradients = np.full_like(values, np.nan) if gradients is None else np.float32(gradients)
    arrays = {
        "steps": np.arange(len(values)) * 10 if steps is None else np.asarray(steps),
        "snapshots": np.stack([values, gradients], axis=1),
        **(tables or {}),
    }
    points = {
        MetricInfo(name, *source): (np.asarray(at, np.int64), np.asarray(found, float))
        for name, (at, found, *source) in (metrics or {}).items()
    }
    base = Header(
        parameters=tuple(ParameterInfo(name, np.shape(t)[1:]) for name, t in tensors.items()),
        nodes=tuple(nodes),
        edges=tuple(edges),
        parameter_count=values.shape[1],
    )
    interrupted = header.pop("state", None) == "interrupted"
    path.unlink(missing_ok=True)
    with (
        suppress(KeyboardInterrupt),
        write_run(path, replace(base, **header), thin=False) as writer,
    ):
        writer.write(Record(declared(arrays), points))
        if interrupted:
            raise KeyboardInterrupt
    return load(path)


def dense(path, weights, biases=None, *, activation="relu", shape=None, **rest):
    """A chain of layers fc1, fc2, ... from (snapshots, out, in) weights."""
    inputs = np.shape(weights[0])[2]
    tensors, nodes = {}, [Node("input", "input", inputs, shape=shape or (inputs,))]
    for n, weight in enumerate(weights):
        name = f"fc{n + 1}"
        own = {"weight": weight} | ({"bias": biases[n]} if biases else {})
        tensors |= {f"{name}.{role}": tensor for role, tensor in own.items()}
        roles = {role: f"{name}.{role}" for role in own}
        nodes.append(
            Node(name, "dense", np.shape(weight)[1], roles, activation, output=n == len(weights) - 1)
        )
    return build(path, tensors, nodes, [Edge(n, n + 1) for n in range(len(weights))], **rest)


def drifting(path, widths=(3, 4, 2), *, snapshots=11, size=3.0, seed=0, **rest):
    """Random weights that move in a straight line, with a falling loss unless `metrics` is given."""
    random, time = np.random.default_rng(seed), np.linspace(0, 1, snapshots)

    def moving(*shape):
        start, end = random.normal(0, size, (2, *shape))
        return start / 4 + np.multiply.outer(time, end)

    rest.setdefault("metrics", {"loss": (np.arange(snapshots) * 10, np.exp(-4 * time))})
    weights = [moving(out, inputs) for inputs, out in pairwise(widths)]
    return dense(path, weights, [moving(out) for out in widths[1:]], **rest)


def probe_tables(steps, inputs, targets, outputs, held_out=False):
    return {
        "probe/steps": np.asarray(steps),
        "probe/inputs": np.float32(inputs),
        "probe/targets": np.asarray(targets),
        "probe/outputs": np.float32(outputs),
        "probe/held_out": np.broadcast_to(held_out, len(inputs)).copy(),
    }


def adder(path, right, held_out=False):
    """A 4-bit adder whose sum a + b is right at snapshot k exactly where right[k, a, b]."""
    a, b = np.divmod(np.arange(256), 16)
    inputs, targets = (a + 16 * b)[:, None] >> np.arange(8) & 1, (a + b)[:, None] >> np.arange(5) & 1
    right = np.reshape(right, (-1, 256))
    outputs = np.tile(targets, (len(right), 1, 1))
    outputs[..., 1] ^= ~right
    steps = np.arange(len(right)) * 10
    metrics = {
        "loss": (steps, 1.01 - right.mean(axis=1), "probe"),
        "accuracy": (steps, right.mean(axis=1), "probe"),
        "bit_accuracy": (steps, (outputs == targets).mean(axis=(1, 2)), "probe"),
    }
    info = ProbeInfo("bits", noun="sums", operands=(Operand("a", 4), Operand("b", 4)), operator="+")
    tables = probe_tables(steps, inputs, np.float32(targets), outputs, held_out)
    return drifting(path, (8, 8, 5), snapshots=len(right), metrics=metrics, tables=tables, probe=info)
