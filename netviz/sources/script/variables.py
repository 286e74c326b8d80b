"""The variables of a script that the user wants charted."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from operator import attrgetter
from types import CodeType, FrameType
from typing import Any
from weakref import ref

import numpy as np
from torch import Tensor

from netviz.recording.heard.hearing import Hearing
from netviz.recording.listening.calls import Ear
from netviz.recording.listening.events import Number, number_of
from netviz.recording.process import in_isolation
from netviz.recording.torch_private import version
from netviz.sources.script.discovery import script_frames


class ChartedVariables:
    """The variables that are charted.

    One makes a point whenever it has a new value. Of several between two steps, the last counts.
    """

    def __init__(self, names: Sequence[str], hearing: Hearing) -> None:
        self._names, self._hearing = names, hearing
        self._seen: dict[str, tuple[Any, int]] = {}
        self._latest: dict[str, tuple[int, Number]] = {}
        self._holders: list[FrameType] = []
        """The running functions that have such a variable. An exception ends them unheard."""
        self._ears: dict[CodeType, Ear] = {}

    def read(self, *, is_last: bool = False) -> None:
        if not self._hearing.is_current or in_isolation():
            return
        frames = [*self._holders, *script_frames()] if is_last else list(script_frames())
        self._holders = []
        for name in self._names:
            first, _, rest = name.partition(".")
            frame = next((frame for frame in frames if first in frame.f_locals), None)
            with suppress(KeyError, AttributeError):
                value = (frame.f_locals if frame else vars(sys.modules["__main__"]))[first]
                self._note(name, attrgetter(rest)(value) if rest else value)
            if frame is None:
                continue
            self._holders.append(frame)
            if frame.f_code not in self._ears:  # its last value goes when it returns
                self._ears[frame.f_code] = Ear(frame.f_code, returned=self._on_return)

    def finish(self) -> None:
        self.read(is_last=True)
        self._holders = []
        while self._ears:
            self._ears.popitem()[1].stop()
        while self._latest:
            self._report(next(iter(self._latest)))

    def _on_return(self, frame: FrameType, _: object) -> None:
        self.read()
        self._holders = [holder for holder in self._holders if holder is not frame]

    def _note(self, name: str, value: Any) -> None:
        """Keep a variable's value if it is a new number. A list stands for its last item."""
        count = len(value) if isinstance(value, list) else 0
        value = value[-1] if count else value
        is_tensor = isinstance(value, Tensor) and value.numel() == 1
        if not (is_tensor or isinstance(value, Real) or (isinstance(value, np.ndarray) and value.size == 1)):
            return
        if is_tensor and not value.is_inference():
            count += version(value)
        earlier, earlier_count = self._seen.get(name, (None, 0))
        if (earlier() if isinstance(earlier, ref) else earlier) is value and earlier_count == count:
            return
        self._seen[name] = (ref(value) if is_tensor else value), count
        step = self._hearing.listener.step
        if name in self._latest and self._latest[name][0] != step:
            self._report(name)
        self._latest[name] = step, number_of(value) if is_tensor else np.asarray(value, float).item()

    def _report(self, name: str) -> None:
        step, value = self._latest.pop(name)
        self._hearing.report("log", name, value, "its variables", step)
