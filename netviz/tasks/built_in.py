"""The built-in tasks: logic, single neurons, and shapes whose whole answer can be seen at a glance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from netviz.arrays import Array
from netviz.maths.binary import bits_of
from netviz.tasks.options import BITS, RecordOptions
from netviz.tasks.recipe import GENERAL, Recipe
from netviz.tasks.task import Task, numbered

# Plain SGD and plain Adam nearly always stall here with saturated units. A bold rate shakes them loose,
# and weight decay keeps them from saturating again.
BOLD = Recipe("adam", 0.2, steps=1500, cycles=6, betas=(0.95, 0.99), weight_decay=1e-3, anneal=True)
GENTLE = replace(BOLD, lr=0.1, weight_decay=2e-4)

# Hidden units and recipe by bits. The longest carries are rare among wider numbers, so those need spare
# units and a gentler decay.
ADDERS = {
    1: (2, BOLD),
    2: (4, BOLD),
    3: (6, replace(BOLD, nearly=0.98)),
    4: (8, replace(BOLD, nearly=0.98)),
    5: (16, replace(BOLD, weight_decay=1e-4)),
    6: (16, replace(BOLD, weight_decay=2e-5)),
}
POINTS = 200
SIDE = np.arange(POINTS) % 2
ALONG = np.linspace(0, 1, POINTS)


def xor() -> Task:
    a, b = np.divmod(np.arange(4), 2)
    return Task(
        "Learning XOR",
        np.column_stack([a, b]),
        (a ^ b)[:, None],
        "bits",
        input_names=("a", "b"),
        output_names=("a ⊕ b",),
        noun="answers",
        hidden=(2,),
        activation="sigmoid",
        loss="sse",
        start=(0, 1),
        recipe=replace(BOLD, lr=0.3, steps=1000),
        labels={"example_names": [f"{i},{j}" for i, j in zip(a, b, strict=True)]},
    )


def adder(bits: int) -> Task:
    a, b = np.divmod(np.arange(4**bits), 2**bits)
    hidden, recipe = ADDERS[bits]
    return Task(
        f"Learning {bits}-bit addition",
        np.hstack([bits_of(a, bits), bits_of(b, bits)]),
        bits_of(a + b, bits + 1),
        "bits",
        input_names=numbered("a", bits) + numbered("b", bits),
        output_names=numbered("s", bits + 1),
        noun="sums",
        hidden=(hidden,),
        activation="sigmoid",
        loss="sse",
        start=(0, 1),
        recipe=recipe,
        gentler=replace(GENTLE, weight_decay=min(GENTLE.weight_decay, recipe.weight_decay)),
        labels={
            "example_names": [f"{i}+{j}" for i, j in zip(a, b, strict=True)],
            "operands": {"a": bits, "b": bits},
            "operator": "+",
        },
    )


def perceptron(outputs: int) -> Task:
    """Of ten inputs, are more on among the first five than the last? And among the odd than the even?"""
    patterns = bits_of(np.arange(2**10), 10)
    patterns = patterns[patterns.sum(axis=1) % 2 == 1]  # an odd number cannot tie
    sides = np.column_stack([np.repeat([1, -1], 5), np.tile([1, -1], 5)])
    return Task(
        "A perceptron learns which half has more" if outputs == 1 else "Two perceptrons, two questions",
        patterns,
        patterns @ sides[:, :outputs] > 0,
        "bits",
        input_names=numbered("x", 10, first=1),
        output_names=("top half", "odd rows")[:outputs],
        noun="patterns",
        hidden=(),
        activation="sigmoid",
        start=(0, 1),
        bias="none",
        recipe=Recipe("sgd", 0.1, steps=9000),
        labels={"example_names": ["".join(map(str, pattern)) for pattern in patterns]},
    )


def chain() -> Task:
    """The worked case of backpropagation, in which ∂E/∂w₁ = 24."""
    return Task(
        "Two neurons in a row",
        np.ones((1, 1)),
        np.ones((1, 1)),
        "values",
        input_names=("x",),
        output_names=("o",),
        noun="examples",
        hidden=(1,),
        activation="linear",
        loss="sse",
        start=(2, 2),
        bias="frozen",
        recipe=Recipe("sgd", 0.01, steps=60, exact=True),
        goal=0.9999,
    )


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


def built_in_task(options: RecordOptions) -> Task:
    tasks: dict[str, Callable[[], Task]] = {
        "adder": lambda: adder(options.bits or BITS),
        "xor": xor,
        "perceptron": lambda: perceptron(outputs=1),
        "multi-perceptron": lambda: perceptron(outputs=2),
        "chain": chain,
        "circle": circle,
        "spiral": spiral,
        "moons": moons,
        "blobs": blobs,
        "wave": wave,
    }
    return tasks[options.name]()
