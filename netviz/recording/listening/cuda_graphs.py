"""Keeping the journal thread off the GPU while the user captures a CUDA graph, which that would break."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from time import monotonic, sleep
from typing import Any

import torch

from netviz.recording.listening.calls import Ear

LONGEST = 120.0
"""Seconds after which a capture is taken to have failed without ending."""
PAUSE = 0.01

_in_use = Lock()
_began: dict[int, float] = {}
"""When each graph that is being captured began."""


def capturing() -> bool:
    """Whether this thread's work is being recorded into a CUDA graph instead of run."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


def listen(stack: ExitStack) -> None:
    """Hear captures begin and end until `stack` is closed. Torch's own hook comes too late for that."""
    stack.callback(_began.clear)
    stack.callback(Ear(torch.cuda.graphs.CUDAGraph.capture_begin, started=_begin).stop)
    stack.callback(Ear(torch.cuda.graphs.CUDAGraph.capture_end_pre, returned=_end).stop)


@contextmanager
def between_captures(stream: Any = None) -> Iterator[None]:
    """Wait until none is under way, and let none begin. One on `stream` shows even if it was not heard."""
    deadline = monotonic() + LONGEST
    while True:
        with _in_use:
            heard = any(monotonic() < began + LONGEST for began in _began.values())
            if not (heard or (monotonic() < deadline and _is_captured(stream))):
                yield
                return
        sleep(PAUSE)


def _is_captured(stream: Any) -> bool:
    with torch.cuda.stream(stream):
        return stream is not None and capturing()


def _begin(frame: Any) -> None:
    with _in_use:
        _began[id(frame.f_locals["self"])] = monotonic()


def _end(frame: Any, _: object) -> None:
    _began.pop(id(frame.f_locals["self"]), None)
