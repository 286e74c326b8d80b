"""What the user asked to be recorded, and what is known of a run before it starts."""

import dataclasses
import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from netviz import __version__
from netviz.errors import NetvizError
from netviz.recording.model.models import Model
from netviz.runfile.header import Header

LossFunction = Callable[[Any, Any], Any]
DEEPEST = 16
LONGEST = 10_000


@dataclass(frozen=True)
class RecorderConfig:
    """The recorder's arguments, once they are checked."""

    model: Model
    probe: Any
    loss_fn: LossFunction | None
    layers: tuple[str, ...]
    every: int | None
    probe_every: int | None = None
    features: str | None = None
    tokenizer: Any = None


def first_header(
    model: Model, title: object, config: Any, optimizers: Iterable[Optimizer], steps_per_epoch: float | None
) -> Header:
    settings = _plain(_settings(config))
    seed, command = settings.get("seed"), settings.get("command")
    return Header(
        title=None if title is None else _text(title),
        model_class=_class_name(model),
        optimizers=tuple(map(optimizer_settings, optimizers)),
        config=settings,
        seed=seed if isinstance(seed, int) and not isinstance(seed, bool) else None,
        command=command if isinstance(command, str) else None,
        versions={
            "netviz": __version__,
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
        steps_per_epoch=None if steps_per_epoch is None else float(steps_per_epoch),
    )


def _class_name(model: Model) -> str | None:
    """That of the model inside an adapter's wrapper. A container's says nothing."""
    inner = model.get_base_model() if hasattr(type(model), "get_base_model") else model  # type: ignore[union-attr,operator]
    name: str = getattr(inner, "original_name", type(inner).__name__)
    containers = (
        "Module",
        "Sequential",
        "ModuleList",
        "ModuleDict",
        "ParameterList",
        "ParameterDict",
        "GraphModule",
    )
    return name if isinstance(inner, torch.nn.Module) and name not in containers else None


def _settings(config: Any) -> Mapping[Any, Any]:
    if config is None or isinstance(config, Mapping):
        return config or {}
    if dataclasses.is_dataclass(config):
        return {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    if hasattr(config, "__dict__"):
        return dict(vars(config))
    raise NetvizError(f"config must be a dict, a dataclass or parsed arguments, not {type(config).__name__}.")


def optimizer_settings(optimizer: Optimizer) -> dict[str, Any]:
    group = {
        key: value for key, value in optimizer.param_groups[0].items() if key not in ("params", "param_names")
    }
    return {**_plain(group), "name": type(optimizer).__name__}


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy that JSON can hold. What it cannot becomes text."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic) and np.prod(value.shape) <= LONGEST:
        value = value.tolist()
    if isinstance(value, Mapping) and depth < DEEPEST:
        return {_text(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < DEEPEST and len(value) <= LONGEST:
        return [_plain(item, depth + 1) for item in value]
    if value is None or type(value) in (bool, int) or (type(value) is float and isfinite(value)):
        return value
    return _text(value)


def _text(value: object) -> str:
    return str(value)[:LONGEST].encode(errors="replace").decode()
