"""What the user asked to be recorded, and what is known of a run before it starts."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.optim import Optimizer

from netviz.recording.model.models import Model
from netviz.recording.provenance import plain
from netviz.runfile.header import Header

HIGHEST_CHOSEN_SEED = 2**32
"""Left to itself, torch takes a seed of 64 bits."""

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
        traits=_traits(model),
        optimizers=tuple(map(optimizer_settings, optimizers)),
        versions=header.versions | {"torch": str(torch.__version__)},
    )


def _traits(model: Model) -> dict[str, str | int]:
    modules = list(model.modules()) if isinstance(model, torch.nn.Module) else []
    kinds = [re.sub(r"\dd$", "", type(module).__name__) for module in modules]
    rates = {
        getattr(module, "p", 0) for module, kind in zip(modules, kinds, strict=True) if "Dropout" in kind
    }
    found: dict[str, str | int] = {
        "norm": " ".join(sorted({kind for kind in kinds if kind.endswith("Norm")})),
        "dropout": " ".join(sorted(f"{rate:g}" for rate in rates if isinstance(rate, float) and rate)),
    }
    seed = torch.initial_seed()
    return found | {"seed": seed} if seed < HIGHEST_CHOSEN_SEED else found


def _class_name(model: Model) -> str | None:
    """The class name of the model inside any adapter's wrapper, or None for a mere container."""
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
