"""Which metrics share a chart, and their values as they are drawn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NoReturn

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.runfile.header import MAX_METRICS, Kind, ProbeInfo
from netviz.runfile.run import Run, SampleSize
from netviz.words import first_few, printable

ROUNDING = 0.01
TRAIN, PROBE = "train", "probe"
"""The splits that are not the user's own words: training examples, and a probe's held-out ones."""
_SPLITS = "train|training|val|valid|validation|eval|test"
_NAME = re.compile(rf"(?:({_SPLITS})[_/ .-])?(.*?)(?:[_/ .-]({_SPLITS}))?", re.IGNORECASE | re.DOTALL)
_PARTS: dict[str, Kind] = {"bit_accuracy": "bits", "label_accuracy": "labels"}
"""Accuracies of the parts of an answer, and the kind of those parts."""
_ALIASES = dict.fromkeys(["acc", *_PARTS], "accuracy")


@dataclass(frozen=True)
class Curve:
    """One metric of one run, as it is charted."""

    name: str
    """The metric's."""
    split: str
    """TRAIN, PROBE, a word of its name such as "val", or nothing."""
    steps: Array
    values: Array
    """As recorded, except that accuracies logged from 0 to 100 are shares here."""
    smooth: Array | None
    """Only for noisy values."""
    parts: Kind | None = None
    """What it counts, if not whole answers."""
    noun: str | None = None
    """What whole answers are called, where their parts are counted too."""
    minor: bool = False
    """It counts parts of answers, beside another curve that counts them whole."""
    sample: SampleSize | None = None
    """Which examples it was measured on, if they are a sample of the probe's."""
    run: int = 0

    @property
    def held_out(self) -> bool:
        return self.split not in ("", TRAIN)

    @property
    def line(self) -> Array:
        """What the main line follows."""
        return self.values if self.smooth is None else self.smooth


@dataclass(frozen=True)
class Chart:
    """The curves of one measure, over all splits and runs."""

    name: str
    """loss, accuracy, or another metric's name without its train or val part."""
    curves: tuple[Curve, ...]
    shares: bool
    """All values lie between 0 and 1 and read as percentages."""
    by_label: bool = False
    """The accuracy is that of single labels, as whole answers are never right."""

    @property
    def subject(self) -> str | None:
        return _subject(self.name)


def charts(runs: Sequence[Run], metrics: Sequence[str] | None = None, room: int = 0) -> list[Chart]:
    """The charts for the named metrics. By default loss and accuracy, and others while there is `room`."""
    names = _chart_names(runs)
    if metrics is None:
        chosen = [name for word in ("loss", "accuracy") if (name := _closest(word, names))]
        others = sorted((name for name in names if name not in chosen), key=_rank)
        chosen += others[: max(0, max(room, 0 if chosen else 2) - len(chosen))]
    else:
        chosen = [_closest(_parse(name)[0], names) or _refuse(name, runs) for name in metrics]
    return [_chart(name, runs) for name in dict.fromkeys(chosen)]


def _chart_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(_parse(name)[0] for run in runs for name in run.metrics))


def _refuse(name: str, runs: Sequence[Run]) -> NoReturn:
    logged = first_few(list(dict.fromkeys(name for run in runs for name in run.metrics)), 24) or "none"
    probe = ", or give the recorder a probe and a loss_fn" if _subject(name) else ""
    raise NetvizError(
        printable(
            f"No metric is called {name!r}. Recorded: {logged}. Log it with "
            f"rec.log({{{name!r}: value}}){probe}."
        )
    )


def uncharted(runs: Sequence[Run], shown: Sequence[Chart]) -> list[str]:
    """The logged metrics that are in none of these charts."""
    charted = {chart.name for chart in shown}
    logged = (name for run in runs for name, metric in run.metrics.items() if metric.source == "log")
    return [name for name in dict.fromkeys(logged) if _parse(name)[0] not in charted]


def _rank(name: str) -> int:
    """Further losses and accuracies come first, and a learning rate, which was chosen, last."""
    return 0 if _subject(name) else 2 if re.match("lr|learning.rate", name.lower()) else 1


def _subject(name: str) -> str | None:
    """Whether a metric is an accuracy or a loss, which only its name can tell."""
    return next((word for word in ("accuracy", "loss") if word in name.lower()), None)


def _closest(word: str, names: list[str]) -> str | None:
    return word if word in names else next((name for name in names if _subject(name) == word), None)


