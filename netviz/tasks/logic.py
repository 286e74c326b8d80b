"""XOR and the adder: small sigmoid networks that are hard to train."""

from dataclasses import replace

import numpy as np

from netviz.maths.binary import bits_of
from netviz.tasks.recipe import Recipe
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
