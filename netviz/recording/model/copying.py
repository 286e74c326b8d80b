"""Copies of all that a piece of the user's code can reach, so that running it changes nothing of theirs.

`copy.deepcopy` will not do. It leaves a function's variables shared, refuses a whole object over one
lock inside it, and would duplicate every large tensor.
"""

import ast
import copy
import dis
import itertools
import queue
import random
import sysconfig
import weakref
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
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
    *("torch._", "netviz.recording.", "lightning.", "pytorch_lightning.", "accelerate.", "wandb.", "pandas."),
)
"""Modules whose objects stand for something outside the model, and would not work as copies."""
TORCH_TABLES = frozenset(key for key, value in vars(nn.Module()).items() if isinstance(value, dict | set))
FILLED_BY_FORWARD = frozenset(key for key in TORCH_TABLES if "state_dict" not in key and "hooks_" not in key)
LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


class Copier:
    """A maker of one copy of each object, so that copies refer to each other as their originals do."""

    def __init__(self, protect: Callable[[Tensor], None] | None = None) -> None:
        """`protect` is told of each tensor whose memory a copy shares. Without it, all are cloned."""
        self._protect = protect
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
            made: T = known[1] if known else _way_to_copy(kind)(self, value)  # type: ignore[arg-type]
        except Exception:  # what cannot be copied is shared
            made = self._keep(value, value)
        if (known or made is not value) and kind not in (FunctionType, tuple):
            self.reached.add(id(value))
        return made

    def share(self, value: object) -> None:
        """Let `value` stand for itself, unless it has a copy already."""
        self._copies.setdefault(id(value), (value, value))
        self.reached.add(id(value))

    def callable[T](self, function: T) -> T:
        """A copy of a function or of a callable object, with the variables that its `__call__` uses."""
        call = type(function).__call__
        if isinstance(call, FunctionType) and not is_library(call.__code__):
            return MethodType(self(call), self(function))  # type: ignore[return-value]
        return self(function)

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
        view = values.view(_LargeArray)
        view.flags.writeable = False
        return self._keep(values, view)

    def _list(self, items: list[Any]) -> list[Any]:
        if len(items) > LONG:
            return self._keep(items, _LongList(items, self))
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
        if not library and id(real) not in self._globals:
            self._globals[id(real)] = real.copy(), set()
        variables, copied = (real, set()) if library else self._globals[id(real)]
        cells = tuple(map(self, function.__closure__ or ()))
        made = self._keep(function, FunctionType(code, variables, function.__name__, None, cells))
        made.__defaults__, made.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        self._attributes(function, made)
        for name in () if library else global_names(code) & real.keys():
            if not isinstance(real[name], (*CONSTANTS, FunctionType)):
                self.reached.add((id(real), name))
            value = self(real[name])
            if name not in copied:
                copied.add(name)
                variables[name] = value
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
        """It cannot be pickled, but shows its whole state."""
        arguments = repr(value).removeprefix("count(").removesuffix(")")
        return self._keep(value, itertools.count(*ast.literal_eval(f"[{arguments}]")))

    def _instance(self, value: Any) -> Any:
        """This raises for a lock, a file or anything else whose state is not Python's."""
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
        """No thread serves the copy, so it must never wait."""
        made = self._instance(value)
        made.maxsize, made.join = 0, lambda: None
        made.get = lambda *_, **__: queue.Queue.get(made, block=False)
        return made

    def _attributes(self, value: object, made: object) -> None:
        with suppress(AttributeError):
            if state := object.__getattribute__(value, "__dict__"):
                object.__getattribute__(made, "__dict__").update(self(state))
        for slot in _slots(type(value)):  # type: ignore[arg-type]
            with suppress(AttributeError):
                slot.__set__(made, self(slot.__get__(value)))


@cache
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
    }
    if kind in exact:
        return exact[kind]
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


@cache
def _without_finalizer(kind: type) -> type:
    """A copy's `__del__` would close the file that it shares with its original."""
    if not isinstance(getattr(kind, "__del__", None), FunctionType):
        return kind
    return type(kind.__name__, (kind,), {"__del__": lambda _: None, "__slots__": ()})


@cache
def _slots(kind: type) -> list[MemberDescriptorType]:
    members = (value for base in kind.__mro__ if "__slots__" in vars(base) for value in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]


def is_library(code: CodeType) -> bool:
    return code.co_filename.startswith(LIBRARIES)


@cache
def global_names(code: CodeType) -> frozenset[str]:
    """The variables of its module that the code uses."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL"))
    inner = (global_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return own.union(*inner)


class _LongList(list[Any]):
    """A data set's million examples, of which only a few will be read."""

    def __init__(self, items: list[Any], copier: Copier) -> None:
        super().__init__(items)
        self._copier = copier

    def __getitem__(self, index: Any) -> Any:
        return self._copier(super().__getitem__(index))

    def __iter__(self) -> Iterator[Any]:
        return map(self._copier, super().__iter__())


class _LargeArray(np.ndarray[Any, Any]):
    """A read-only view whose parts come as copies, which a data set may then augment in place."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return np.array(part) if isinstance(part, np.ndarray) else part

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else np.asarray(result)
