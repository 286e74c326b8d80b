"""What is known of a run before it starts: its title, its settings and the versions that made it."""

import dataclasses
import platform
from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from netviz import __version__
from netviz.errors import NetvizError
from netviz.runfile.header import Header

DEEPEST = 16
LONGEST = 10_000


def first_header(title: object = None, config: Any = None, steps_per_epoch: float | None = None) -> Header:
    settings = plain(_settings(config))
    seed, command = settings.get("seed"), settings.get("command")
    return Header(
        title=None if title is None else _text(title),
        config=settings,
        seed=seed if isinstance(seed, int) and not isinstance(seed, bool) else None,
        command=command if isinstance(command, str) else None,
        versions={"netviz": __version__, "numpy": np.__version__, "python": platform.python_version()},
        steps_per_epoch=None if steps_per_epoch is None else float(steps_per_epoch),
    )


def _settings(config: Any) -> Mapping[Any, Any]:
    if config is None or isinstance(config, Mapping):
        return config or {}
    if dataclasses.is_dataclass(config):
        return {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    if hasattr(config, "__dict__"):
        return dict(vars(config))
    raise NetvizError(f"config must be a dict, a dataclass or parsed arguments, not {type(config).__name__}.")


def plain(value: Any, depth: int = 0) -> Any:
    """A copy that JSON can hold. What it cannot becomes text."""
    if (
        hasattr(value, "tolist")
        and hasattr(value, "shape")
        and not isinstance(value, type)
        and np.prod(value.shape) <= LONGEST
    ):
        value = value.tolist()
    if isinstance(value, Mapping) and depth < DEEPEST:
        return {_text(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < DEEPEST and len(value) <= LONGEST:
        return [plain(item, depth + 1) for item in value]
    if value is None or type(value) in (bool, int) or (type(value) is float and isfinite(value)):
        return value
    return _text(value)


def _text(value: object) -> str:
    return str(value)[:LONGEST].encode(errors="replace").decode()
