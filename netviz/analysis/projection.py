"""The recorded features in a plane. It never uses the labels, and t-SNE never looks ahead in time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netviz.analysis.chain import probe_advice
from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths import tsne
from netviz.runfile.header import MOST_POINTS
from netviz.runfile.run import Run

MOST_MOMENTS, FREE_MOMENTS, FEWEST_POINTS = 40, 6, 4
LATE_MOVE = 0.075
"""In the second half of a t-SNE film, points move about this share of its radius on average."""
LINEAR = 0.93
"""Two directions that hold this share of the variance at the end show all that there is to see."""


@dataclass(frozen=True)
class Projection:
    """Where the `space` panel draws each example, or each token of an embedding."""

    steps: Array
    """(moments,)"""
    points: Array
    """(moments, examples, 2). NaN at a moment whose features are not numbers."""
    rows: Array
    """(examples,) each one's place among the probe's rows, or the token's id."""
    method: Literal["units", "linear", "tsne"]
    variance: float = 1.0
    """The share that a linear projection keeps at the end."""


def has_features(run: Run) -> bool:
    info = run.header.features
    if info is None:
        return False
    if info.parameter:
        return len(_tokens(run)) >= FEWEST_POINTS
    features = run.probe.features if run.probe else None
    return bool(features and features.row_shape[0] >= FEWEST_POINTS)


def require_features(run: Run) -> None:
    if not has_features(run):
        for_a_recorder = (
            "Record it with a probe, and if that finds no last hidden layer, name a module or an embedding: "
            'netviz.Recorder(model, probe=loader, features="encoder").'
        )
        advice = for_a_recorder if run.probe else probe_advice(run, for_a_recorder)
        raise NetvizError(f"{run.path} holds no features to show. {advice}")


def projection(run: Run) -> Projection:
    require_features(run)
    steps, rows, read = _source(run)
    moments = spread(len(steps), MOST_MOMENTS)
    features = [read(int(moment)).astype(np.float32) for moment in moments]
    sound = [n for n, x in enumerate(features) if (np.abs(x) < 1e15).all()]
    points = np.full((len(moments), len(rows), 2), np.nan, np.float32)
    if not sound or features[0].shape[1] <= 2:
        for n in sound:
            points[n] = np.pad(features[n], ((0, 0), (0, 2 - features[n].shape[1])))
        return Projection(steps[moments], points, rows, "units")
    basis, variance = _principal(features[sound[-1]])
    if variance >= LINEAR:
        points[sound] = [(features[n] - features[n].mean(axis=0)) @ basis for n in sound]
        return Projection(steps[moments], points, rows, "linear", variance)
    points[sound] = _followed([features[n] for n in sound])
    return Projection(steps[moments], points, rows, "tsne")


def _source(run: Run) -> tuple[Array, Array, Callable[[int], Array]]:
    info, probe = run.header.features, run.probe
    if info and info.parameter:
        parameter, tokens = run.parameters[info.parameter], _tokens(run)
        places = parameter.indices(0).searchsorted(tokens)
        return run.steps, tokens, lambda snapshot: parameter.at(snapshot)[places]
    assert probe and probe.features
    # A run that was resumed with other features has none for its earlier evaluations.
    table = probe.features
    first = next((n for n in range(len(table)) if not np.isnan(table.part(n, 0, 1))), 0)
    return probe.steps[first:], spread(len(probe.held_out), MOST_POINTS), lambda n: table[first + n]


def _tokens(run: Run) -> Array:
    info = run.header.features
    parameter = run.parameters.get(info.parameter or "") if info else None
    if info is None or parameter is None or len(parameter.info.shape) != 2:
        return np.zeros(0, int)
    tokens = np.array(info.tokens, int)
    return np.asarray(tokens[np.isin(tokens, parameter.indices(0))])


def _principal(features: Array) -> tuple[Array, float]:
    """The two directions of most variance, and their share of it."""
    centred = (features - features.mean(axis=0)).astype(float)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    share = variances[-2:].sum() / variances.sum() if variances.sum() > 0 else 1.0
    return directions[:, :-3:-1], round(float(share), 6)


def _followed(moments: list[Array]) -> list[Array]:
    """A t-SNE picture of radius 1 for each moment, which goes on from the one before and is turned to it."""
    pictures: list[Array] = []
    for features in moments:
        centred = features - features.mean(axis=0)
        p = tsne.affinities(centred / (np.abs(centred).max() or 1))
        if not pictures:
            y = centred @ _principal(features)[0]
            y = y / (y.std() or 1) + np.random.default_rng(0).normal(0, 0.01, y.shape)
            y = tsne.descend(p, tsne.descend(p, y, 50, exaggeration=4), 100)
        elif len(pictures) < max(FREE_MOMENTS, len(moments) / 2):
            y = tsne.turned_toward(tsne.descend(p, y, max(50, 600 // len(moments))), y)
        else:
            before = y
            for _ in range(6 if len(pictures) + 1 < len(moments) else 15):
                y = _held_back(tsne.turned_toward(tsne.descend(p, y, 10), before), before)
        pictures.append((y - y.mean(axis=0)) / (_radius(y) or 1))
    return pictures


def _held_back(y: Array, before: Array) -> Array:
    """Shorten every move by the same length, so that the points that most need to move still do."""
    moves = y - before
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    cuts = np.linspace(0, lengths.max(), 200)
    cut = cuts[np.argmax(np.maximum(lengths - cuts, 0).mean(axis=0) <= LATE_MOVE * _radius(before))]
    return np.asarray(before + moves * np.maximum(lengths - cut, 0) / (lengths + 1e-12))


def _radius(y: Array) -> float:
    return float(np.sqrt(y.var(axis=0).sum()))