@lru_cache(MAX_METRICS)
def _parse(name: str) -> tuple[str, str]:
    """`val/acc` → (accuracy, val)"""
    match = _NAME.fullmatch(name)
    assert match
    base, split = match[2], (match[1] or match[3] or "").lower()
    base = base.removesuffix("_epoch") or base  # Lightning's mean over an epoch
    if base.lower() in ("loss", "accuracy", *_ALIASES):
        base = _ALIASES.get(base.lower(), base.lower())
    return base, TRAIN if split == "training" else split


def _chart(name: str, runs: Sequence[Run]) -> Chart:
    by_label = name == "accuracy" and all(map(_is_never_wholly_right, runs))
    curves = tuple(replace(c, run=n) for n, run in enumerate(runs) for c in _curves(name, run, by_label))
    outside = any(((curve.values < 0) | (curve.values > 1)).any() for curve in curves)
    return Chart(name, curves, _subject(name) == "accuracy" and not outside, by_label)


def _curves(name: str, run: Run, by_label: bool) -> list[Curve]:
    members = {key: metric for key, metric in run.metrics.items() if _parse(key)[0] == name}
    if by_label:
        members = {key: metric for key, metric in members.items() if _part(key)}
    elif run.probe and run.probe.outputs.row_shape[-1] == 1:  # a single part is the whole answer
        members = {key: m for key, m in members.items() if not _part(key) or m.source == "log"}
    parts = {key: word for key in members if name == "accuracy" and (word := _part(key))}
    noun = (run.probe.info.noun if run.probe else ProbeInfo.noun) if parts else None
    found = []
    for key, metric in members.items():
        split, sample = _parse(key)[1], None
        if metric.source == "probe":
            split, sample = PROBE if split else TRAIN, run.probe.sample if run.probe else None
        values = _as_shares(metric.values) if _subject(name) == "accuracy" else metric.values
        smooth = smoothed(values) if metric.source == "log" else None
        minor = key in parts and len(parts) < len(members)
        found.append(Curve(key, split, metric.steps, values, smooth, parts.get(key), noun, minor, sample))
    return sorted(found, key=lambda curve: (curve.held_out, not curve.minor))


def _as_shares(values: Array) -> Array:
    """An accuracy is logged up to 1 or up to 100, and rounding may take either a little past its end."""
    for whole in (1, 100):
        if np.fmax.reduce(values) <= whole * (1 + ROUNDING):
            return np.minimum(values / whole, 1)
    return values


def _part(key: str) -> Kind | None:
    return next((word for part, word in _PARTS.items() if part in key), None)


def _is_never_wholly_right(run: Run) -> bool:
    """As is usual for long sequences, of which the share of right labels says more."""
    accuracies = {key: metric for key, metric in run.metrics.items() if _parse(key)[0] == "accuracy"}
    wholes = [metric for key, metric in accuracies.items() if not _part(key)]
    labelled = run.probe is not None and run.probe.info.kind == "labels" and len(wholes) < len(accuracies)
    return labelled and not any(metric.source == "log" or metric.values.any() for metric in wholes)


def smoothed(recorded: Array) -> Array | None:
    """A centred mean, so without lag, or None if the values are smooth enough as they are."""
    finite = np.isfinite(recorded)
    values = recorded[finite]
    if len(values) < 40:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        rises = np.diff(values)
        turns = np.mean(np.sign(rises[1:]) * np.sign(rises[:-1]) < 0)
        jitter = np.median(np.abs(np.diff(rises)))
        if turns < 0.25 or jitter <= 0.02 * min(np.median(np.abs(values)), np.ptp(values)):
            return None
        # The window opens slowly, as the early fall is steep. Only at the very end does it lean back.
        position, widest = np.arange(len(values)), max(4, len(values) // 50)
        ahead = np.minimum(np.minimum(position // 3, position[::-1]), widest)
        behind = np.maximum(ahead, np.minimum(position // 3, widest // 2))
        # A running sum would lose every digit after one huge value, so those are capped first.
        cap = 1e6 * np.median(np.abs(values)) or np.inf
        sums = np.concatenate([[0], np.cumsum(values.clip(-cap, cap))])
        result = np.full(len(finite), np.nan)
        result[finite] = (sums[position + ahead + 1] - sums[position - behind]) / (ahead + behind + 1)
    return result
