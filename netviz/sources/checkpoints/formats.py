"""Reading one checkpoint's tensors, a few at a time. No code that is stored in it is ever run."""

import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

from torch import Tensor

from netviz.basics.files import check_size
from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import UNITS, Unit, bare
from netviz.sources.checkpoints.opened import Opened, Shapes, natural, room
from netviz.sources.checkpoints.pickled import open_pickled

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar")
IN_FOLDER = (
    "*.safetensors.index.json",
    "*.bin.index.json",
    *(
        f"{kind}model.{suffix}"
        for kind in ("", "pytorch_", "adapter_", "diffusion_pytorch_")
        for suffix in ("safetensors", "bin")
    ),
)
AVERAGE = re.compile(r"(?<![a-z])(ema|swa|averaged)(?![a-z])", re.IGNORECASE)
MOST_TENSORS, MOST_JSON_BYTES = 100_000, 200_000_000


@dataclass
class Checkpoint:
    """The weights of one moment."""

    path: Path
    shapes: Shapes
    counters: dict[Unit, int]
    """The step and the epoch, where it holds them."""
    parts: dict[str, Path]
    """Its files by the prefix of their names. Several models may each have their own."""
    averages: tuple[str, ...] = ()
    """The entries that were passed over as running averages of the model."""

    @contextmanager
    def tensors(self) -> Iterator[Callable[[str], Tensor]]:
        """Yield a function that reads one tensor by its name."""
        with _naming_damage(self.path):
            readers = {prefix: _open(path)[1] for prefix, path in self.parts.items()}

        def read(name: str) -> Tensor:
            prefix = next(filter(name.startswith, readers))
            with _naming_damage(self.parts[prefix]):
                return readers[prefix](name.removeprefix(prefix))

        yield read


def is_checkpoint(folder: Path) -> bool:
    return (folder / ".metadata").exists() or any(any(folder.glob(pattern)) for pattern in IN_FOLDER)


def checkpoint(path: Path) -> Checkpoint:
    """Open a file or a folder as a checkpoint. It may turn out to hold no weights."""
    # accelerate numbers each further model.
    if path.is_dir() and (further := sorted(path.glob("*model_[0-9].*"))):
        models = {"model": _one_model(path)} | {file.stem: _one_model(file) for file in further}
        return joined(models)
    return _one_model(path)


def joined(models: dict[str, Checkpoint]) -> Checkpoint:
    """Several models of one moment, each under its name."""
    shapes = {f"{key}.{name}": shape for key, one in models.items() for name, shape in one.shapes.items()}
    parts = {f"{key}.{prefix}": path for key, one in models.items() for prefix, path in one.parts.items()}
    return replace(next(iter(models.values())), shapes=shapes, parts=parts)


def _one_model(path: Path) -> Checkpoint:
    with _naming_damage(path):
        shapes, _, entries = _open(path)
        if (state := path / "trainer_state.json").is_file():
            entries = read_json(state)
    if shapes:
        _check_claims(path, shapes)
    tops = dict.fromkeys(name.partition(".")[0] for name in shapes)
    averages = () if all(map(AVERAGE.search, tops)) else tuple(filter(AVERAGE.search, tops))
    own = {name: shape for name, shape in shapes.items() if name.partition(".")[0] not in averages}
    return Checkpoint(path, own, _counters(entries), {"": path}, averages)


def _counters(entries: Mapping[str, Any]) -> dict[Unit, int]:
    given = {bare(key): value for key, value in entries.items() if isinstance(value, int | float | str)}
    counters: dict[Unit, int] = {}
    for word, unit in UNITS.items():
        if count := re.fullmatch(r"(\d+)(\.0)?", str(given.get(word))):
            counters.setdefault(unit, int(count[1]))
    return counters


def read_json(path: Path) -> Any:
    check_size(path, MOST_JSON_BYTES, "a JSON file")
    return json.loads(path.read_bytes())


def _check_claims(path: Path, shapes: Shapes) -> None:
    if len(shapes) > MOST_TENSORS:
        raise NetvizError(f"{path} has {len(shapes):,} tensors, and the limit is {MOST_TENSORS:,}.")
    name = max(shapes, key=lambda name: prod(shapes[name]))
    if prod(shapes[name]) > room(path):
        raise NetvizError(
            f"{path} gives {name} the shape {shapes[name]}, which is far more than the file holds."
        )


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
        return {".json": _shards, ".safetensors": _safetensors}.get(path.suffix, open_pickled)(path)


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
