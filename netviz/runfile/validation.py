"""Checking that a header and its tables agree, so that whoever reads a Run can trust it."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from math import isfinite, prod

import numpy as np

from netviz.errors import NetvizError
from netviz.runfile.header import (
    MAX_AXIS,
    MAX_METRICS,
    MAX_NODES,
    MAX_STEP,
    MEASURES,
    MOST_POINTS,
    Header,
    Node,
    ParameterInfo,
    ProbeInfo,
    as_matrix,
)
from netviz.runfile.inside import (
    FAVOURITES,
    QUANTILE_COUNT,
    VECTORS,
    InsideInfo,
    attention_tables,
    favourites_table,
    stage_tables,
)
from netviz.runfile.media import IMAGE_NOTES, POINT_NOTES, media_tables
from netviz.runfile.series import (
    CHANCES,
    DISTANCES,
    EXAMPLE_COLUMNS,
    FEATURES,
    GRADIENTS,
    GROUPS,
    HABITS,
    HAS_GRADIENT,
    HELD_OUT,
    INPUTS,
    INSIDE_STEPS,
    KINDS,
    MISS_PICTURES,
    OUTPUTS,
    PLANE,
    PLANE_TARGETS,
    PROBE_STEPS,
    QUANTILES,
    ROLES,
    ROWS,
    SIMILARITY,
    SORTING_COUNTS,
    SORTING_GROUPS,
    SORTING_LABELS,
    SORTING_MARGINS,
    STATISTICS,
    STEPS,
    TARGETS,
    THUMBNAILS,
    UNITS,
    UNITS_BY_WEIGHT,
    UPDATES,
    VALUES,
    WHOLE,
    WHOLE_STEPS,
    Series,
    StepAxis,
    example_table,
)
from netviz.runfile.table import Table

type Tables = Mapping[str, Table]


def validate_series(header: Header, tables: Tables) -> None:
    """Check that each table is as declared. Raises ValueError for damage, and NetvizError past a limit."""
    for things, found, limit in (
        ("layers", header.nodes, MAX_NODES),
        ("metrics", header.metrics, MAX_METRICS),
    ):
        if len(found) > limit:
            raise NetvizError(f"it has {len(found):,} {things} and the limit is {limit:,}")
    if undeclared := tables.keys() - declared_names(header):
        raise ValueError(f"its header does not declare {min(undeclared)}")
    length = cache(partial(_steps, tables))
    for series in header.all_series:
        # A journal may declare a series just before its first rows.
        if series.name in tables or (series.axis and series.axis.name in tables):
            shape = (length(series.axis) if series.axis else None, *series.shape)
            _table(tables, series.name, shape, KINDS.get(series.kind))


def declared_names(header: Header) -> list[str]:
    return [table.name for series in header.all_series for table in (series.axis, series) if table]


def validate(header: Header, tables: Tables) -> None:
    """Check that the tables fit the model and the probe that the header describes."""
    epoch = header.steps_per_epoch
    _require(epoch is None or 0 < epoch < MAX_STEP, f"it has {epoch} steps per epoch")
    _snapshots(header, tables)
    _graph(header)
    _media(header, tables)
    _examples(header, tables)
    _optional(tables, MISS_PICTURES, (None, None, None, None))
    for tally in header.tallies:
        _require(
            tally.total > 0 and 0 <= tally.right <= tally.total, "it counts more right answers than rows"
        )
    if header.probe and tables.get(PROBE_STEPS.name):
        _probe(header.probe, tables)
        if header.inside and tables.get(INSIDE_STEPS.name):
            _inside(header.inside, tables)


def _snapshots(header: Header, tables: Tables) -> None:
    infos = header.parameters
    _require(len({info.name for info in infos}) == len(infos), "two parameters share a name")
    for info in infos:
        _parameter(info)
    _require(bool(tables.get(STEPS.name)), "it has no snapshot")
    for side in (VALUES, GRADIENTS):
        _table(tables, side.name, (None, sum(info.stored_size for info in infos)))
    _optional(tables, HAS_GRADIENT, (None, len(infos)))
    for series, shape in (
        (HABITS, (3,)),
        (ROLES, (len(infos),)),
        (UNITS_BY_WEIGHT, (len(infos), 2)),
        (UPDATES, (len(infos),)),
    ):
        _optional(tables, series, (None, *shape))
    if tables.get(WHOLE.name):
        _table(tables, WHOLE.name, (None, 2, sum(prod(info.shape) for info in infos)))
        steps = tables[WHOLE_STEPS.name].read()
        _require(bool(np.isin(steps, tables[STEPS.name]).all()), "a whole snapshot is not among its steps")
    if in_part := sum(info.kept is not None for info in infos):
        _table(tables, STATISTICS.name, (None, in_part, len(MEASURES)))
        _optional(tables, DISTANCES, (None, in_part))


def _parameter(info: ParameterInfo) -> None:
    _require(
        len(info.shape) < 32 and all(0 < n <= MAX_AXIS for n in info.shape), f"{info.name} has a false shape"
    )
    for size, kept in zip(info.shape, info.kept or (), strict=info.kept is not None):
        rising = kept is None or (len(kept) > 0 and all(a < b for a, b in pairwise((-1, *kept, size))))
        _require(rising, f"{info.name} keeps indices that it does not have")


def _graph(header: Header) -> None:
    shapes = {info.name: info.shape for info in header.parameters}
    _require(any(node.parameters for node in header.nodes), "it has no layer")
    for node in header.nodes:
        validate_node(node, shapes)
    for edge in header.edges:
        forward = 0 <= edge.source < edge.target < len(header.nodes)
        placed = 0 < edge.span <= MAX_AXIS and 0 <= (edge.offset or 0) <= MAX_AXIS
        _require(forward and placed, "a connection does not join a layer to a later one")
        source, target = header.nodes[edge.source], header.nodes[edge.target]
        if edge.kind == "feeds" and edge.offset is not None and target.kind in ("dense", "conv"):
            weight = as_matrix(shapes[target.parameters["weight"]])
            inputs = weight[0] if target.transposed else weight[1] * target.groups
            fits = edge.offset + (source.units or 0) * edge.span <= inputs
            _require(fits, f"layer {target.name!r} has fewer inputs than are connected to it")


def validate_node(node: Node, shapes: Mapping[str, tuple[int, ...]]) -> None:
    layer = f"layer {node.name!r}"
    _require(all(name in shapes for name in node.parameters.values()), f"{layer} lacks a parameter")
    sizes = (node.groups, 1 if node.units is None else node.units, *(node.shape or ()))
    _require(all(0 < n <= MAX_AXIS for n in sizes), f"{layer} has a false size")
    weight, bias = (shapes.get(node.parameters.get(role, "\0")) for role in ("weight", "bias"))
    _require(not node.transposed or weight is None or len(weight) > 1, f"{layer} transposes a vector")
    if node.kind in ("dense", "conv"):
        fits = weight is not None and (len(weight) <= 2 if node.kind == "dense" else len(weight) > 2)
        _require(fits, f"{layer} has a weight of shape {weight}")
        assert weight is not None
        units = weight[1] * node.groups if node.transposed else as_matrix(weight)[0]
        has_fitting_bias = bias is None or as_matrix(bias) in ((units, 1), (1, units))
        _require(node.units in (None, units) and has_fitting_bias, f"{layer} does not fit its weight")


def _probe(info: ProbeInfo, tables: Tables) -> None:
    _, rows, outputs = _table(tables, OUTPUTS.name, (None, None, None), "fiu").shape
    _table(tables, HELD_OUT.name, (rows,))
    _optional(tables, ROWS, (rows,))
    _optional(tables, GROUPS, (rows,))
    _optional(tables, THUMBNAILS, (rows, None, None, None))
    _optional(tables, FEATURES, (None, min(rows, MOST_POINTS), None))
    _optional(tables, CHANCES, (None, len(info.lines), None))
    _optional(tables, PLANE_TARGETS, (None, None, outputs))
    _require(all(0 <= row < rows for row in info.lines), "its lines of text are not among the probe's rows")
    _require(prod(info.output_shape or (outputs,)) == outputs, "its outputs do not have their stated shape")
    if TARGETS.name in tables and info.kind == "classes":
        classes = _table(tables, TARGETS.name, (rows,), "iu").read()
        _require(0 <= classes.min() <= classes.max() < outputs, "a probe target is not one of the classes")
    elif TARGETS.name in tables:
        _table(tables, TARGETS.name, (rows, outputs))
    inputs = None
    if INPUTS.name in tables:
        inputs = prod(_table(tables, INPUTS.name, (rows, *tables[INPUTS.name].row_shape)).row_shape)
    validate_description(info, rows, inputs, outputs)
    if PLANE.name in tables:
        span = info.plane or ()
        rising = all(map(isfinite, span)) and all(map(float.__lt__, span[::2], span[1::2], strict=True))
        _require(len(span) in (2, 4) and rising, "its input plane has no extent")
        _table(tables, PLANE.name, (None, *[None] * (len(span) // 2), outputs), "fiu")


def _inside(info: InsideInfo, tables: Tables) -> None:
    rows, layers, examples = len(tables[HELD_OUT.name]), len(info.layers), len(info.examples)
    _require(all(0 <= row < rows for row in info.examples), "it follows examples that its probe lacks")
    for series, shape in ((UNITS, (2,)), (QUANTILES, (QUANTILE_COUNT,)), (SIMILARITY, ())):
        _optional(tables, series, (None, layers, *shape))
    for layer in range(layers):
        _optional(tables, favourites_table(layer), (None, None, FAVOURITES))
    for stage in range(len(info.stages)):
        for series, axes in zip(stage_tables(stage), (3, 1), strict=True):
            _optional(tables, series, (None, examples, *[None] * axes))
    for position, attention in enumerate(info.attention):
        for series, axes in zip(attention_tables(position), (3, 2), strict=True):
            _optional(tables, series, (None, examples, *[None] * axes))
        for tokens in filter(None, (attention.asking, attention.asked)):
            _require(len(tokens.lines) == examples, f"{attention.name!r} lacks the tokens of an example")
    for series in VECTORS:
        _optional(tables, series, (None, examples, None, None))


def validate_description(info: ProbeInfo, rows: int, inputs: int | None, outputs: int) -> None:
    described: tuple[tuple[str, Sequence[object] | None, int | None], ...] = (
        ("example names", info.example_names, rows),
        ("input names", info.input_names, inputs),
        ("input scalings", info.input_scaling, inputs),
        ("output names", info.output_names, None if info.kind == "labels" else outputs),
        ("target scalings", info.target_scaling, outputs),
    )
    for things, found, expected in described:
        _require(
            found is None or expected in (None, len(found)),
            f"the probe should have {expected} {things}, not {len(found or ())}",
        )
    bits = [operand.bits for operand in info.operands]
    _require(
        min(bits, default=1) > 0 and sum(bits) <= (inputs or 0), "the probe's operands do not fit its inputs"
    )


def _media(header: Header, tables: Tables) -> None:
    shapes: dict[str, tuple[tuple[int | None, ...], tuple[int, ...]]]
    shapes = {"images": ((None,) * 4, IMAGE_NOTES), "points": ((None, 3), POINT_NOTES)}
    for series in header.series:
        if series.label is not None and series.kind in shapes and series.name in tables:
            for table, shape in zip(
                media_tables(series.label, series.kind)[1:], shapes[series.kind], strict=True
            ):
                _table(tables, table.name, (None, *shape))


def _examples(header: Header, tables: Tables) -> None:
    for position in range(len(header.followed)):
        shape: tuple[int | None, ...] = (None,)
        for name in EXAMPLE_COLUMNS:
            shape = _table(tables, example_table(position, name).name, shape).shape
        pictures, rows = (example_table(position, name).name for name in ("pictures", "pictured_rows"))
        if pictures in tables:
            _table(tables, rows, _table(tables, pictures, (None,) * 4).shape[:1], "iu")
    if SORTING_LABELS.name in tables:
        [dots] = _table(tables, SORTING_LABELS.name, (None,)).shape
        for series, width in ((SORTING_COUNTS, 3), (SORTING_MARGINS, dots), (SORTING_GROUPS, dots)):
            _table(tables, series.name, (None, width))


def _optional(tables: Tables, series: Series, shape: tuple[int | None, ...]) -> None:
    if series.name in tables:
        _table(tables, series.name, shape)


def _steps(tables: Tables, axis: StepAxis) -> int:
    name, least_gap = axis.name, 0 if axis.logged else 1
    table = _table(tables, name, (None,), "i")
    last = -least_gap
    for block in table.blocks():
        in_range = block.min() >= 0 and block.max() <= MAX_STEP
        _require(in_range and np.diff(block, prepend=last).min() >= least_gap, f"{name} are out of order")
        last = block[-1]
    return len(table)


def _table(tables: Tables, name: str, shape: tuple[int | None, ...], kinds: str | None = None) -> Table:
    _require(name in tables, f"{name} is missing")
    table = tables[name]
    fits = len(table.shape) == len(shape) and all(
        n in (None, m) for n, m in zip(shape, table.shape, strict=True)
    )
    _require(fits, f"{name} should have the shape {shape} but has {table.shape}".replace("None", "any"))
    _require(kinds is None or table.dtype.kind in kinds, f"{name} holds {table.dtype}")
    return table


def _require(condition: bool, damage: str) -> None:
    if not condition:
        raise ValueError(damage)
