"""Copies of all that a piece of the user's code can reach, so that running it changes nothing of theirs.

`copy.deepcopy` will not do. It leaves a function's variables shared, refuses a whole object over one
lock inside it, and would duplicate every large tensor.
"""

import ast
import copy
import io
import itertools
import logging
import queue
import random
import weakref
from array import array
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from netviz.recording.model import doubles
from netviz.recording.model.user_code import global_names, is_library, is_users
from netviz.recording.torch_private import make_subclass

CLONED_BYTES = 1 << 16
"""A larger tensor is not cloned. Its copy shares its memory, and writes to it are undone."""
COPIED_ARRAY_BYTES = 1 << 24
LONG = 256
"""The items of a longer list are copied as they are read."""
LONGEST = 10_000
"""The items of any other container are shared past this length."""

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, object, torch.dtype})
CONSTANTS = (type, Enum, ModuleType, np.generic, torch.Size)
CONTAINERS = (list, dict, set, deque, tuple, bytearray, array)
GENERATORS = (
    random.Random,
    np.random.Generator,
    np.random.BitGenerator,
    np.random.RandomState,
    torch.Generator,
)
MACHINERY = (
    *("threading", "multiprocessing", "concurrent.", "asyncio.", "logging", "weakref", "pathlib"),
    *("netviz.recorder", "netviz.recording."),
    *("torch._", "lightning.", "pytorch_lightning.", "accelerate.", "wandb.", "pandas."),
)
"""Modules whose objects stand for something outside the model, and would not work as copies."""
TORCH_TABLES = frozenset(key for key, value in vars(nn.Module()).items() if isinstance(value, dict | set))
FILLED_BY_FORWARD = frozenset(key for key in TORCH_TABLES if "state_dict" not in key and "hooks_" not in key)


