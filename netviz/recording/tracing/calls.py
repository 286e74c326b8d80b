"""Overhearing the first real inputs of a model without putting anything on the model.

A forward hook would be pickled and deep-copied along with its module, and compiled by torch.compile.
So until the first step, the slot that `Module.__call__` consults for `Module.compile` is filled on the
class instead. It passes every call through unchanged.
"""

import copy
import inspect
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from netviz.recording.listening.cuda_graphs import capturing
from netviz.recording.model.models import is_compiled, unwrap
from netviz.recording.process import in_isolation
from netviz.recording.tensors import map_tensors, tensors_in
from netviz.recording.torch_private import COMPILED_CALL, is_transforming, plain_call, uncompiled

REPLAYED_VALUES = 1 << 16
"""A batch with more values than this is first replayed with fewer rows."""
TOKEN_VALUES = 256
"""What a whole number counts for: an embedding makes many values of it."""


@dataclass
class Call:
    """One call of a module, with copies of its arguments."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    autocast: torch.dtype | None = None
    training: bool = False
    origins: dict[int, tuple[Call, int] | None] = field(default_factory=dict)
    """By position, the tensors that are not inputs: another call's nth output, or computed in secret."""
    outputs: list[weakref.ref[Tensor]] = field(default_factory=list)
    output_shape: tuple[int, ...] = ()

    @property
    def rows(self) -> int:
        first = next(tensors_in((self.args, self.kwargs)), None)
        return len(first) if first is not None and first.ndim > 1 else 1

    def shortened(self) -> Call:
        """The same call with only the first rows of a large batch.

        An index past the rows that are left would be fatal on a GPU, so there only images and such are cut.
        """
        inputs = list(tensors_in((self.args, self.kwargs)))
        if not all(tensor.is_cpu or (tensor.is_floating_point() and tensor.ndim > 2) for tensor in inputs):
            return self
        values = sum(
            tensor.numel() * (1 if tensor.is_floating_point() else TOKEN_VALUES) for tensor in inputs
        )
        rows = max(2, self.rows * REPLAYED_VALUES // max(values, 1))
        args, kwargs = map_tensors(
            lambda t: t[:rows] if t.shape[:1] == (self.rows,) else t, (self.args, self.kwargs)
        )
        return Call(self.module, args, kwargs, self.autocast)


class CallListener:
    """A listener for the first call of a model or, where only its parts are called, of each outermost one."""

    def __init__(self, model: nn.Module, around: Callable[[], Callable[[], None]] | None = None) -> None:
        """`around` is called before the first call with gradients, and what it returns after that call."""
        self._model, self._around, self._isolated = model, around, in_isolation()
        self._members = {id(part) for part in model.modules() if next(part.parameters(), None) is not None}
        self._calls: dict[int, Call] = {}
        self._inside = False
        _listeners.append(self)
        _install()

    def stop(self) -> None:
        _listeners[:] = [listener for listener in _listeners if listener is not self]
        _install()

    @property
    def calls(self) -> list[Call]:
        calls = self._calls
        if id(self._model) in calls:
            return [calls[id(self._model)]]
        return [call for call in calls.values() if call.training] or list(calls.values())

    def _hear(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if module is not self._model and (direct := _direct_call(self._model)):
            module, args, kwargs = self._model, *direct
        earlier, training = self._calls.get(id(module)), torch.is_grad_enabled()
        if earlier and (earlier.training or not training):
            return None
        tensors = list(tensors_in((args, kwargs)))
        kind = tensors[0].device.type if tensors else "cpu"
        autocast = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        # Copies: the loop may overwrite its inputs, and a replay may change them, as it does a cache.
        known: dict[int, Any] = {
            id(part): part for part in (*self._model.modules(), *self._model.parameters())
        }
        known |= {id(t): t.detach().clone().requires_grad_(t.requires_grad) for t in tensors}
        args, kwargs = copy.deepcopy((args, kwargs), known)
        call = self._calls[id(module)] = Call(module, args, kwargs, autocast, training)
        if module is not self._model:
            made = {
                id(ref()): (other, n) for other in self._calls.values() for n, ref in enumerate(other.outputs)
            }
            call.origins = {n: made.get(id(t)) for n, t in enumerate(tensors) if id(t) in made or t.grad_fn}
        return call


_listeners: list[CallListener] = []


def _install(wanted: bool = True) -> None:
    setattr(nn.Module, COMPILED_CALL, _overhear if wanted and _listeners else None)


def _overhear(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling():
        return plain_call(module)(*args, **kwargs)
    inner = unwrap(module)
    hearing = [
        listener
        for listener in _listeners
        if id(inner) in listener._members and not listener._inside and listener._isolated == in_isolation()
    ]
    calls, afterwards = [], []
    with suppress(Exception):  # inputs that cannot be copied go unheard, and the run says so
        calls = [listener._hear(inner, args, kwargs) for listener in hearing if _is_real(args)]
        for listener, call in zip(hearing, calls, strict=False):
            if call and call.training and (around := listener._around):
                listener._around = None
                afterwards.append(uncompiled(around))
    for listener in hearing:
        listener._inside = True
    if is_compiled(module):
        _install(False)
    try:
        result = plain_call(module)(*args, **kwargs)
    finally:
        for listener in hearing:
            listener._inside = False
        if is_compiled(module):
            _install()
    for call in filter(None, calls):
        call.outputs = [weakref.ref(tensor) for tensor in tensors_in(result)]
        call.output_shape = tuple(result.shape) if isinstance(result, Tensor) and not result.is_nested else ()
    for after in afterwards:
        with suppress(Exception):
            uncompiled(after)
    return result


def _is_real(args: tuple[Any, ...]) -> bool:
    """The call computes with real tensors, and is not being traced, transformed or captured."""
    symbolic = any(isinstance(arg, torch.fx.Proxy) or (torch.is_tensor(arg) and arg.is_meta) for arg in args)
    return not (symbolic or is_transforming() or capturing())


def _direct_call(model: nn.Module) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The arguments of `model.forward(...)`, if the loop called that instead of the model."""
    code = getattr(inspect.getattr_static(model, "forward", None), "__code__", None)
    frame: Any = sys._getframe(1)
    while frame and not (frame.f_code is code and frame.f_locals.get("self") is model):
        frame = frame.f_back
    if frame is None:
        return None
    names, _, _, values = inspect.getargvalues(frame)
    return (), {name: values[name] for name in names[1:] if name in values}
