"""Curves from another tool's log: a CSV table, JSON records, or TensorBoard's events."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.files import check_size
from netviz.errors import NetvizError
from netviz.runfile.header import MAX_METRICS
from netviz.sources.checkpoints.counters import UNITS, LoggedCurve, Unit, bare, is_curve
from netviz.sources.checkpoints.formats import MOST_JSON_BYTES, read_json
from netviz.sources.checkpoints.log_tables import table_curves
from netviz.sources.checkpoints.opened import natural

MOST_EVENT_BYTES = 10_000_000_000


def read_log(path: Path, encoding: str | None, passed_over: list[str]) -> list[LoggedCurve]:
    """The curves of a log, or of a folder of logs. `passed_over` gets the columns that are no curves."""
    if not path.exists():
        raise NetvizError(f"Cannot read {path}: there is no such file.")
    files = [path]
    if path.is_dir():
        kinds = (list(path.rglob(pattern)) for pattern in ("*tfevents*", "*.csv", "trainer_state.json"))
        files = sorted(next(filter(None, kinds), []), key=lambda file: natural(str(file)))
    curves = []
    for source, own in _sources(files).items():
        if "tfevents" in own[0].name:
            found = _events(own)
        else:
            found = json_curves(source) if _is_json(source) else table_curves(source, encoding, passed_over)
        prefix = _prefix(source, path, files)
        curves += [replace(curve, name=prefix + curve.name) for curve in found]
    if not curves:
        raise NetvizError(f"{path} holds no curves: numbers by name, each with a step or an epoch.")
    if len(curves) > MAX_METRICS:
        raise NetvizError(f"{path} has {len(curves):,} curves, and the limit is {MAX_METRICS:,}.")
    return curves


def _is_json(file: Path) -> bool:
    """Whether a file holds JSON, by its suffix or its start. Lines of JSON are often called log.txt."""
    with file.open("rb") as opened:
        return file.suffix.lower() == ".json" or opened.read(2) == b'{"'


def _sources(files: list[Path]) -> dict[Path, list[Path]]:
    """Group files into logs.

    The files of events in one folder are one log, and a Trainer's last state holds all before it.
    """
    sources = defaultdict(list)
    for file in files[-1:] if files and files[0].suffix == ".json" else files:
        sources[file.parent if "tfevents" in file.name else file].append(file)
    return sources


def _prefix(source: Path, given: Path, files: list[Path]) -> str:
    """What sets one log in a folder apart from the others."""
    if source.is_dir() and given.is_dir():
        parts = source.relative_to(given).parts
    elif source.suffix == ".csv" and len(files) > 1:
        parts = source.relative_to(given).with_suffix("").parts
    else:
        parts = ()
    return "".join(f"{part}/" for part in parts if part != "metrics")


def json_curves(path: Path) -> list[LoggedCurve]:
    """The curves in records that each hold a step or an epoch, as a trainer_state.json's do."""
    points: defaultdict[tuple[str, Unit], list[tuple[float, float]]] = defaultdict(list)
    try:
        for record in _records(path):
            numbers = {key: value for key, value in record.items() if type(value) in (int, float)}
            counters = {bare(key): value for key, value in numbers.items()}
            word = next(filter(counters.__contains__, UNITS), None)
            sums_up_a_training = {"train_loss", "train_runtime"} <= numbers.keys()
            if word and not sums_up_a_training:
                for name in filter(is_curve, numbers):
                    points[name, UNITS[word]].append((counters[word], numbers[name]))
    except ValueError, TypeError, AttributeError:
        raise NetvizError(
            f"Cannot read {path}: it is damaged, or holds no records of numbers by name."
        ) from None
    return [LoggedCurve(name, values, {unit: steps}) for (name, unit), (steps, values) in _columns(points)]


def _records(path: Path) -> list[dict[str, Any]]:
    """A JSON log's records.

    It may have a list of them, alone or in an object, one on each line, or an object with a list for each
    name.
    """
    check_size(path, MOST_JSON_BYTES, "a JSON file")
    try:
        content = read_json(path)
    except ValueError:
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    if isinstance(content, list):
        return content
    lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
    if records := [item for own in lists.values() for item in own if isinstance(item, dict)]:
        return records
    longest = max(map(len, lists.values()), default=0)
    return [{key: own[n] for key, own in lists.items() if len(own) == longest} for n in range(longest)]


def _columns[K](points: Mapping[K, Sequence[tuple[float, float]]]) -> Iterator[tuple[K, Array]]:
    return ((name, np.array(own, float).T) for name, own in points.items())


def _events(files: list[Path]) -> list[LoggedCurve]:
    try:
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise NetvizError(
            f'Reading {files[0]} needs tensorboard: pip install "netviz-torch[checkpoints]".'
        ) from None
    points: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
    starts = defaultdict(list)
    for file in files:  # whose names begin with their time
        check_size(file, MOST_EVENT_BYTES, "a file of events")
        for name, own in points.items():
            starts[name].append(len(own))
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag].append((event.step, value.simple_value))
                elif value.HasField("tensor") and not value.tensor.tensor_shape.dim:
                    with suppress(ValueError):  # a text
                        points[value.tag].append((event.step, float(make_ndarray(value.tensor))))
    return [
        LoggedCurve(name, values, {None: steps}, tuple(starts[name]))
        for name, (steps, values) in _columns(points)
        if bare(name) not in UNITS
    ]
