"""How a task is trained: for how long, how fast, and by which update rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from netviz.tasks.options import RecordOptions

PLAIN_RATES = {"sgd": 0.1, "momentum": 0.1, "adam": 0.01}
CHECK_EVERY = 50  # asking whether the task is solved makes the host wait for a GPU
MOMENTUM = 0.9

type Update = Callable[[list[Tensor]], None]
"""Moves the parameters, given their gradients."""


@dataclass(frozen=True)
class Recipe:
    """An optimizer's settings and schedule."""

    optimizer: str
    lr: float
    steps: int
    """The longest that one cycle lasts."""
    cycles: int = 1
    """Further cycles carry on from the same weights, while the task is unsolved."""
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    anneal: bool = False
    """Rate and decay fall to 0 over the last third of a cycle."""
    lasting_decay: bool = False
    """The decay stays whole while the rate falls, as a cure for overfitting must."""
    nearly: float = 1.0
    """Where decay holds back the last answers: how near the first cycle gets before its last third."""
    exact: bool = False
    """Take every step, solved or not."""

    def given(self, options: RecordOptions) -> Recipe:
        """This recipe with the user's settings in place of its own.

        An optimizer or a rate is the plain kind, and steps are all taken.
        """
        recipe = self
        if options.optimizer or options.lr is not None:
            optimizer = options.optimizer or self.optimizer
            usual = self.lr if optimizer == self.optimizer and not self.anneal else PLAIN_RATES[optimizer]
            lr = usual if options.lr is None else options.lr
            recipe = Recipe(optimizer, lr, self.most_steps, exact=self.exact)
        if options.steps is not None:
            recipe = replace(recipe, steps=options.steps, cycles=1, exact=True)
        if options.weight_decay is not None:
            recipe = replace(recipe, weight_decay=options.weight_decay, lasting_decay=True)
        return recipe

    @property
    def most_steps(self) -> int:
        return self.steps * self.cycles

    def schedule(self, nearness: Callable[[], float]) -> Iterator[float]:
        """For each step, the share of the full rate and decay to use.

        A cycle runs at the full rate until the task is solved, then settles for half as long again.
        So a run ends on a result that has lasted, without a long flat tail. `nearness` is 1 when solved.
        """
        longest_search = self.steps - self.steps // 3
        for cycle in range(self.cycles):
            search = 0
            enough = self.nearly if cycle == 0 else 1
            while search < longest_search:
                steps = min(CHECK_EVERY, longest_search - search)
                yield from repeat(1.0, steps)
                search += steps
                if not self.exact and nearness() >= enough:
                    break
            settle = min((longest_search if self.nearly < 1 else search) // 2, self.steps - search)
            yield from (1 - step / settle if self.anneal else 1.0 for step in range(settle))
            if nearness() >= 1:
                return


GENERAL = Recipe("adam", 0.01, steps=1500, cycles=3, betas=(0.9, 0.99), weight_decay=1e-4, anneal=True)


def optimizer(recipe: Recipe, parameters: list[Tensor], share: Tensor) -> Update:
    """A recipe's update rule.

    `share` scales an annealed rate and decay. It is a tensor, so a CUDA graph sees it change.

    The rules are torch's, called as functions: its classes import the compiler, which takes a second.
    """
    return _adam(recipe, parameters, share) if recipe.optimizer == "adam" else _sgd(recipe, parameters)


def _sgd(recipe: Recipe, parameters: list[Tensor]) -> Update:
    velocities: list[Tensor | None] = [None] * len(parameters)
    momentum = MOMENTUM if recipe.optimizer == "momentum" else 0.0

    def update(gradients: list[Tensor]) -> None:
        sgd(
            parameters,
            gradients,
            velocities,
            lr=recipe.lr,
            momentum=momentum,
            weight_decay=recipe.weight_decay,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )

    return update


def _adam(recipe: Recipe, parameters: list[Tensor], share: Tensor) -> Update:
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    counts = [torch.zeros_like(share) for _ in parameters]
    decay = torch.ones_like(share) if recipe.lasting_decay else share

    def update(gradients: list[Tensor]) -> None:
        if recipe.weight_decay:
            pairs = zip(gradients, parameters, strict=True)
            gradients = [gradient.addcmul(w, decay, value=recipe.weight_decay) for gradient, w in pairs]
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            lr=share * recipe.lr,
            beta1=recipe.betas[0],
            beta2=recipe.betas[1],
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )

    return update
