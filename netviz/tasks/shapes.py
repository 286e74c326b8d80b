"""Points in the plane and a curve: tasks whose whole answer can be seen at a glance."""

from dataclasses import replace

import numpy as np

from netviz.arrays import Array
from netviz.tasks.recipe import GENERAL
from netviz.tasks.task import Task, numbered

POINTS = 200
SIDE = np.arange(POINTS) % 2
ALONG = np.linspace(0, 1, POINTS)


def _noise(spread: float, columns: int = 2) -> Array:
    """The same for every seed, so that runs differ in their training alone."""
    return np.random.default_rng(0).normal(0, spread, (POINTS, columns))


def _polar(radius: Array | float, angle: Array) -> Array:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _two_sides(title: str, points: Array, name: str, hidden: tuple[int, ...]) -> Task:
    return Task(title, points, SIDE[:, None], "bits", numbered("x", 2, first=1), (name,), "points", hidden)


def circle() -> Task:
    golden_angle = np.pi * (3 - np.sqrt(5))
    radius = np.where(SIDE, 0.9 * np.sqrt(ALONG), 1.45 + 0.5 * ALONG)
    points = _polar(radius, golden_angle * (np.arange(POINTS) // 2)) + _noise(0.07)
    return _two_sides("Learning a circle", points, "inside", (4,))


def moons() -> Task:
    points = (_polar(1, np.pi * ALONG) - (0.5, 0.25)) * (2 * SIDE[:, None] - 1) + _noise(0.09)
    return _two_sides("Learning two moons", 1.25 * points, "upper", (6,))


def spiral() -> Task:
    along = (0.02 + ALONG) ** 0.65
    points = _polar(2 * along, 3 * np.pi * along + np.pi * SIDE) + _noise(0.04)
    return _two_sides("Learning a spiral", points, "arm A", (8, 8))


def blobs() -> Task:
    blob = np.arange(POINTS) % 4
    return Task(
        "Learning four blobs",
        _polar(1.4, np.pi / 2 * blob + 0.5) + _noise(0.3),
        blob,
        "classes",
        input_names=numbered("x", 2, first=1),
        output_names=tuple("ABCD"),
        noun="points",
        hidden=(4,),
        loss="cross_entropy",
    )


def wave() -> Task:
    x = 4 * ALONG[:, None] - 2
    return Task(
        "Learning a wave",
        x,
        np.sin(np.pi * x) + _noise(0.05, columns=1),
        "values",
        input_names=("x",),
        output_names=("y",),
        noun="points",
        hidden=(8,),
        recipe=replace(GENERAL, lr=0.03, weight_decay=1e-5),
        goal=0.99,
    )
