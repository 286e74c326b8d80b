"""The built-in tasks: logic, single neurons, digits and attention, and choosing a task by its name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from netviz.basics.messages import translatable
from netviz.maths.encoding import bits_of
from netviz.tasks.options import BITS, RecordOptions
from netviz.tasks.recipe import GENERAL, Recipe
from netviz.tasks.shapes import POINTS, SHAPES, Sampler
from netviz.tasks.task import Task, numbered

DIGITS = tuple("0123456789")

# Plain SGD and plain Adam nearly always stall here with saturated units. A bold rate shakes them loose,
# and weight decay keeps them from saturating again.
BOLD = Recipe("adam", 0.2, steps=1500, cycles=6, betas=(0.95, 0.99), weight_decay=1e-3, anneal=True)
XOR = replace(BOLD, lr=0.3, steps=1000)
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


def gate(title: str, name: str, operation: np.ufunc) -> Task:
    """A truth table for one neuron."""
    a, b = np.divmod(np.arange(4), 2)
    return Task(
        title,
        np.column_stack([a, b]),
        operation(a, b)[:, None],
        "bits",
        input_names=("a", "b"),
        output_names=(name,),
        noun=translatable("answers"),
        hidden=(),
        activation="sigmoid",
        loss="sse",
        start=(-1, 1),
        recipe=Recipe("sgd", 2.0, steps=300, exact=True),
        gentler=XOR,
        labels={"example_names": [f"{i},{j}" for i, j in zip(a, b, strict=True)]},
    )


def xor(one_neuron: bool) -> Task:
    """XOR. With one neuron it is trained as the other gates are, so that their films compare."""
    task = gate(translatable("Learning XOR"), "a ⊕ b", np.bitwise_xor)
    return task if one_neuron else replace(task, hidden=(2,), start=(0, 1), recipe=XOR, gentler=None)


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
        noun=translatable("sums"),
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
    """A perceptron's task, with one question or two.

    Of ten inputs, are more on among the first five than the last? And among the odd than the even?
    """
    patterns = bits_of(np.arange(2**10), 10)
    patterns = patterns[patterns.sum(axis=1) % 2 == 1]  # an odd number cannot tie
    sides = np.column_stack([np.repeat([1, -1], 5), np.tile([1, -1], 5)])
    return Task(
        translatable("A perceptron learns which half has more")
        if outputs == 1
        else translatable("Two perceptrons, two questions"),
        patterns,
        patterns @ sides[:, :outputs] > 0,
        "bits",
        input_names=numbered("x", 10, first=1),
        output_names=(translatable("top half"), translatable("odd rows"))[:outputs],
        noun=translatable("patterns"),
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
        translatable("Two neurons in a row"),
        np.ones((1, 1)),
        np.ones((1, 1)),
        "values",
        input_names=("x",),
        output_names=("o",),
        noun=translatable("examples"),
        hidden=(1,),
        activation="linear",
        loss="sse",
        start=(2, 2),
        bias="frozen",
        recipe=Recipe("sgd", 0.01, steps=60, exact=True),
        goal=0.9999,
    )


def digits() -> Task:
    """Digits of 8×8 pixels.

    From "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI, CC BY 4.0).
    """
    rows = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), int, delimiter=",")
    return Task(
        translatable("Learning handwritten digits"),
        rows[:, :-1].reshape(-1, 8, 8) / 16,
        rows[:, -1],
        "classes",
        input_names=(),
        output_names=DIGITS,
        noun=translatable("digits"),
        hidden=(16,),
        loss="cross_entropy",
        # Adam would move the weights of rarely inked pixels as far as any, and fill the fields with noise.
        recipe=Recipe("momentum", 0.1, steps=400, weight_decay=2e-3, exact=True),
        goal=None,
        holdout=0.2,
    )


def conv() -> Task:
    """3,000 digits of MNIST, by Y. LeCun, C. Cortes and C. Burges (CC BY-SA 3.0; see mnist.txt)."""
    with np.load(Path(__file__).with_name("mnist.npz")) as data:
        images, labels = data["images"], data["labels"].astype(int)
    return Task(
        translatable("A convolutional network learns digits"),
        images[:, None] / np.float32(255),
        labels,
        "classes",
        input_names=(),
        output_names=DIGITS,
        noun=translatable("digits"),
        hidden=(6, 8),
        network="conv",
        activation="relu",
        loss="cross_entropy",
        recipe=Recipe("adam", 0.005, steps=400, weight_decay=1e-3, anneal=True, exact=True),
        batch_size=64,
        goal=None,
        holdout=0.2,
        # So few rows can be evaluated at every snapshot.
        labels={"example_names": [DIGITS[label] for label in labels], "rows": 500},
    )


def reverse() -> Task:
    """Eight digits, to be given back in the opposite order."""
    lines = np.random.default_rng(0).integers(10, size=(500, 8))
    lines[0] = 3, 1, 4, 1, 5, 9, 2, 6
    return Task(
        translatable("Learning to reverse digits"),
        lines,
        lines[:, ::-1].copy(),
        "labels",
        input_names=(),
        output_names=DIGITS,
        noun=translatable("lines"),
        hidden=(16,),
        network="attention",
        activation="linear",
        loss="cross_entropy",
        recipe=Recipe("adam", 0.01, steps=600, cycles=3),
        holdout=0.2,
        labels={"example_names": ["".join(map(str, line)) for line in lines]},
    )


def built_in_task(options: RecordOptions) -> Task:
    if options.name in SHAPES:
        task = SHAPES[options.name](Sampler(options.samples or POINTS, options.noise))
        # The line's start and rate suit two parameters only.
        return replace(task, start=None, recipe=GENERAL) if options.hidden and not task.hidden else task
    tasks: dict[str, Callable[[], Task]] = {
        "adder": lambda: adder(options.bits or BITS),
        "and": lambda: gate(translatable("Learning AND"), "a ∧ b", np.bitwise_and),
        "or": lambda: gate(translatable("Learning OR"), "a ∨ b", np.bitwise_or),
        "xor": lambda: xor(one_neuron=options.hidden == ()),
        "perceptron": lambda: perceptron(outputs=1),
        "multi-perceptron": lambda: perceptron(outputs=2),
        "chain": chain,
        "digits": digits,
        "conv": conv,
        "reverse": reverse,
    }
    return tasks[options.name]()
