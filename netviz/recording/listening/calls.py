"""Hearing Python functions start and return, through `sys.monitoring`.

A function is heard however it was imported or called, in every thread, for about a microsecond a call.
"""

import inspect
import sys
import traceback
from collections import deque
from collections.abc import Callable
from itertools import islice
from sys import monitoring
from threading import RLock
from types import CodeType, FrameType
from typing import Any

from netviz.errors import NetvizError

type Started = Callable[[FrameType], object]
type Returned = Callable[[FrameType, Any], object]

TOOL_IDS = (4, 3, 5, 2, 1, 0)
"""The last three are meant for profilers, coverage and debuggers."""
START, RETURN = monitoring.events.PY_START, monitoring.events.PY_RETURN
EVERY = 0
"""In place of a code object's id: all functions."""


class Ear:
    """A listener to one function or, without one, to the returns of all. Its own errors go nowhere."""

    def __init__(self, function: Any, started: Started | None = None, returned: Returned | None = None):
        self.code = None if function is None else code_of(function)
        self.started, self.returned = started, returned
        with _lock:
            if not _ears:
                _take_tool()
            _ears.append(self)
            _update(self.code)

    def stop(self) -> None:
        with _lock:
            if self not in _ears:
                return
            _ears.remove(self)
            self.started = self.returned = None
            _update(self.code)
            if not _ears:
                monitoring.free_tool_id(_tool)


def ignore(*_: object) -> Any:
    """Do nothing. It replaces a listener that has stopped, which would hold a model in a cycle."""


def code_of(function: Any) -> CodeType:
    """The code of the function inside any decorators."""
    code: CodeType = function if isinstance(function, CodeType) else inspect.unwrap(function).__code__
    return code


_lock, _tool = RLock(), TOOL_IDS[0]
_ears: list[Ear] = []
# By the code's id, as its hash takes as long as all the rest of a call.
_started: dict[int, list[Started]] = {}
_returned: dict[int, list[Returned]] = {}


def _take_tool() -> None:
    global _tool
    free = [tool for tool in TOOL_IDS if monitoring.get_tool(tool) is None]
    if not free:
        raise NetvizError("Other tools hold all six of Python's sys.monitoring ids, and netviz needs one.")
    _tool = free[0]
    monitoring.use_tool_id(_tool, "netviz")
    monitoring.register_callback(_tool, START, _on_start)
    monitoring.register_callback(_tool, RETURN, _on_return)


def _update(code: CodeType | None) -> None:
    key = EVERY if code is None else id(code)
    ears = [ear for ear in _ears if ear.code is code]
    _started[key] = [ear.started for ear in ears if ear.started]
    _returned[key] = [ear.returned for ear in ears if ear.returned]
    events = (START if _started[key] else 0) | (RETURN if _returned[key] else 0)
    if code is None:
        monitoring.set_events(_tool, events)
    else:
        monitoring.set_local_events(_tool, code, events)
    if not ears:
        del _started[key], _returned[key]


# An exception in these two would land in the user's code.


def _on_start(code: CodeType, _: int) -> None:
    for started in _started.get(id(code), ()):
        try:
            started(sys._getframe(1))
        except Exception:
            note_error()


def _on_return(code: CodeType, _: int, value: object) -> None:
    for key in (id(code), EVERY):
        for returned in _returned.get(key, ()):
            try:
                returned(sys._getframe(1), value)
            except Exception:
                note_error()


errors: deque[str] = deque(maxlen=8)
"""The latest failures of listeners, each of which has cost the run a fact. The tests expect none."""


def note_error() -> None:
    errors.append(traceback.format_exc())


def arguments_of(frame: FrameType) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional arguments and keywords of a running function, as its variables hold them now."""
    code, values = frame.f_code, frame.f_locals
    names = iter(code.co_varnames)
    args = tuple(map(values.get, islice(names, code.co_argcount)))
    keywords = {name: values.get(name) for name in islice(names, code.co_kwonlyargcount)}
    if code.co_flags & inspect.CO_VARARGS:
        args += tuple(values[next(names)])
    if code.co_flags & inspect.CO_VARKEYWORDS:
        keywords |= values[next(names)]
    return args, keywords
