"""Which metrics share a chart, and their values as they are drawn."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.runfile.header import MAX_METRICS
from netviz.runfile.run import Run
from netviz.words import printable

ROUNDING = 0.01
MOST_NAMED = 24
_SPLITS = "train|training|val|valid|validation|eval|test"
_NAME = re.compile(rf"(?:({_SPLITS})[_/ .-])?(.*?)(?:[_/ .-]({_SPLITS}))?", re.IGNORECASE | re.DOTALL)
_PARTS = {"bit_accuracy": "bits", "label_accuracy": "labels"}
"""Accuracies of the parts of an answer, and what the parts are called."""
_ALIASES = dict.fromkeys(["acc", *_PARTS], "accuracy")


@dataclass(frozen=True)
class Curve:
    name: str
    """The metric's."""
    label: str
    steps: Array
    values: Array
    """As recorded, except that accuracies logged from 0 to 100 are shares here."""
    smooth: Array | None
    """Only for noisy values."""
    held_out: bool = False
    bits: bool = False
    """It counts parts of answers, beside another curve that counts them whole."""
    sample: str = ""
    """Which examples it was measured on, if they are a sample of the probe's."""
    run: int = 0

    @property
    def line(self) -> Array:
        """What the main line follows."""
        return self.values if self.smooth is None else self.smooth


@dataclass(frozen=True)
class Chart:
    name: str
    """loss, accuracy, or another metric's name without its train or val part."""
    title: str
    curves: tuple[Curve, ...]
    shares: bool
    """All values lie between 0 and 1 and read as percentages."""

    @property
    def subject(self) -> str | None:
        return _subject(self.name)


def charts(runs: Sequence[Run], metrics: Sequence[str] | None = None, room: int = 0) -> list[Chart]:
    """The charts for the named metrics. By default loss and accuracy, and others while there is `room`."""
    logged = list(dict.fromkeys(name for run in runs for name in run.metrics))
    names = list(dict.fromkeys(_parse(name)[0] for name in logged))
    if metrics is None:
        wanted = [_closest(word, names) for word in ("loss", "accuracy")]
        chosen = [name for name in wanted if name]
        others = sorted((name for name in names if name not in chosen), key=_rank)
        chosen += others[: max(0, max(room, 0 if chosen else 2) - len(chosen))]
    else:
        chosen = [_parse(name)[0] for name in metrics]
        for asked, name in zip(metrics, chosen, strict=True):
            if name not in names:
                raise NetvizError(f"No metric is called {asked!r}. Recorded: {', '.join(logged) or 'none'}.")
    return [_chart(name, runs) for name in dict.fromkeys(chosen)]


def left_out(runs: Sequence[Run], shown: Sequence[Chart]) -> str:
    """A sentence that names the logged metrics that are in none of these charts, if there are any."""
    charted = {chart.name for chart in shown}
    logged = (name for run in runs for name, metric in run.metrics.items() if metric.source == "log")
    names = [name for name in dict.fromkeys(logged) if _parse(name)[0] not in charted]
    if not names:
        return ""
    rest = (
        f" and {len(names) - MOST_NAMED:,} more (netviz info lists them)" if len(names) > MOST_NAMED else ""
    )
    flag = f"--metrics {shlex.quote(','.join(names[:2]))}"
    return printable(f"Not charted: {', '.join(names[:MOST_NAMED])}{rest}. To chart some, give {flag}.")


def sample_note(curves: Sequence[Curve]) -> str:
    """Such as "held-out: 32 of 64 examples", where only some of these curves come from a sample."""
    sampled = [curve for curve in curves if curve.sample]
    sizes = dict.fromkeys((curve.run for curve in curves), "") | {c.run: c.sample for c in sampled}
    if len(set(sizes.values())) > 1:
        return ", ".join(f"run {run + 1}: {size}" for run, size in sizes.items() if size)
    if not sampled or len(sampled) == len(curves):
        return curves[0].sample if curves else ""
    return f"{'held-out' if all(curve.held_out for curve in sampled) else 'probe'}: {sampled[0].sample}"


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
    return base, "train" if split == "training" else split


def _chart(name: str, runs: Sequence[Run]) -> Chart:
    by_label = name == "accuracy" and all(map(_is_never_wholly_right, runs))
    found = [(number, *pair) for number, run in enumerate(runs) for pair in _curves(name, run, by_label)]
    splits = {split for _, split, _ in found}
    # With one split the title names it; with several, each curve does.
    named = len(splits) > 1
    curves = tuple(
        replace(curve, run=number, label=f"{(split or 'train') if named else ''} {curve.label}".strip())
        for number, split, curve in found
    )
    labels = Counter((curve.run, curve.label) for curve in curves)
    curves = tuple(replace(c, label=c.name) if labels[c.run, c.label] > 1 else c for c in curves)
    measure = "label " * by_label + name
    title = measure if named else f"{splits.pop().replace('train', 'training')} {measure}".strip()
    if name in ("loss", "accuracy"):
        title = title.capitalize()
    outside = any(((curve.values < 0) | (curve.values > 1)).any() for curve in curves)
    return Chart(name, title, curves, shares=_subject(name) == "accuracy" and not outside)


def _curves(name: str, run: Run, by_label: bool) -> list[tuple[str, Curve]]:
    members = {key: metric for key, metric in run.metrics.items() if _parse(key)[0] == name}
    if by_label:
        members = {key: metric for key, metric in members.items() if _part(key)}
    elif run.probe and run.probe.outputs.row_shape[-1] == 1:  # a single part is the whole answer
        members = {key: m for key, m in members.items() if not _part(key) or m.source == "log"}
    parts = {key: word for key in members if name == "accuracy" and (word := _part(key))}
    whole = (run.probe.info.noun if run.probe else "answers") if parts else ""
    found = []
    for key, metric in members.items():
        split, values = _parse(key)[1], metric.values
        if metric.source == "probe":
            split = "held-out" if split else "train"
        if _subject(name) == "accuracy":
            values = _as_shares(values)
        smooth = smoothed(values) if metric.source == "log" else None
        held_out, minor = split not in ("", "train"), key in parts and len(parts) < len(members)
        sample = run.probe.sample if run.probe and metric.source == "probe" else ""
        curve = Curve(key, parts.get(key, whole), metric.steps, values, smooth, held_out, minor, sample)
        found.append((split, curve))
    return sorted(found, key=lambda pair: (pair[1].held_out, not pair[1].bits))


def _as_shares(values: Array) -> Array:
    """An accuracy is logged up to 1 or up to 100, and rounding may take either a little past its end."""
    for whole in (1, 100):
        if np.fmax.reduce(values) <= whole * (1 + ROUNDING):
            return np.minimum(values / whole, 1)
    return values


def _part(key: str) -> str | None:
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
