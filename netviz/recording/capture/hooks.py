"""Learning of each optimizer's step exactly once, just before its update and just after."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer

from netviz.errors import NetvizError
from netviz.recording.tensors import capturing


def find_optimizers(given: Any) -> list[Optimizer]:
    """The real optimizers inside Accelerate's and Lightning's wrappers."""
    found: list[Optimizer] = []
    for optimizer in [] if given is None else given if isinstance(given, list | tuple) else [given]:
        while isinstance(getattr(optimizer, "optimizer", None), Optimizer) and _is_wrapper(optimizer):
            optimizer = optimizer.optimizer
        if not isinstance(optimizer, Optimizer):
            raise NetvizError(
                f"The optimizer must be a torch optimizer or a list of them, not {type(optimizer).__name__}. "
                "Leave it out to call rec.step() yourself."
            )
        found.append(optimizer)
    return list(dict.fromkeys(found))


def _is_wrapper(optimizer: object) -> bool:
    return not isinstance(optimizer, Optimizer) or "_optimizer_step_pre_hooks" not in vars(optimizer)


class Hooks:
    """Calls `before` once the gradients are ready, saying if the weights are untouched, and then `after`."""

    def __init__(
        self,
        optimizer: Optimizer,
        before: Callable[[Optimizer, bool], None],
        after: Callable[[Optimizer], None],
    ) -> None:
        self._before, self._after = before, after
        self._depth = 0
        self._announced = self._counted = False
        self._handles = [
            optimizer.register_step_pre_hook(_uncompiled(self._enter)),
            optimizer.register_step_post_hook(_uncompiled(self._leave)),
        ]

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def has_counted(self) -> bool:
        """Whether a step was counted since this was last asked. One captured in a CUDA graph is not."""
        counted, self._counted = self._counted, False
        return counted

    def _enter(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # A subclass that calls super().step() comes here twice. So does a step after one that raised.
        if self._depth and _is_nested(optimizer):
            self._depth += 1
            return None
        self._depth, self._announced = 1, False
        if kwargs and callable(kwargs.get("closure")):
            return args, kwargs | {"closure": self._announcing(optimizer, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._announcing(optimizer, args[1]), *args[2:]), kwargs
        # A fused optimizer under a GradScaler unscales the gradients as it updates, so they are taken again.
        scaled = "found_inf" in optimizer.__dict__
        if not capturing() and not (scaled and _overflowed(optimizer)):
            self._announced = not scaled
            self._before(optimizer, True)
        return None

    def _announcing(self, optimizer: Optimizer, closure: Callable[..., Any]) -> Callable[..., Any]:
        """With a closure, the gradient at the step's first weights exists only after its first call."""

        def announcing(*args: Any, **kwargs: Any) -> Any:
            loss = closure(*args, **kwargs)
            if not self._announced and not capturing():
                self._announced = True
                self._before(optimizer, True)
            return loss

        return announcing

    def _leave(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._depth -= 1
        if self._depth:
            return
        if not self._announced:
            if capturing() or _overflowed(optimizer):
                self._counted = not capturing()
                return
            self._before(optimizer, False)
        self._counted = True
        self._after(optimizer)


def _uncompiled(hook: Callable[..., Any]) -> Any:
    """Inside a compiled step, torch would compile the recorder too."""
    return torch.compiler.disable(hook)  # type: ignore[no-untyped-call]


def _overflowed(optimizer: Optimizer) -> bool:
    """A fused optimizer is called even if its GradScaler skips the step. On a GPU, asking means waiting."""
    found = getattr(optimizer, "found_inf", None)
    return found is not None and found.is_cpu and bool(found)


def _is_nested(optimizer: Optimizer) -> bool:
    frame: Any = sys._getframe(1)
    steps = 0
    while frame:
        steps += frame.f_code.co_name == "wrapper" and frame.f_locals.get("self") is optimizer
        frame = frame.f_back
    return steps > 1
