"""Reading one checkpoint's tensors, a few at a time. No code that is stored in it is ever run."""

import json
import pickle
import re
import zipfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from netviz.errors import NetvizError
from netviz.files import check_size, check_unpacked_size

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")
IN_FOLDER = ("*.safetensors.index.json", "*.bin.index.json", "*model.safetensors", "*model.bin")
COUNTERS = ("global_step", "step", "steps", "iteration", "iter_num", "iter", "epoch")
MODEL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "module")
NOT_WEIGHTS = re.compile(r"optim|^opt$|sched|scaler|rng|^ema|^loops$|^callbacks$", re.IGNORECASE)
MOST_TENSORS, MOST_JSON_BYTES = 100_000, 200_000_000
PACKING = 20
"""Weights hardly compress. A file that claims so many times its size is no honest checkpoint."""
MAPPED_BYTES = 32e6
"""A file is mapped anew after so much of it was read, which gives that memory back."""

type Opened = tuple[dict[str, tuple[int, ...]], Callable[[str], Tensor], dict[str, Any]]
"""The shapes of its real-valued tensors, a function that reads one, and its other entries."""


@dataclass
class Checkpoint:
    """One file or folder."""

    path: Path
    shapes: dict[str, tuple[int, ...]]
    counters: dict[str, int]
    """Those of COUNTERS that it holds."""

    @contextmanager
    def tensors(self) -> Iterator[Callable[[str], Tensor]]:
        """A function that reads one by its name."""
        with _naming_damage(self.path):
            yield _open(self.path)[1]


def is_checkpoint(folder: Path) -> bool:
    return (folder / ".metadata").exists() or any(any(folder.glob(pattern)) for pattern in IN_FOLDER)


def checkpoint(path: Path) -> Checkpoint:
    with _naming_damage(path):
        shapes, _, entries = _open(path)
        if (state := path / "trainer_state.json").is_file():
            entries = read_json(state)
    if not shapes:
        raise NetvizError(f"{path} holds no weights.")
    _check_claims(path, shapes)
    counters = {key: str(_number(entries[key])) for key in COUNTERS if key in entries}
    return Checkpoint(path, shapes, {key: int(text) for key, text in counters.items() if text.isdecimal()})


def read_json(path: Path) -> Any:
    check_size(path, MOST_JSON_BYTES, "a JSON file")
    return json.loads(path.read_bytes())


def _room(path: Path) -> int:
    """The most bytes that may come out of a checkpoint. An index's lie in the files beside it."""
    folder = path if path.is_dir() else path.parent if path.suffix == ".json" else None
    return (
        PACKING * sum(file.stat().st_size for file in (folder.iterdir() if folder else [path])) + 100_000_000
    )


def _check_claims(path: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    if len(shapes) > MOST_TENSORS:
        raise NetvizError(f"{path} has {len(shapes):,} tensors, and the limit is {MOST_TENSORS:,}.")
    name = max(shapes, key=lambda name: prod(shapes[name]))
    if prod(shapes[name]) > _room(path):
        raise NetvizError(
            f"{path} gives {name} the shape {shapes[name]}, which is far more than the file holds."
        )


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) and value.numel() == 1 else value


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except NetvizError:
        raise
    except ImportError as error:
        raise NetvizError(
            f'Reading {path} needs {error.name}: pip install "netviz-torch[checkpoints]".'
        ) from None
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and (found := re.search(r"GLOBAL ([\w.]+)", str(error))):
            raise NetvizError(
                f"{path} holds a {found[1]}, and reading that would run code. Save weights only, as with "
                "torch.save(model.state_dict(), path)."
            ) from None
        if "not in the zipfile format" in str(error):
            raise NetvizError(
                f"{path} is no checkpoint, or it has the format of torch before 1.6, which this torch cannot "
                "read safely. If you trust it, load it and save it again."
            ) from None
        reason = (
            getattr(error, "strerror", None) or f"it is damaged or no checkpoint ({type(error).__name__})"
        )
        raise NetvizError(f"Cannot read {path}: {reason}.") from error


def _open(path: Path) -> Opened:
    if (path / ".metadata").is_file():
        from netviz.sources.checkpoints.distributed import open_distributed  # slow to import

        return open_distributed(path)
    if path.is_dir():
        path = next(file for pattern in IN_FOLDER for file in sorted(path.glob(pattern)))
    with _naming_damage(path):
        return {".json": _shards, ".safetensors": _safetensors}.get(path.suffix, _pickled)(path)


def _shards(index: Path) -> Opened:
    homes = read_json(index)["weight_map"]
    shards = {name: _open(index.with_name(name)) for name in dict.fromkeys(homes.values())}
    shapes = {name: shape for own, _, _ in shards.values() for name, shape in own.items()}
    return (
        dict(sorted(shapes.items(), key=lambda item: natural(item[0]))),
        lambda name: shards[homes[name]][1](name),
        {},
    )


def _safetensors(path: Path) -> Opened:
    from safetensors import safe_open

    def read(name: str) -> Tensor:
        with safe_open(path, "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    with safe_open(path, "pt") as file:
        slices = {name: file.get_slice(name) for name in sorted(file.keys(), key=natural)}
        shapes = {name: tuple(part.get_shape()) for name, part in slices.items() if "F" in part.get_dtype()}
        return shapes, read, file.metadata() or {}


def _pickled(path: Path) -> Opened:
    mapped = zipfile.is_zipfile(path)  # torch's oldest format cannot be
    if mapped:
        check_unpacked_size(path, _room(path))

    def load() -> Any:
        with torch.serialization.safe_globals([Namespace]):
            return torch.load(path, "cpu", weights_only=True, mmap=mapped)

    content = load()
    tensors, used = _weights(content), 0

    def read(name: str) -> Tensor:
        nonlocal tensors, used
        if mapped and used > MAPPED_BYTES:
            tensors, used = _weights(load()), 0
        used += tensors[name].nbytes
        return tensors[name]

    entries = (
        {key: value for key, value in content.items() if key in COUNTERS}
        if isinstance(content, Mapping)
        else {}
    )
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}, read, entries


def _weights(content: Any) -> dict[str, Tensor]:
    """A state dict, bare or nested. Several, such as a GAN's two, go under their own names."""
    if not isinstance(content, Mapping):
        return {}
    if found := next(filter(None, (_weights(content.get(key)) for key in MODEL_KEYS)), None):
        return found
    nested = {
        f"{key}.{name}": tensor
        for key, value in content.items()
        if not NOT_WEIGHTS.search(str(key))
        for name, tensor in _weights(value).items()
    }
    return nested or {
        str(k): v for k, v in content.items() if isinstance(v, Tensor) and v.is_floating_point()
    }


def natural(text: str) -> list[str | int]:
    """A key by which 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", text))]
