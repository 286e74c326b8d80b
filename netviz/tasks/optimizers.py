"""torch's own update rules, called as functions.

The classes in torch.optim import the compiler on first use, which takes longer than training the adder.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from netviz.tasks.recipe import Recipe

MOMENTUM = 0.9

Update = Callable[[list[Tensor]], None]
"""Moves the parameters, given their gradients."""


def optimizer(recipe: Recipe, parameters: list[Tensor], share: Tensor) -> Update:
    """`share` scales an annealed rate and decay. It is a tensor, so a CUDA graph sees it change."""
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
            weight_decay=0.0,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )

    return update


def _adam(recipe: Recipe, parameters: list[Tensor], share: Tensor) -> Update:
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    counts = [torch.zeros_like(share) for _ in parameters]

    def update(gradients: list[Tensor]) -> None:
        if recipe.weight_decay:
            pairs = zip(gradients, parameters, strict=True)
            gradients = [gradient.addcmul(w, share, value=recipe.weight_decay) for gradient, w in pairs]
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
