"""The first lessons: one or two neurons under plain gradient descent."""

import numpy as np

from netviz.maths.binary import bits_of
from netviz.tasks.recipe import Recipe
from netviz.tasks.task import Task, numbered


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
