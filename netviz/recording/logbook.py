"""Logged values on their way to the journal."""

from collections.abc import Mapping
from itertools import takewhile
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.errors import NetvizError
from netviz.recording.tensors import capturing, fetch
from netviz.runfile.header import MetricInfo
from netviz.runfile.limits import MAX_METRICS
from netviz.runfile.writing.writer import Entry, Record, Scribe

BATCH = 2048
POINT_BYTES = 128
FRESH = 1.0
"""Seconds after which the training thread sends on the values that are still on a device."""
STALLED = 3.0
"""Seconds after which the scribe does so itself."""
PROBE_NAMES = 16


class Logbook:
    """A number on a device stays there until a batch of them is fetched, so logging never waits for it."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe = scribe
        logged = [info.name for info in scribe.header.metrics if info.source == "log"]
        self._names = {name: n for n, name in enumerate(logged)}
        self._points: list[tuple[int, int, float | Tensor]] = []
        self._devices: set[str] = set()
        self._oldest = 0.0
        self._lock = Lock()
        scribe.on_tick = self._tick

    def add(self, step: int, values: Mapping[str, Any], prefix: str = "") -> None:
        for key, value in values.items():
            name = f"{prefix}{key}"
            if isinstance(value, Tensor) and value.numel() == 1 and not value.is_complex():
                number = value.item() if value.is_cpu else self._set_aside(value)
            elif isinstance(value, Mapping):
                self.add(step, value, f"{name}/")
                continue
            else:
                number = None if value is None else _number(name, value)
            if number is not None:
                self._points.append(
                    (self._names[name] if name in self._names else self._name(name), step, number)
                )
        if len(self._points) >= BATCH or (self._devices and monotonic() - self._oldest > FRESH):
            self.send()
            self._scribe.pace(BATCH * POINT_BYTES)

    def _set_aside(self, value: Tensor) -> Tensor | None:
        if capturing():
            return None
        if not self._devices:
            self._oldest = monotonic()
        self._devices.add(value.device.type)
        return value.detach().clone()  # the loop may overwrite its own, as a CUDA graph does

    def _name(self, name: str) -> int:
        if len(self._names) >= MAX_METRICS - PROBE_NAMES:
            raise NetvizError(
                f"Cannot log {name!r}: a run holds {MAX_METRICS:,} names. Log one name many times."
            )
        return self._names.setdefault(name.encode(errors="replace").decode(), len(self._names))

    def _tick(self) -> None:
        """On the scribe's thread, which touches a device only if the loop has stalled, and never Apple's."""
        self.send(from_devices=self._devices == {"cuda"} and monotonic() - self._oldest > STALLED)

    def send(self, from_devices: bool = True) -> None:
        with self._lock:
            if from_devices:
                self._devices = set()
            points = self._points[:]
            if not from_devices:
                points = list(takewhile(lambda point: not isinstance(point[2], Tensor), points))
            del self._points[: len(points)]
            if points:
                self._scribe.add(_entry(list(self._names), points))


def _number(name: str, value: Any) -> float:
    try:
        if not isinstance(value, str | bytes | Tensor):
            return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError, OverflowError):
        pass
    found = (
        f"shape {tuple(value.shape)}; log its mean"
        if hasattr(value, "shape")
        else f"a {type(value).__name__}"
    )
    raise NetvizError(f"Cannot log {name!r}: expected one number, found {found}.")


def _entry(names: list[str], points: list[tuple[int, int, float | Tensor]]) -> Entry:
    groups: dict[tuple[torch.device, torch.dtype], dict[int, Tensor]] = {}
    for n, (_, _, value) in enumerate(points):
        if isinstance(value, Tensor):
            groups.setdefault((value.device, value.dtype), {})[n] = value.reshape(()) if value.ndim else value
    fetched = [(list(group), fetch(torch.stack(list(group.values())))) for group in groups.values()]
    plain = (
        [(name, step, 0.0 if isinstance(value, Tensor) else value) for name, step, value in points]
        if groups
        else points
    )

    def record() -> Record:
        table = np.array(plain, float)
        for rows, arrived in fetched:
            table[rows, 2] = arrived()
        series = {int(n): table[table[:, 0] == n] for n in np.unique(table[:, 0])}
        return Record(
            metrics={
                MetricInfo(names[n]): (rows[:, 1].astype(np.int64), rows[:, 2]) for n, rows in series.items()
            }
        )

    return record
