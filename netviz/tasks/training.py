"""The one training loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.maths.scoring import rows_right
from netviz.tasks.devices import repeated, threads_for
from netviz.tasks.network import LOSSES, build_network
from netviz.tasks.recipe import optimizer
from netviz.tasks.task import Task

CHUNK = 8192
RUNAWAY = 2


@dataclass(frozen=True)
class Fit:
    """How well the network fits some of the examples."""

    rows: int
    share: float
    """Of the answers that are right, or for real values of the variance that is explained."""
    error: float
    """For real values, the root mean squared error in the user's units."""


class Training:
    """A task's network and examples on a device."""

    def __init__(self, task: Task, held_out: Array, seed: int, device: torch.device) -> None:
        self.task, self.held_out, self.seed, self.device = task, held_out, seed, device
        self.model = build_network(task, seed).to(device)
        self.loss_fn = LOSSES[task.loss]
        input_type = torch.int64 if task.network == "attention" else torch.float32
        target_type = torch.int64 if task.kind in ("classes", "labels") else torch.float32
        self.inputs = torch.tensor(task.inputs, dtype=input_type, device=device)
        self.targets = torch.tensor(task.targets, dtype=target_type, device=device)
        self._first_error = 0.0
        self.rows = np.flatnonzero(~held_out)
        self.batch_size = min(task.batch_size or len(self.rows), len(self.rows))

    def steps(self) -> Iterator[None]:
        """Train, pausing after each step with its gradients still in place."""
        task, model = self.task, self.model
        self._first_error = self.score().error
        parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        share = torch.ones((), device=self.device)
        update = optimizer(task.recipe, parameters, share)
        first = torch.from_numpy(self.rows[: self.batch_size])
        inputs, targets = self.inputs[first], self.targets[first]

        def step() -> None:
            gradients = torch.autograd.grad(self.loss_fn(model(inputs), targets), parameters)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            with torch.no_grad():
                update(list(gradients))

        batches, steps = self._batches(), repeated(step, self.device)
        if task.dropout:
            torch.manual_seed(self.seed)
        with threads_for(self.batch_size * sum(parameter.numel() for parameter in parameters)):
            for value in task.recipe.schedule(self._nearness):
                if self.batch_size < len(self.rows):
                    batch = next(batches)
                    torch.index_select(self.inputs, 0, batch, out=inputs)
                    torch.index_select(self.targets, 0, batch, out=targets)
                share.fill_(value)
                yield next(steps)

    def _batches(self) -> Iterator[Tensor]:
        """Shuffled passes over the training rows, joined end to end so that every batch is full."""
        random = np.random.default_rng([self.seed, 2])
        waiting = torch.empty(0, dtype=torch.int64, device=self.device)
        while True:
            if len(waiting) < self.batch_size:
                shuffled = torch.from_numpy(random.permutation(self.rows))
                # Only CUDA promises to have read the array by the time such a copy returns.
                waiting = torch.cat([waiting, shuffled.to(self.device, non_blocking=waiting.is_cuda)])
            yield waiting[: self.batch_size]
            waiting = waiting[self.batch_size :]

    def outputs(self) -> Array:
        """The network's outputs for every example, held out or not, as (rows, outputs)."""
        self.model.eval()
        with torch.no_grad():
            outputs = torch.cat([self.model(chunk) for chunk in torch.split(self.inputs, CHUNK)])
        self.model.train()
        return outputs.cpu().numpy()

    def score(self, held_out: bool = False) -> Fit:
        rows = self.held_out == held_out
        outputs, targets = self.outputs()[rows].astype(float), self.task.targets[rows]
        if self.task.kind == "labels":
            outputs = outputs.argmax(axis=1)
        if self.task.kind != "values":
            return Fit(len(outputs), float(rows_right(self.task.kind, outputs, targets).mean()), 0.0)
        squared = float(np.mean((outputs - targets) ** 2))
        [(_, spread)] = self.task.labels.get("target_scaling") or [(0.0, 1.0)]
        return Fit(len(outputs), 1 - squared / (float(targets.var()) or 1.0), spread * squared**0.5)

    def is_running_away(self) -> bool:
        """Whether real values are much further off than they were at the start."""
        return 0 < RUNAWAY * self._first_error < self.score().error

    def solved(self) -> bool:
        return self._nearness() >= 1

    def _nearness(self) -> float:
        return self.score().share / (self.task.goal or 1.0)
