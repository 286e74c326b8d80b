"""Keeping a side pass's random draws from the generators that the training draws from.

Where no other thread lives, the generators are simply put back afterwards. That would make another
thread draw the same numbers twice. So beside other threads torch draws from a private generator, and
NumPy's and Python's are put back only if this thread was seen to use them.
"""

import random
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from types import BuiltinMethodType, CodeType, FrameType, MethodType
from typing import Any

import numpy as np
import torch

from netviz.recording.model.user_code import global_names
from netviz.recording.torch_private import schema
from netviz.runfile.writing.thread import NAME as JOURNAL_THREAD

PYTHON = random.random.__self__  # type: ignore[attr-defined]
NUMPY = np.random.rand.__self__  # type: ignore[attr-defined]
OWN_GENERATORS = frozenset({"default_rng", "Generator", "RandomState", "SeedSequence"})
NUMPY_DRAWS = frozenset(np.random.mtrand.__all__) - OWN_GENERATORS - {"random"}
SEED = 0
"""Every pass draws the same noise, so that it does not flicker through a film."""


class Randomness:
    """The random state of one pass. Closing `stack` puts back what the pass has used."""

    def __init__(self, stack: ExitStack, devices: Iterable[torch.device]) -> None:
        self._stack = stack
        self._borrowed: set[int] = set()
        self._private: torch.Generator | None = None
        for device in devices:
            self._borrow_device(device)
        threads = [thread for thread in threading.enumerate() if thread.name != JOURNAL_THREAD]
        if len(threads) > 1 and sys.getprofile() is None:
            self._private = torch.Generator().manual_seed(SEED)
            stack.callback(sys.setprofile, None)
            sys.setprofile(self._watch)
        else:
            for generator in (PYTHON, NUMPY, torch.default_generator):
                self._borrow(generator)
            torch.default_generator.manual_seed(SEED)

    @property
    def is_private(self) -> bool:
        return self._private is not None

    def draw(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run one of torch's random operations."""
        first = next((arg for arg in args if isinstance(arg, torch.Tensor)), None)
        device = kwargs.get("device") or (torch.device("cpu") if first is None else first.device)
        given = any(isinstance(arg, torch.Generator) for arg in (*args, *kwargs.values()))
        if self._private is not None and device.type == "cpu" and not given:
            if variant := _with_generator(operation):
                return variant(*args, **kwargs | {"generator": self._private})
            if "rand" in operation.__name__:  # the others draw only for dropout, which is off
                self._borrow(torch.default_generator)
        return operation(*args, **kwargs)

    def _watch(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            owner = getattr(function, "__self__", None)
            if owner is PYTHON or owner is torch.default_generator:
                self._borrow(owner)
        elif event == "call" and _uses_numpy(frame):
            self._borrow(NUMPY)

    def _borrow(self, generator: Any) -> None:
        if id(generator) in self._borrowed:
            return
        self._borrowed.add(id(generator))
        if generator is PYTHON:
            self._stack.callback(generator.setstate, generator.getstate())
        elif generator is NUMPY:
            self._stack.callback(generator.set_state, generator.get_state(legacy=False))
        else:
            self._stack.callback(generator.set_state, generator.get_state())
            self._private = None  # code that seeds torch expects the draws of that seed

    def _borrow_device(self, device: torch.device) -> None:
        if device.type == "cuda":
            # Setting a CUDA state reseeds the dropout of cuDNN's recurrent layers, so a copy is lent.
            generator = torch.cuda.default_generators[device.index]
            self._stack.callback(generator.graphsafe_set_state, generator.graphsafe_get_state())
            generator.graphsafe_set_state(generator.clone_state().manual_seed(SEED))
        elif device.type != "cpu":
            backend = torch.get_device_module(device)
            self._stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            # A backend from outside torch need only be able to seed all its devices.
            (getattr(backend, "manual_seed", None) or backend.manual_seed_all)(SEED)


@cache
def _with_generator(operation: Any) -> Any:
    """The overload of an operation that takes the same arguments and a generator, if it has one."""
    packet = operation.overloadpacket

    def arguments(overload: Any) -> dict[str, str]:
        return {argument.name: str(argument.type) for argument in schema(overload).arguments}

    wanted = arguments(operation) | {"generator": "Optional[Generator]"}
    overloads = (getattr(packet, name) for name in packet.overloads())
    return next((overload for overload in overloads if arguments(overload) == wanted), None)


_numpy_users: dict[CodeType, bool] = {}


def _uses_numpy(frame: FrameType) -> bool:
    """Whether a function names NumPy's shared generator. Its draws are compiled, so they cannot be heard."""
    code = frame.f_code
    if code not in _numpy_users:
        names = set(code.co_names)
        values = []
        if any(_is_of_numpy(frame.f_globals.get(name)) for name in names):  # a quick look, before a close one
            values = [frame.f_globals.get(name) for name in global_names(code)]
        values += [frame.f_locals.get(name) for name in code.co_freevars]
        module = any(value is np.random or (value is np and "random" in names) for value in values)
        imports = "numpy.random" in names or {"numpy", "random"} <= names
        may_be_shared = bool(names & NUMPY_DRAWS) or not names & OWN_GENERATORS
        through_module = (module or imports) and may_be_shared
        through_scipy = "_random_state" in names  # where its distributions keep it
        _numpy_users[code] = through_module or through_scipy or any(map(_is_draw, values))
    return _numpy_users[code]


def _is_of_numpy(value: object) -> bool:
    return value is np or value is np.random or _is_draw(value)


def _is_draw(value: object) -> bool:
    return isinstance(value, MethodType | BuiltinMethodType) and value.__self__ is NUMPY