class Copier:
    """A maker of one copy of each object, so that copies refer to each other as their originals do."""

    def __init__(self, protect: Callable[[Tensor], None] | None = None, undo: ExitStack | None = None):
        """Begin with no copies. `protect` is told of each tensor whose memory is shared, or all are cloned.

        Until `undo` is closed, the user's classes give this thread copies of their attributes.
        """
        self._protect, self._undo = protect, undo
        self._ways: dict[type, Callable[[Copier, Any], Any]] = {}
        self._lent: set[type] = set()
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.reached: set[object] = set()
        """The changeable objects and variables that were asked for."""

    def __call__[T](self, value: T) -> T:
        kind = type(value)
        if kind in ATOMS:
            return value
        known = self._copies.get(id(value))
        try:
            made: T = known[1] if known else self._way(kind)(self, value)
        except Exception:  # what cannot be copied is shared, unless reading it would use it up
            made = self._keep(value, doubles.Withheld(kind) if hasattr(kind, "__next__") else value)  # type: ignore[assignment]
        if (known or made is not value) and kind not in (FunctionType, tuple):
            self.reached.add(id(value))
        return made

    def share(self, value: object) -> None:
        """Let `value` stand for itself, unless it has a copy already."""
        self._copies.setdefault(id(value), (value, value))
        self.reached.add(id(value))
        self._class(type(value))

    def callable[T](self, function: T) -> T:
        """A copy of a function or of a callable object, with the variables that its `__call__` uses."""
        call = type(function).__call__
        if isinstance(call, FunctionType) and not is_library(call.__code__):
            return MethodType(self(call), self(function))  # type: ignore[return-value]
        return self(function)

    def _way(self, kind: type) -> Callable[[Copier, Any], Any]:
        """How to copy this class. It is kept for this pass alone, or its script's files would stay open."""
        if kind not in self._ways:
            self._ways[kind] = _way_to_copy(kind)
            self._class(kind)
        return self._ways[kind]

    def _class(self, kind: type) -> type:
        for base in kind.__mro__:
            if self._undo is not None and base not in self._lent:
                self._lent.add(base)
                if is_users(base) and not issubclass(base, Enum):
                    doubles.lend_class(base, self, self._undo)
        return kind

    def _keep[T](self, original: object, made: T) -> T:
        # A copy stands for itself, and holding the original keeps its id in use.
        self._copies[id(original)] = self._copies[id(made)] = (original, made)
        return made

    def _same[T](self, value: T) -> T:
        return value

    def _tensor(self, tensor: Tensor) -> Tensor:
        if is_lazy(tensor):
            return self._keep(tensor, copy.deepcopy(tensor))
        if tensor.layout != torch.strided or tensor.is_nested:
            return self._keep(tensor, tensor.detach().clone())
        data = tensor.data
        if data.nbytes <= CLONED_BYTES or self._protect is None:
            data = data.clone()
        else:
            self._protect(data)
        learns = tensor.is_leaf and tensor.requires_grad
        made = self._keep(tensor, make_subclass(type(tensor), data, learns))
        if learns and tensor.grad is not None:
            made.grad = self(tensor.grad)
        if vars(tensor):
            self._attributes(tensor, made)
        return made

    def _array(self, values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        if values.nbytes <= COPIED_ARRAY_BYTES:
            return self._keep(values, values.copy())
        view = values.view(doubles.LargeArray)
        view.flags.writeable = False
        return self._keep(values, view)

    def _list(self, items: list[Any]) -> list[Any]:
        if len(items) > LONG:
            return self._keep(items, doubles.LongList(items, self))
        made: list[Any] = self._keep(items, [])
        made.extend(map(self, items[:]))
        return made

    def _dict(self, items: dict[Any, Any]) -> dict[Any, Any]:
        if len(items) > LONGEST:
            return self._keep(items, items.copy())
        made: dict[Any, Any] = self._keep(items, {})
        for key, item in list(items.items()):
            made[self(key)] = self(item)
        return made

    def _tuple(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return items if len(items) > LONGEST else tuple(map(self, items))

    def _method(self, method: MethodType) -> MethodType:
        return MethodType(self(method.__func__), self(method.__self__))

    def _builtin(self, method: BuiltinMethodType) -> Any:
        owner = self(method.__self__)
        return method if owner is method.__self__ else getattr(owner, method.__name__)

    def _reference(self, reference: weakref.ref[Any]) -> weakref.ref[Any]:
        return reference if (target := reference()) is None else weakref.ref(self(target))

    def _cell(self, cell: CellType) -> CellType:
        made = self._keep(cell, CellType())
        with suppress(ValueError):  # the variable has no value yet
            made.cell_contents = self(cell.cell_contents)
        return made

    def _function(self, function: FunctionType) -> FunctionType:
        code, real = function.__code__, function.__globals__
        library = is_library(code)
        if library and (not function.__closure__ or real.get("__name__", "").startswith(MACHINERY)):
            return function
        variables = real if library else self._variables(real)[0]
        cells = tuple(map(self, function.__closure__ or ()))
        made = self._keep(function, FunctionType(code, variables, function.__name__, None, cells))
        made.__defaults__, made.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        self._attributes(function, made)
        if not library:
            for name in global_names(code) & real.keys():
                self._variable(real, name)
        return made

    def _variables(self, real: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
        """This pass's globals of a module, and the names among them that hold copies so far."""
        if id(real) not in self._globals:
            self._globals[id(real)] = doubles.QUIET_BUILTINS | real, set()
        return self._globals[id(real)]

    def _variable(self, real: dict[str, Any], name: str) -> None:
        variables, copied = self._variables(real)
        if not isinstance(real[name], (*CONSTANTS, FunctionType)):
            self.reached.add((id(real), name))
        value = self(real[name])
        if name not in copied:
            copied.add(name)
            variables[name] = value

    def _python_module(self, module: ModuleType) -> Any:
        if not is_users(module):
            return module
        real = vars(module)
        return self._keep(module, doubles.LentModule(self._variables(real)[0], partial(self._variable, real)))

    def _wrapped(self, method: Any) -> Any:
        """A static method or a class method."""
        return type(method)(self(method.__func__))

    def _property(self, value: property) -> property:
        return property(self(value.fget), self(value.fset), self(value.fdel))

    def _file(self, file: io.IOBase) -> Any:
        """A stand-in for a file: what a pass writes goes nowhere, and what it reads is read again."""
        if file.writable() and not file.readable():
            return self._keep(file, doubles.Sink())
        if self._undo is not None:
            self._undo.callback(file.seek, file.tell())
        return self._keep(file, file)

    def _logger(self, logger: logging.Logger) -> logging.Logger:
        made = self._keep(logger, logging.Logger(logger.name))
        made.disabled = True
        return made

    def _rebuilt(self, value: Any) -> Any:
        """A container or generator of any class, through the recipe by which it is pickled."""
        if isinstance(value, CONTAINERS) and len(value) > LONGEST:
            return self._keep(value, copy.copy(value))
        recipe: Any = (*value.__reduce_ex__(4), None, None, None)
        make, args, state, items, pairs = recipe[:5]
        made = self._keep(value, make(*map(self, args)))
        if state is not None and hasattr(made, "__setstate__"):
            made.__setstate__(self(state))
        else:
            self._attributes(value, made)
        for item in list(items or ()):
            made.append(self(item))
        for key, item in list(pairs or ()):
            made[self(key)] = self(item)
        return made

    def _count(self, value: itertools.count[Any]) -> Any:
        """A copy of a counter, which cannot be pickled but shows its whole state."""
        arguments = repr(value).removeprefix("count(").removesuffix(")")
        return self._keep(value, itertools.count(*ast.literal_eval(f"[{arguments}]")))

    def _instance(self, value: Any) -> Any:
        """A copy of any other object. It raises for a lock or anything else whose state is not Python's."""
        kind: Any = type(value)
        made: Any = self._keep(value, object.__new__(_without_finalizer(kind)))
        self._attributes(value, made)
        return made

    def _module(self, module: nn.Module) -> nn.Module:
        kind: Any = type(module)
        made: nn.Module = self._keep(module, object.__new__(_without_finalizer(kind)))
        object.__setattr__(made, "__dict__", self.state_of(module))
        return made

    def state_of(self, module: nn.Module, leaving: tuple[str, ...] = ()) -> dict[str, Any]:
        """Copies of a module's attributes. Most are torch's tables of hooks, and empty."""
        state = vars(module).copy()
        for key, value in state.items():
            if type(value) in ATOMS or key in leaving:
                continue
            if key not in TORCH_TABLES or value:
                state[key] = self(value)
            elif key in FILLED_BY_FORWARD:
                state[key] = type(value)()
        return state

    def _queue(self, value: queue.Queue[Any]) -> Any:
        """A copy of a queue that never waits, as no thread serves it."""
        made = self._instance(value)
        made.maxsize, made.join = 0, lambda: None
        made.get = lambda *_, **__: queue.Queue.get(made, block=False)
        return made

    def _attributes(self, value: object, made: object) -> None:
        with suppress(AttributeError):
            if state := object.__getattribute__(value, "__dict__"):
                object.__getattribute__(made, "__dict__").update(self(state))
        for slot in _slots(type(value)):
            with suppress(AttributeError):
                slot.__set__(made, self(slot.__get__(value)))


def _way_to_copy(kind: type) -> Callable[[Copier, Any], Any]:
    exact: dict[type, Callable[[Copier, Any], Any]] = {
        list: Copier._list,
        dict: Copier._dict,
        tuple: Copier._tuple,
        CellType: Copier._cell,
        FunctionType: Copier._function,
        MethodType: Copier._method,
        BuiltinMethodType: Copier._builtin,
        weakref.ref: Copier._reference,
        itertools.count: Copier._count,
        ModuleType: Copier._python_module,
        staticmethod: Copier._wrapped,
        classmethod: Copier._wrapped,
        property: Copier._property,
    }
    if kind in exact:
        return exact[kind]
    if issubclass(kind, type):
        return Copier._class
    if issubclass(kind, io.IOBase):
        return Copier._file
    if issubclass(kind, logging.Logger):
        return Copier._logger
    if issubclass(kind, CONSTANTS):
        return Copier._same
    if issubclass(kind, Tensor):  # a subclass that dispatches, such as a quantized weight, holds no memory
        return Copier._tensor if kind.__torch_dispatch__ is Tensor.__torch_dispatch__ else Copier._same
    if issubclass(kind, np.ndarray):
        return Copier._array
    if issubclass(kind, nn.Module):
        return Copier._module
    if issubclass(kind, queue.Queue):
        return Copier._queue
    if kind.__module__ == "builtins" and hasattr(kind, "__next__"):
        return Copier._rebuilt
    if issubclass(kind, (*CONTAINERS, *GENERATORS, partial, SimpleNamespace)):
        return Copier._rebuilt
    return Copier._same if kind.__module__.startswith(MACHINERY) else Copier._instance


def _without_finalizer(kind: type) -> type:
    """The class without its `__del__`, by which a copy would close a file that its original has too."""
    if not isinstance(getattr(kind, "__del__", None), FunctionType):
        return kind
    return type(kind.__name__, (kind,), {"__del__": lambda _: None, "__slots__": ()})


def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (value for base in kind.__mro__ if "__slots__" in vars(base) for value in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]
