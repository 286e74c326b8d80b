"""The curves of a CSV log, which may have a column for each or a row for each point."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import TRAININGS, UNITS, LoggedCurve, Unit, bare, is_curve
from netviz.tables.columns import Column, read_columns
from netviz.tables.numbers import blown_up
from netviz.tables.sheet import Sheet, folded, read_sheet

PHASE = re.compile(r"train(ing)?", re.IGNORECASE)
PRINTED = re.compile(r"(?:tensor|np\.float\d+)\(([^,()\[]+).*\)")
"""A number as `print` shows it."""


def table_curves(path: Path, encoding: str | None, passed_over: list[str]) -> list[LoggedCurve]:
    sheet = read_sheet(path, ["step", *UNITS, "global step"], encoding, "Call its counter step or epoch.")
    cells = [
        tuple(PRINTED.sub(r"\1", cell) if ")" in cell else cell for cell in own) for own in sheet.columns
    ]
    # A table to learn from may hold no NaN or infinity, but the log of a blow-up does.
    wild = [{cell: value for cell in set(own) if (value := blown_up(cell)) is not None} for own in cells]
    tame = [tuple("" if cell in odd else cell for cell in own) for own, odd in zip(cells, wild, strict=True)]
    columns = read_columns(replace(sheet, columns=tame))
    counters = _counters(sheet, columns)
    labels = [column for column in columns if column.categories or bare(column.name) in TRAININGS]
    curves, used = [], set()
    for column, own, odd in zip(columns, cells, wild, strict=True):
        if not is_curve(column.name) or column.first_day or any(column is label for label in labels):
            continue
        values, is_filled = column.values.copy(), ~np.isnan(column.values)
        for row, cell in enumerate(own if odd else ()):
            if cell in odd:
                values[row], is_filled[row] = odd[cell], True
        rows = np.flatnonzero(is_filled)
        known = {unit: counter for unit, counter in counters.items() if not np.isnan(counter[rows]).any()}
        if not known:
            row = sheet.rows[rows[np.isnan(next(iter(counters.values()))[rows]).argmax()]]
            raise NetvizError(f"{path}, row {row} has a value for {column.name!r}, but no step or epoch.")
        splitting = _splitting(labels, rows, list(known.values()))
        used |= {label.name for label in splitting}
        for name, part in _parts(column.name, splitting, rows).items():
            curves.append(LoggedCurve(name, values[part], {unit: known[unit][part] for unit in known}))
    passed_over += [label.name for label in labels if label.name not in used and label.name]
    return curves


def _counters(sheet: Sheet, columns: list[Column]) -> dict[Unit | None, Array]:
    named = {bare(column.name): column for column in reversed(columns)}
    counters: dict[Unit | None, Array] = {}
    for word, unit in UNITS.items():
        if word in named and not named[word].categories and len(named[word].distinct):
            counters.setdefault(unit, named[word].values)
    if not counters:
        raise NetvizError(f"{sheet.path} has no numbers under {sheet.names[sheet.target]!r}.")
    return counters


def _splitting(labels: list[Column], rows: Array, counters: list[Array]) -> list[Column]:
    """The columns that say which curve a row belongs to, in a log that has several under one heading."""

    def distinct(arrays: list[Array]) -> int:
        return len(np.unique(np.nan_to_num(np.column_stack(arrays)[rows], nan=-1), axis=0))

    found: list[Column] = []
    for label in sorted(labels, key=lambda label: len(label.distinct)):
        keys = [*counters, *(column.values for column in found)]
        kinds = distinct([label.values])
        is_phase = any(map(PHASE.fullmatch, label.categories or ()))
        is_remark = kinds > max(2, len(rows) / 2)
        if kinds > 1 and (is_phase or (not is_remark and distinct([*keys, label.values]) > distinct(keys))):
            found.append(label)
    return found


def _parts(name: str, labels: list[Column], rows: Array) -> dict[str, list[int]]:
    """A column's rows by curve, such as train_loss and val_loss.

    A column that is just called value takes its names from the labels.
    """
    parts = defaultdict(list)
    own = [] if labels and folded(name) == "value" else [name]
    for row in rows.tolist():
        parts["_".join([*filter(None, (_text(label, row) for label in labels)), *own]) or name].append(row)
    return parts


def _text(label: Column, row: int) -> str:
    if np.isnan(value := label.values[row]):
        return ""
    return label.categories[int(value)] if label.categories else f"{label.name}{value:g}"
