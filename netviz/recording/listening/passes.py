"""Hearing a model's forward passes without putting anything on the model.

A forward hook would be pickled and deep-copied along with its module, and compiled by torch.compile.
"""

import inspect
from collections.abc import Callable
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

from torch import fx, nn

from netviz.recording.listening.calls import Ear, arguments_of, code_of, ignore
from netviz.recording.listening.events import is_real
from netviz.recording.model.models import unwrap
from netviz.recording.process import in_isolation
from netviz.recording.torch_private import COMPILED_CALL, HOOK_TABLES

MODULE_CALL = code_of(nn.Module.__call__)

type PassStarts = Callable[[nn.Module, tuple[Any, ...], dict[str, Any], FrameType], object]


class PassListener:
    """A listener for each call of a model or, where only its parts are called, of each outermost one."""

    def __init__(self, model: nn.Module, started: PassStarts, returned: Callable[[Any], object]) -> None:
        """Start listening. Made in a side pass, it hears only side passes."""
        self._model, self._started, self._returned = model, started, returned
        self._isolated = in_isolation()
        self._members = {id(part) for part in model.modules() if next(part.parameters(), None) is not None}
        self._called: dict[int, nn.Module] = {}
        self._outermost: dict[int, int] = {}
        """By thread, the id of the frame of the call that is under way."""
        self._ears: list[Ear] = []
        self._narrows_later = False
        self._listen({MODULE_CALL, _forward_code(model)})

    def narrow(self) -> None:
        """From now on hear only the modules that were called so far, which spares every other call."""
        called = list(self._called.values())
        self._narrows_later = get_ident() in self._outermost  # or the end of this call would go unheard
        if called and not self._narrows_later and all(map(_is_only_forward, called)):
            self._listen({_forward_code(module) for module in (*called, self._model)})

    def stop(self) -> None:
        self._listen(set())
        self._started = self._returned = ignore

    def _listen(self, codes: set[CodeType | None]) -> None:
        earlier, self._ears = self._ears, [Ear(code, self._start, self._return) for code in codes if code]
        for ear in earlier:
            ear.stop()

    def _start(self, frame: FrameType) -> None:
        code = frame.f_code
        called = frame.f_locals[code.co_varnames[0]]
        module = called if id(called) in self._members or code is not MODULE_CALL else unwrap(called)
        if id(module) not in self._members or self._is_nested(frame) or in_isolation() != self._isolated:
            return
        (_, *args), keywords = arguments_of(frame)
        if is_real() and not (args and isinstance(args[0], fx.Proxy)):
            self._outermost[get_ident()] = id(frame)
            self._called[id(called)] = called
            self._started(module, tuple(args), keywords, frame)

    def _is_nested(self, frame: FrameType) -> bool:
        """Whether a call lies inside another. One that raised was never heard to end, so ask the stack."""
        outermost, caller = self._outermost.get(get_ident()), frame.f_back
        while outermost and caller:
            if id(caller) == outermost:
                return True
            caller = caller.f_back
        return False

    def _return(self, frame: FrameType, result: Any) -> None:
        if self._outermost.get(get_ident()) == id(frame):
            del self._outermost[get_ident()]
            self._returned(result)
            if self._narrows_later and self._ears:
                self.narrow()


def _forward_code(module: nn.Module) -> CodeType | None:
    forward = inspect.unwrap(type(module).forward)
    return forward.__code__ if inspect.isfunction(forward) and forward.__code__.co_argcount else None


def _is_only_forward(module: nn.Module) -> bool:
    """Whether calling it runs the `forward` of its class in Python, and nothing that changes the result."""
    state = vars(module)
    wrapped = unwrap(module) is not module or state.get(COMPILED_CALL)
    is_altered = wrapped or "forward" in state or any(map(state.get, HOOK_TABLES))
    return _forward_code(module) is not None and not is_altered
