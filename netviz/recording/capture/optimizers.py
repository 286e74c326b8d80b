"""Learning of each optimizer's step exactly once, just before its update and just after."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from netviz.errors import NetvizError
from netviz.recording.tensors import capturing

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def find_optimizers(given: Any) -> list[Optimizer]:
    """The real optimizers inside Accelerate's and Lightning's wrappers."""
    found: list[Optimizer] = []
    for optimizer in [] if given is None else given if isinstance(given, list | tuple) else [given]:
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
    return not isinstance(optimizer, Optimizer) or "_optimizer_step_pre_hooks" not in vars(optimizer)


def tensor_ids(optimizer: Optimizer) -> frozenset[int]:
    return frozenset(id(tensor) for group in optimizer.param_groups for tensor in group["params"])


class StepHooks:
    """Calls `before` once the gradients are ready, saying if the weights are untouched, and then `after`."""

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
        if self._stepping is not None and _calls_of_step(self._stepping) > (optimizer is self._stepping):
            self.nested = True
            return args, kwargs
        self._stepping, self._announced, self.nested = optimizer, False, False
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
        """With a closure, the gradient at the step's first weights exists only after its first call."""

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
    """A fused optimizer is called even if its GradScaler skips the step. On a GPU, asking means waiting."""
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
    return next((getattr(scaler, "_scale", None) for scaler in scalers), None)
