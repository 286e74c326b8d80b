"""A small run that uses every table of the format."""

import numpy as np

from netviz.runfile.header import Edge, Header, MetricInfo, Node, ParameterInfo, ProbeInfo
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.writer import write_run
from tests.runs import declared

HEADER = Header(
    parameters=(
        ParameterInfo("a.weight", (3, 2)),
        ParameterInfo("a.bias", (3,)),
        ParameterInfo("b.weight", (9, 3), ((0, 4), None)),
    ),
    nodes=(
        Node("x", "input", 2, shape=(2,)),
        Node("a", "dense", 3, {"weight": "a.weight", "bias": "a.bias"}, "tanh"),
        Node("b", "dense", 9, {"weight": "b.weight"}, output=True),
    ),
    edges=(Edge(0, 1), Edge(1, 2)),
    parameter_count=36,
    probe=ProbeInfo("classes", input_names=("left", "right"), plane=(0.0, 1.0, 0.0, 1.0)),
    metrics=(MetricInfo("loss"),),
    title="Sample",
    state="finished",
)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


TABLES = {
    "steps": np.array([0, 5, 7]),
    "snapshots": np.stack([counting(3, 15), -counting(3, 15)], axis=1),
    "has_gradient": np.ones((3, 3), bool),
    "statistics": counting(3, 1, 5),
    "metrics/0/steps": np.array([1, 1, 7]),
    "metrics/0/values": np.array([3, 2, 0.5]),
    "probe/steps": np.array([0, 7]),
    "probe/outputs": counting(2, 4, 9),
    "probe/held_out": np.array([False, False, True, True]),
    "probe/inputs": counting(4, 2),
    "probe/targets": np.array([0, 8, 1, 2]),
    "probe/plane": counting(2, 2, 2, 9),
}


def contents(run):
    return {name: table.read().tolist() for name, table in run.tables.items()}


def save(path, header, tables):
    points = {MetricInfo("loss"): (tables["metrics/0/steps"], tables["metrics/0/values"])}
    path.unlink(missing_ok=True)
    with write_run(path, header) as writer:
        writer.write(Record(declared({n: t for n, t in tables.items() if "metrics" not in n}), points))
