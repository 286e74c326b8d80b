"""What the user asked to be recorded, and what is known of a run before it starts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.optim import Optimizer

from netviz.recording.model.models import Model
from netviz.recording.provenance import plain
from netviz.runfile.header import Header

type LossFunction = Callable[[Any, Any], Any]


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


def torch_header(header: Header, model: Model, optimizers: Iterable[Optimizer] = ()) -> Header:
    return replace(
        header,
        model_class=_class_name(model),
        optimizers=tuple(map(optimizer_settings, optimizers)),
        versions=header.versions | {"torch": str(torch.__version__)},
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


def optimizer_settings(optimizer: Optimizer) -> dict[str, Any]:
    group = {
        key: value for key, value in optimizer.param_groups[0].items() if key not in ("params", "param_names")
    }
    return {**plain(group), "name": type(optimizer).__name__}
