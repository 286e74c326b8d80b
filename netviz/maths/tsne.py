"""Exact t-SNE, for a few hundred points whose picture goes on from an earlier one."""

import numpy as np

from netviz.basics.arrays import Array

PERPLEXITY = 25


def affinities(points: Array) -> Array:
    """How likely each two points are to pick each other as neighbours: p, (n, n), which sums to 1."""
    count = len(points)
    perplexity = max(1.5, min(PERPLEXITY, (count - 1) / 4))
    distances = _squared_distances(points)
    np.fill_diagonal(distances, np.inf)
    most = min(count - 1, int(4 * perplexity))  # further ones have next to no weight
    near = np.argpartition(distances, most - 1, axis=1)[:, :most]
    distances = np.take_along_axis(distances, near, axis=1)
    distances -= distances.min(axis=1, keepdims=True)
    distances /= distances.mean(axis=1, keepdims=True) + 1e-30
    # For each point, find by halving the Gaussian's width at which it has `perplexity` neighbours.
    low, high = np.full((count, 1), -4.0, np.float32), np.full((count, 1), 14.0, np.float32)
    for _ in range(14):
        middle = (low + high) / 2
        logits = np.maximum(-np.exp(middle) * distances, -50)
        weights = np.exp(logits)
        total = weights.sum(axis=1, keepdims=True)
        entropy = np.log(total) - (weights * logits).sum(axis=1, keepdims=True) / total
        too_wide = entropy > np.log(perplexity)
        low, high = np.where(too_wide, middle, low), np.where(too_wide, high, middle)
    p = np.zeros((count, count), np.float32)
    np.put_along_axis(p, near, weights / total, axis=1)
    return np.asarray((p + p.T) / (2 * count))


def descend(p: Array, y: Array, steps: int, exaggeration: float = 1) -> Array:
    """Move the (n, 2) picture `y` down the gradient of KL(p ‖ q), with momentum."""
    p, y, velocity = p * np.float32(exaggeration), y.astype(np.float32), np.zeros_like(y, np.float32)
    rate = np.float32(len(y) / exaggeration / 2)
    for _ in range(steps):
        # One product gives 1 + ‖yᵢ − yⱼ‖², and another both sums of the gradient.
        lengths, ones = (y**2).sum(axis=1), np.ones(len(y), np.float32)
        w = np.column_stack([-2 * y, lengths + 1, ones]) @ np.vstack([y.T, ones, lengths])
        np.reciprocal(w, out=w)
        np.fill_diagonal(w, 0)
        pull = w * (-1 / (ones @ w).sum())
        pull += p
        pull *= w
        sums = pull @ np.column_stack([y, ones])
        velocity = 0.8 * velocity - rate * 4 * (sums[:, 2:] * y - sums[:, :2])
        y = y + velocity
    return y


def turned_toward(y: Array, earlier: Array) -> Array:
    """`y`, centred and rotated to lie as close to `earlier` as it can."""
    y = y - y.mean(axis=0)
    u, _, vt = np.linalg.svd(y.T @ earlier)
    return np.asarray(y @ u @ vt)


def pushed_apart(y: Array, gap: float, steps: int = 24) -> Array:
    """`y`, with points that lie within `gap` of each other on both axes moved just enough to part them."""
    first, second = np.nonzero(np.triu(_squared_distances(y) < (4 * gap) ** 2, 1))
    # Points in the same place need a direction to part in.
    y = y + np.random.default_rng(0).normal(0, gap / 1000, y.shape)
    for _ in range(steps):
        offsets = y[first] - y[second]
        distances = np.maximum(np.abs(offsets[:, 0]), np.abs(offsets[:, 1]))
        close = np.flatnonzero(distances < gap)
        pushes = offsets[close] * (0.5 * (1.1 * gap / distances[close] - 1))[:, None]
        ends, both = np.concatenate([first[close], second[close]]), np.concatenate([pushes, -pushes])
        moves = np.column_stack([np.bincount(ends, along, len(y)) for along in both.T])
        y += moves.clip(-gap / 4, gap / 4)  # or a dense clump would burst
    return y


def _squared_distances(points: Array) -> Array:
    lengths = (points**2).sum(axis=1)
    return np.asarray(lengths[:, None] + lengths - 2 * points @ points.T)
