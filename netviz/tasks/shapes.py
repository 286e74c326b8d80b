"""The built-in tasks whose whole answer can be seen at a glance: curves to fit, and regions of a plane."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netviz.basics.arrays import Array
from netviz.basics.messages import translatable
from netviz.tasks.recipe import GENERAL, Recipe
from netviz.tasks.task import Task, numbered

POINTS = 200
NOUN = translatable("points")


@dataclass(frozen=True)
class Sampler:
    """How many points are drawn, and their noise if it is not the shape's own."""

    count: int
    spread: float | None

    @property
    def side(self) -> Array:
        return np.arange(self.count) % 2

    @property
    def along(self) -> Array:
        return np.linspace(0, 1, self.count)

    def noise(self, usual: float, columns: int = 2) -> Array:
        """Noise for the points. It is the same for every seed, so that runs differ in training alone."""
        spread = usual if self.spread is None else self.spread
        return np.random.default_rng(0).normal(0, spread, (self.count, columns))


def _polar(radius: Array | float, angle: Array) -> Array:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _two_sides(title: str, points: Array, name: str, hidden: tuple[int, ...]) -> Task:
    side = np.arange(len(points))[:, None] % 2
    return Task(title, points, side, "bits", numbered("x", 2, first=1), (name,), NOUN, hidden)


def circle(draw: Sampler) -> Task:
    golden_angle = np.pi * (3 - np.sqrt(5))
    radius = np.where(draw.side, 0.9 * np.sqrt(draw.along), 1.45 + 0.5 * draw.along)
    points = _polar(radius, golden_angle * (np.arange(draw.count) // 2)) + draw.noise(0.07)
    return _two_sides(translatable("Learning a circle"), points, translatable("inside"), (4,))


def moons(draw: Sampler) -> Task:
    points = (_polar(1, np.pi * draw.along) - (0.5, 0.25)) * (2 * draw.side[:, None] - 1) + draw.noise(0.09)
    return _two_sides(translatable("Learning two moons"), 1.25 * points, translatable("upper"), (6,))


def spiral(draw: Sampler) -> Task:
    along = (0.02 + draw.along) ** 0.65
    points = _polar(2 * along, 3 * np.pi * along + np.pi * draw.side) + draw.noise(0.04)
    return _two_sides(translatable("Learning a spiral"), points, translatable("arm A"), (8, 8))


def blobs(draw: Sampler) -> Task:
    blob = np.arange(draw.count) % 4
    return Task(
        translatable("Learning four blobs"),
        _polar(1.4, np.pi / 2 * blob + 0.5) + draw.noise(0.3),
        blob,
        "classes",
        input_names=numbered("x", 2, first=1),
        output_names=tuple("ABCD"),
        noun=NOUN,
        hidden=(4,),
        loss="cross_entropy",
    )


def wave(draw: Sampler) -> Task:
    x = 4 * draw.along[:, None] - 2
    y = np.sin(np.pi * x) + draw.noise(0.05, columns=1)
    task = Task(translatable("Learning a wave"), x, y, "values", ("x",), ("y",), NOUN, hidden=(8,))
    return replace(task, recipe=replace(GENERAL, lr=0.03, weight_decay=1e-5), goal=0.99)


def line(draw: Sampler) -> Task:
    """Fitting a line. The loss is steeper along w than along b, so that one rate cannot suit both."""
    x = 6.6 * draw.along[:, None] - 3.3
    y = 1.5 * x + 0.5 + draw.noise(0.3, columns=1)
    task = Task(translatable("Fitting a line"), x, y, "values", ("x",), ("y",), NOUN, hidden=())
    return replace(task, start=(-2, -2), recipe=Recipe("sgd", 0.1, steps=30, exact=True), goal=0.98)


SHAPES: dict[str, Callable[[Sampler], Task]] = {
    shape.__name__: shape for shape in (line, wave, circle, spiral, moons, blobs)
}
