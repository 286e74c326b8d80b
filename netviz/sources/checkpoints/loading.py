"""Putting a checkpoint's weights into a model: by their names, or through the model's own library."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.sources.checkpoints.formats import Checkpoint
from netviz.sources.checkpoints.names import CONTAINERS, WRAPPERS

type Read = Callable[[str], Tensor]
"""It gives one of a checkpoint's tensors by its name."""


def loader(model: nn.Module, first: Checkpoint, part: str | None) -> Callable[[Read], None]:
    """A function that puts a checkpoint into the model. All that the model trains must be in it."""
    found = _matched(model, first, part)
    # These libraries save under other names than the model has.
    if len(found) < len(first.shapes) and part is None:
        beside = [file.name for file in _folder(first).iterdir()]
        if hasattr(model, "peft_config") and "adapter_config.json" in beside:
            return partial(_load_adapter, model, first)
        if hasattr(model, "config_class") and "config.json" in beside:
            return partial(_load_pretrained, model, first)
    covered = set(map(id, found.values()))
    needed = {name: weight for name, weight in model.named_parameters() if weight.requires_grad or not found}
    _check_whole(first, [name for name, weight in needed.items() if id(weight) not in covered])
    for name, tensor in found.items():
        if tuple(tensor.shape) != first.shapes[name]:
            raise NetvizError(
                f"{name} is {first.shapes[name]} in {first.path}, and {tuple(tensor.shape)} in the model."
            )

    def load(read: Read) -> None:
        for name, tensor in found.items():
            tensor.copy_(read(name))

    return load


def _folder(saved: Checkpoint) -> Path:
    return saved.path if saved.path.is_dir() else saved.path.parent


def _matched(model: nn.Module, source: Checkpoint, part: str | None) -> dict[str, Tensor]:
    """The model's tensor for each stored name, under the prefix that fits best."""
    state = model.state_dict(keep_vars=True)
    own = {WRAPPERS.sub("", name): tensor for name, tensor in state.items() if isinstance(tensor, Tensor)}
    stored = {WRAPPERS.sub("", name): name for name in source.shapes}
    prefixes = sorted({".".join([*name.split(".")[:depth], ""]) for name in stored for depth in range(4)})
    fits = {
        prefix: {stored[prefix + name]: tensor for name, tensor in own.items() if prefix + name in stored}
        for prefix in ([f"{part}."] if part else prefixes)
    }

    def merit(prefix: str) -> tuple[int, int, bool]:
        alike = sum(tuple(tensor.shape) == source.shapes[name] for name, tensor in fits[prefix].items())
        return alike, len(fits[prefix]), set(prefix.split(".")) <= {"", *CONTAINERS}

    merits = {prefix: merit(prefix) for prefix in fits}
    best = [prefix for prefix in fits if merits[prefix] == max(merits.values())]
    if len(best) > 1 and fits[best[0]]:
        choices = " or ".join(keyword("part", prefix.removesuffix(".")) for prefix in best)
        raise NetvizError(f"{source.path} holds several models that fit this one. Give {choices}.")
    return fits[best[0]]


def _load_adapter(model: nn.Module, source: Checkpoint, read: Read) -> None:
    from peft import set_peft_model_state_dict

    state = {name: read(name) for name in source.shapes}
    result: Any = set_peft_model_state_dict(model, state)
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    _check_whole(source, sorted(trained & set(result.missing_keys)))


def _load_pretrained(model: Any, source: Checkpoint, read: Read) -> None:
    state = {name: read(name) for name in source.shapes}
    with torch.random.fork_rng(devices=[]):
        loaded, report = type(model).from_pretrained(
            None, config=model.config, state_dict=state, dtype=model.dtype, output_loading_info=True
        )
    _check_whole(source, sorted(report["missing_keys"]))
    model.load_state_dict(loaded.state_dict())


def _check_whole(source: Checkpoint, missing: list[str]) -> None:
    if missing:
        raise NetvizError(f"{source.path} has no weight for the model's {missing[0]}.")
