"""Running the user's code aside, so that the training goes on exactly as it would have.

The model keeps its own modules, so a loss that reads `model.kl` sees this pass. But for the length of
the pass, each module's attributes are swapped for copies, and its methods run on copies of their globals.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from types import NoneType
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from netviz.recording.model.copying import Copier
from netviz.recording.model.forward_hooks import ForwardHooks
from netviz.recording.model.guard import OperationGuard
from netviz.recording.model.randomness import Randomness
from netviz.recording.process import side_pass
from netviz.recording.torch_private import COMPILED_CALL, GLOBAL_HOOKS, HOOK_TABLES, parameter_table

FAMILIES = (
    "activation",
    "batchnorm",
    "container",
    "conv",
    "dropout",
    "flatten",
    "linear",
    "loss",
    "normalization",
    "pooling",
)
LOSS_FUNCTIONS = (F.cross_entropy, F.nll_loss, F.mse_loss, F.l1_loss, F.binary_cross_entropy_with_logits)
PLAIN_VALUES = (NoneType, bool, int, float, str)


class Isolation:
    """Side passes over one model: in eval mode, uncompiled, and on copies of all that they can reach."""

    def __init__(self, model: nn.Module | None = None, loss_fn: Callable[..., Any] | None = None) -> None:
        self._model, self.loss_fn = model, loss_fn
        self._observers: set[int] = set()
        self._differentiates = False
        self.allows_fast_attention = False
        """Whether torch's attention may take its path for inference, which holds all its weights at once."""

    def run[T](self, work: Callable[[Copier], T], autocast: torch.dtype | None = None) -> T:
        """Do some work in a side pass. `work` gets a function that gives the pass's copy of anything."""
        try:
            with self._pass(autocast) as copier:
                # Inside a listener's callback, Python would tell nobody of the pass's calls.
                result: T = sys.call_tracing(work, (copier,))
                return result
        except RuntimeError as error:
            if self._differentiates or "require grad" not in str(error):
                raise
        self._differentiates = True  # as a network does that solves a differential equation
        return self.run(work, autocast)

    def read[T](self, work: Callable[[Copier], T]) -> T:
        """As `run`, for work that only calls the model and the loss. Torch's own layers need no copies."""
        modules = [] if self._model is None else list(self._model.modules())
        if not (all(map(is_stock, modules)) and (self.loss_fn is None or is_stock(self.loss_fn))):
            return self.run(work)
        with ExitStack() as stack:
            self._set_modes(stack, _devices(modules), None)
            for module in modules:
                stack.callback(vars(module).__setitem__, "training", module.training)
                vars(module)["training"] = False
            return work(Copier())

    def loss(self, copier: Copier) -> Callable[..., Any]:
        """The pass's loss function. Asked for after the forward pass, it sees what that has left."""
        assert self.loss_fn is not None
        if is_stock(self.loss_fn):
            return self.loss_fn
        if isinstance(self.loss_fn, nn.Module):
            for module in copier(self.loss_fn).modules():
                vars(module)["training"] = False
        return copier.callable(self.loss_fn)

    @contextmanager
    def _pass(self, autocast: torch.dtype | None) -> Iterator[Copier]:
        modules = [] if self._model is None else list(self._model.modules())
        devices = _devices(modules)
        with ExitStack() as stack:
            self._set_modes(stack, devices, autocast)
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            guard = stack.enter_context(closing(OperationGuard(Randomness(stack, devices))))
            copier = Copier(guard.protect, stack)
            hooks = ForwardHooks(copier, guard, self._observers)
            _lend(modules, copier, hooks, stack)
            yield copier
            if hooks.were_tried:
                if self.loss_fn is not None:
                    self.loss(copier)  # it may read what they have noted
                hooks.note_observers()

    def _set_modes(self, stack: ExitStack, devices: set[torch.device], autocast: torch.dtype | None) -> None:
        stack.enter_context(side_pass())
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(self._differentiates))
        if not self.allows_fast_attention and torch.backends.mha.get_fastpath_enabled():
            torch.backends.mha.set_fastpath_enabled(False)
            stack.callback(torch.backends.mha.set_fastpath_enabled, True)
        for kind in {device.type for device in devices}:
            if autocast or torch.is_autocast_enabled(kind):
                # Weights cast without gradients must not land in the cache that training reads.
                stack.enter_context(torch.autocast(kind, autocast, bool(autocast), cache_enabled=False))


def _devices(modules: list[nn.Module]) -> set[torch.device]:
    return {
        tensor.device
        for module in modules
        for tensor in parameter_table(module).values()
        if tensor is not None
    }


def _lend(modules: list[nn.Module], copier: Copier, hooks: ForwardHooks, stack: ExitStack) -> None:
    """Give the modules copies of their attributes, in eval mode. Their `train` might change weights."""
    for module in modules:
        copier.share(module)
    states = [_lent_state(module, copier, hooks) for module in modules]
    for module, state in zip(modules, states, strict=True):
        stack.callback(_give, module, vars(module), type(module))
        _give(module, state, type(module))
    for table in GLOBAL_HOOKS:
        if table:
            stack.callback(_put_back, table, dict(table))
            table.update(hooks.lent(table))


def _lent_state(module: nn.Module, copier: Copier, hooks: ForwardHooks) -> dict[str, Any]:
    state = copier.state_of(module, leaving=HOOK_TABLES)
    for key in HOOK_TABLES:
        state[key] = OrderedDict(hooks.lent(state[key])) if state[key] else OrderedDict()
    state["training"] = False
    return state


def _give(module: nn.Module, state: dict[str, Any], kind: type[nn.Module]) -> None:
    object.__setattr__(module, "__dict__", state)
    if type(module) is not kind:  # a lazy layer changes its class when it is first called
        module.__class__ = kind


def _put_back(table: dict[int, Any], hooks: dict[int, Any]) -> None:
    table.update({key: hook for key, hook in hooks.items() if key in table})


def is_stock(function: object) -> bool:
    """Whether calling it runs none of the user's code."""
    if type(function) is partial:  # as a loss that was heard is called again
        given = (*function.args, *function.keywords.values())
        return is_stock(function.func) and all(type(value) in PLAIN_VALUES for value in given)
    if not isinstance(function, nn.Module):
        return any(function is known for known in LOSS_FUNCTIONS)
    kind: type = type(function)
    if not _is_stock_class(kind):
        return False
    state = vars(function)
    hooked = any(map(state.get, HOOK_TABLES)) or any(GLOBAL_HOOKS)
    return not (hooked or "forward" in state or COMPILED_CALL in state)


def _is_stock_class(kind: type) -> bool:
    home, _, family = kind.__module__.rpartition(".")
    odd = kind.__name__.startswith(("Lazy", "Fractional", "TripletMarginWithDistance"))
    return home == "torch.nn.modules" and family in FAMILIES and not odd
