"""Keeping the recorder out of torch.compile, which would compile it along with the step that calls it."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.compiler import is_compiling

T = TypeVar("T")


def _call(function: Callable[..., T], *args: Any) -> T:
    return function(*args)


# Unlike torch.compiler.disable, this imports the compiler only when it is called.
_call_disabled: Any = torch._compile._disable_dynamo(_call)


def uncompiled(function: Callable[..., T], *args: Any) -> T:
    """Call a function. The compiler is either tracing the caller, or waiting to compile what it calls."""
    if is_compiling() or get_eval_frame_callback():
        result: T = _call_disabled(function, *args)
        return result
    return function(*args)
