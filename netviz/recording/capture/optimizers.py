"""Learning of each optimizer's update exactly once, and which updates make one step together."""

import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor
from torch.optim import Optimizer

from netviz.errors import NetvizError
from netviz.recording.listening.cuda_graphs import capturing
from netviz.recording.torch_private import LOSS_SCALE, STEP_HOOKS

type Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def find_optimizers(given: Any) -> list[Optimizer]:
    """The real optimizers inside Accelerate's and Lightning's wrappers."""
    if given is None:
        return []
    optimizers = given if isinstance(given, list | tuple) else [given]
    found: list[Optimizer] = []
    for optimizer in optimizers:
        while isinstance(getattr(optimizer, "optimizer", None), Optimizer) and _is_wrapper(optimizer):
            optimizer = optimizer.optimizer
        if not isinstance(optimizer, Optimizer):
            raise NetvizError(
                f"The optimizer must be a torch optimizer or a list of them, not {type(optimizer).__name__}. "
                "Leave it out, and the recorder follows the updates by itself."
            )
        found.append(optimizer)
    return list(dict.fromkeys(found))


def _is_wrapper(optimizer: object) -> bool:
    return not isinstance(optimizer, Optimizer) or STEP_HOOKS not in vars(optimizer)


def tensor_ids(optimizer: Optimizer) -> frozenset[int]:
    return frozenset(id(tensor) for group in optimizer.param_groups for tensor in group["params"])


class StepHooks:
    """Hooks that call `before` once gradients are ready, saying if weights are untouched, then `after`."""

    def __init__(
        self, before: Callable[[Optimizer, bool], object], after: Callable[[Optimizer], object]
    ) -> None:
        self._before, self._after = before, after
        self._stepping: Optimizer | None = None
        self._announced = self.nested = self.stepped = False

    def has_stepped(self) -> bool:
        """Whether an optimizer was called since this was last asked, other than to capture a CUDA graph."""
        stepped, self.stepped = self.stepped, False
        return stepped

    def enter(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        # super().step() comes here too, as does an inner optimizer. But the last step may have raised.
        if self._stepping is not None:
            own_calls = 1 if optimizer is self._stepping else 0
            if _calls_of_step(self._stepping) > own_calls:
                self.nested = True
                return args, kwargs
        self._stepping = optimizer
        self._announced = self.nested = False
        if kwargs and callable(kwargs.get("closure")):
            return args, kwargs | {"closure": self._announcing(optimizer, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._announcing(optimizer, args[1]), *args[2:]), kwargs
        # A fused optimizer under a GradScaler unscales the gradients as it updates, so they are taken again.
        scaled = "found_inf" in optimizer.__dict__
        if not capturing() and not (scaled and _overflowed(optimizer)):
            self._announced = not scaled
            self._before(optimizer, True)
        return args, kwargs

    def _announcing(self, optimizer: Optimizer, closure: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a closure to call `before` after its first call, when the step's gradient first exists."""

        def announcing(*args: Any, **kwargs: Any) -> Any:
            loss = closure(*args, **kwargs)
            if not self._announced and not capturing():
                self._announced = True
                self._before(optimizer, True)
            return loss

        return announcing

    def leave(self, optimizer: Optimizer) -> None:
        if optimizer is not self._stepping or (self.nested and _calls_of_step(optimizer) > 1):
            return
        self._stepping = None
        if not self._announced:
            if capturing() or _overflowed(optimizer):
                self.stepped = not capturing()
                return
            self._before(optimizer, False)
        self.stepped = True
        self._after(optimizer)


def _overflowed(optimizer: Optimizer) -> bool:
    """Whether a GradScaler skips this step of a fused optimizer, which is called even so.

    False on a GPU, where asking would mean waiting.
    """
    found = getattr(optimizer, "found_inf", None)
    return isinstance(found, Tensor) and found.is_cpu and bool(found)


def _callers(function: str) -> list[Any]:
    """The `self` of each running method of this name."""
    frame: Any = sys._getframe(1)
    found = []
    while frame:
        if frame.f_code.co_name == function:
            found.append(frame.f_locals.get("self"))
        frame = frame.f_back
    return found


def _calls_of_step(optimizer: Optimizer) -> int:
    return sum(caller is optimizer for caller in _callers("wrapper"))


def loss_scale() -> Tensor | None:
    """By how much a GradScaler that is making this step has multiplied the loss."""
    scalers = (caller for caller in _callers("step") if isinstance(caller, torch.amp.GradScaler))
    return next((getattr(scaler, LOSS_SCALE, None) for scaler in scalers), None)


class OptimizerRounds:
    """The optimizers that share a step by taking turns. It ends when one is about to move again."""

    def __init__(self, given: list[Optimizer]) -> None:
        self.known = WeakKeyDictionary({optimizer: tensor_ids(optimizer) for optimizer in given})
        """Each optimizer that was given or has moved the model, with the ids of its tensors."""
        self._partners = WeakSet(given)
        self._moved = WeakKeyDictionary[Optimizer, None]()
        self.count = 0
        self.logs = self.most_logs = self._earlier_logs = 0
        """The `log` calls since the last update, and the most that ever came between two."""

    @property
    def is_complete(self) -> bool:
        """Whether no further optimizer is expected in this step."""
        return len(self._moved) >= len(self._partners) or next(iter(self._moved), None) not in self._partners

    def joins(self, optimizer: Optimizer) -> bool:
        """Whether this optimizer's update belongs to the step that others have begun."""
        if not self._moved or optimizer in self._moved:
            return False
        first = next(iter(self._moved))
        tensors = self.known.get(optimizer)
        if tensors is not None:
            return optimizer in self._partners and first in self._partners and tensors != self.known[first]
        # A newcomer either takes over or joins in. It joins if two of three signs say so.
        tensors = tensor_ids(optimizer)
        at_the_start = self.count == 1
        mid_iteration = not self.logs and (at_the_start or self._earlier_logs > 0)
        apart = all(tensors.isdisjoint(self.known[other]) for other in self._moved)
        signs = [at_the_start, mid_iteration, apart]
        return tensors != self.known[first] and signs.count(True) >= 2

    def add(self, optimizer: Optimizer) -> bool:
        """Note an update, and return whether it began a new step."""
        begins = not self.joins(optimizer)
        if begins:
            self._moved.clear()
            self.count += 1
            self._earlier_logs = self.logs
        elif optimizer not in self._partners:
            self._partners |= {optimizer, *self._moved}
        if optimizer not in self.known:
            self.known[optimizer] = tensor_ids(optimizer)
        self._moved[optimizer] = None
        self.most_logs = max(self.most_logs, self.logs)
        self.logs = 0
        return begins

    def is_alone(self, optimizer: Optimizer) -> bool:
        return len(self._moved) == 1 and optimizer in self._moved and self.is_complete

    def repeat(self) -> None:
        """Note another step of the optimizer that made the last one alone."""
        self.count += 1
        self._earlier_logs = self.logs
        self.logs = 0

    def held_by_others(self, optimizer: Optimizer) -> frozenset[int]:
        """The ids of the tensors whose gradients are for another optimizer's update."""
        others = (tensor_ids(other) for other in self.known if other is not optimizer)
        return frozenset().union(*others) - tensor_ids(optimizer)
