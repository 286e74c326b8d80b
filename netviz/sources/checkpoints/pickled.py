"""The files of `torch.save`. Objects other than tensors and plain values are never made."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.basics.files import check_unpacked_size
from netviz.sources.checkpoints.opened import NOT_WEIGHTS, Opened, room

MODEL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "module")
MAPPED_BYTES = 32e6
"""A file is mapped anew after so much of it was read, which gives that memory back."""


class Inert:
    """What stands in for any other class or function in a file. It only keeps its arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        pass


class InertDict:
    """What stands in for a kind of dict, as torch fills only plain ones."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def open_pickled(path: Path) -> Opened:
    mapped = zipfile.is_zipfile(path)  # torch's oldest format cannot be
    foreign = []
    if mapped:
        check_unpacked_size(path, room(path))
        foreign = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    stand_ins: list[Any] = [(InertDict if "dict" in name.lower() else Inert, name) for name in foreign]

    def load() -> Any:
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, "cpu", weights_only=True, mmap=mapped)

    try:
        content = load()
    except pickle.UnpicklingError:
        if not foreign:
            raise
        content = Inert()
    tensors, used = _weights(content), 0
    if not tensors and any(isinstance(value, Inert) for value in _model_places(content)):
        raise pickle.UnpicklingError(f"GLOBAL {min(foreign, key=lambda name: name.startswith('builtins'))}")

    def read(name: str) -> Tensor:
        nonlocal tensors, used
        if mapped and used > MAPPED_BYTES:
            tensors, used = _weights(load()), 0
        used += tensors[name].nbytes
        return tensors[name]

    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}, read, _entries(content)


def _model_places(content: Any) -> Iterator[Any]:
    yield content
    if isinstance(content, Mapping):
        yield from map(content.get, MODEL_KEYS)


def _weights(content: Any) -> dict[str, Tensor]:
    """A state dict, bare or nested. Several, such as a GAN's two, go under their own names."""
    if isinstance(content, list | tuple):
        content = dict(enumerate(content))
    if not isinstance(content, Mapping) or "param_groups" in content:
        return {}
    if found := next(filter(None, (_weights(content.get(key)) for key in MODEL_KEYS)), None):
        return found
    nested = {
        f"{key}.{name}": tensor
        for key, value in content.items()
        if isinstance(value, Mapping) and not NOT_WEIGHTS.search(str(key))
        for name, tensor in _weights(value).items()
    }
    return nested or {
        str(k): v for k, v in content.items() if isinstance(v, Tensor) and v.is_floating_point()
    }


def _entries(content: Any) -> dict[str, Any]:
    """A checkpoint's entries that may count its steps."""
    if not isinstance(content, Mapping):
        return {}
    entries = _entries(content.get("meta")) | {str(key): _plain(value) for key, value in content.items()}
    # Lightning's global_step counts each optimizer, but its loggers count batches.
    match content:
        case {"loops": {"fit_loop": {"epoch_loop.state_dict": {"_batches_that_stepped": batches}}}}:
            entries["global_step"] = batches
    return entries


def _plain(value: Any) -> Any:
    match value:
        case Tensor() if value.numel() == 1:
            return value.item()
        case Inert(arguments=(Inert(arguments=("i4" | "i8" | "f4" | "f8" as kind, *_)), bytes(data))):
            return np.frombuffer(data, kind)[0].item()  # a NumPy number
    return value
