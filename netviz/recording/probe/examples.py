"""Taking a fixed sample of a probe's examples, without touching the loader or the random state."""

import copy
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import (
    DataLoader,
    Dataset,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    WeightedRandomSampler,
    default_collate,
)

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.recording.model.isolation import same_random_state
from netviz.recording.probe.probe import Probe
from netviz.recording.tensors import join_rows, take_rows, tensors_in

TARGET_KEYS = ("labels", "label", "targets", "target", "y")


@dataclass(frozen=True)
class Examples:
    inputs: Any
    """A tensor, a tuple of positional arguments or a dict of keywords."""
    targets: Any
    positions: Array
    """Which of the probe's examples these are."""
    population: int | None
    """None for a stream of unknown length."""

    def __len__(self) -> int:
        return len(self.positions)


class Sampler:
    def __init__(self, probe: Probe, *, with_labels: bool = False) -> None:
        """`with_labels` leaves the key `labels` among the inputs, as well as making it the targets."""
        self._probe, self._with_labels = probe, with_labels
        self._stream: list[Any] = []
        self._batches: Any = None

    def take(self, rows: int) -> Examples:
        """The same examples for the same `rows`: spread at random, or the first of a stream."""
        source = self._probe.inputs
        with same_random_state():
            if isinstance(source, DataLoader) and not _is_stream(source):
                indices = _indices(source)
                positions = _positions(len(indices), rows)
                batch = source.collate_fn([source.dataset[int(indices[n])] for n in positions])
                return self._examples(batch, positions, len(indices))
            if _is_stream(source):
                batch, population = self._from_stream(source, rows)
                return self._examples(batch, np.arange(_rows(batch)), population)
            if _is_dataset(source):
                positions = _positions(len(source), rows)
                return self._examples(
                    default_collate([source[int(n)] for n in positions]), positions, len(source)
                )
        inputs = _tensors(source)
        population = _rows(inputs)
        positions = _positions(population, rows)
        batch = take_rows(inputs, torch.from_numpy(positions))
        return self._examples(batch if isinstance(batch, Mapping) else (batch, None), positions, population)

    def _examples(self, batch: Any, positions: Array, population: int | None) -> Examples:
        inputs, targets = _split(batch)
        _rows((inputs, targets))
        if self._with_labels and isinstance(batch, Mapping) and "labels" in batch:
            inputs["labels"] = targets
        if self._probe.targets is not None:
            targets = _tensors(self._probe.targets)
            if population is not None and _rows(targets) != population:
                raise NetvizError(f"The probe has {population:,} inputs but {_rows(targets):,} targets.")
            targets = take_rows(targets, torch.from_numpy(positions))
        return Examples(inputs, targets, positions, population)

    def _from_stream(self, source: Any, rows: int) -> tuple[Any, int | None]:
        if self._batches is None:
            self._batches = iter(_quiet_copy(source))
        while sum(map(_rows, self._stream)) < rows and (batch := next(self._batches, None)) is not None:
            self._stream.append(batch)
        found = sum(map(_rows, self._stream))
        if not found:
            raise NetvizError("The probe has no examples.")
        # Batches of sequences may be padded to different lengths, and only those of one length can be joined.
        alike = [batch for batch in self._stream if _layout(batch) == _layout(self._stream[0])]
        return take_rows(join_rows(alike), slice(rows)), found if found < rows else None


def _quiet_copy(source: Any) -> Iterable[Any]:
    """Batches of a stream, read in this process and without drawing from the loader's generator."""
    if isinstance(source, DataLoader):
        return DataLoader(source.dataset, source.batch_size, collate_fn=source.collate_fn)
    return DataLoader(source, 32) if isinstance(source, IterableDataset) else source


def _is_stream(source: Any) -> bool:
    if isinstance(source, DataLoader):
        return isinstance(source.dataset, IterableDataset) or source.batch_sampler is None
    return isinstance(source, IterableDataset) or hasattr(source, "__next__")


def _is_dataset(source: Any) -> bool:
    if isinstance(source, list):
        return bool(source) and (
            isinstance(source[0], Mapping) or next(tensors_in(source[0]), None) is not None
        )
    plain = isinstance(source, tuple | str | Mapping) or hasattr(source, "__array__")
    return isinstance(source, Dataset) or (not plain and hasattr(source, "__getitem__"))


def _indices(loader: DataLoader[Any]) -> Any:
    """The examples that a loader yields, which are fewer than its data set's if its sampler says so."""
    batches: Any = getattr(loader.batch_sampler, "batch_sampler", loader.batch_sampler)  # Accelerate's shard
    sampler: Any = getattr(batches, "sampler", None)
    if isinstance(sampler, SequentialSampler | RandomSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, DistributedSampler):
        return range(len(sampler.dataset))  # type: ignore[arg-type]
    if isinstance(sampler, WeightedRandomSampler):
        return np.flatnonzero(sampler.weights.cpu().numpy())
    return sorted(
        {int(n) for batch in copy.deepcopy(batches, {id(loader.dataset): loader.dataset}) for n in batch}
    )


def _positions(population: int, rows: int) -> Array:
    if not population:
        raise NetvizError("The probe has no examples.")
    return np.sort(np.random.default_rng(0).choice(population, min(rows, population), replace=False))


def _split(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        key = next((key for key in TARGET_KEYS if key in batch), None)
        inputs = {name: value for name, value in batch.items() if name != key and torch.is_tensor(value)}
        return inputs, batch.get(key)
    if not isinstance(batch, list | tuple):
        return batch, None
    if len(batch) > 2:
        return tuple(batch[:-1]), batch[-1]
    if len(batch) == 1:
        return batch[0], None
    return tuple(batch[0]) if isinstance(batch[0], list) else batch[0], batch[1]


def _tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _tensors(item) for key, item in value.items()}
    if isinstance(value, tuple) and all(hasattr(item, "shape") for item in value):
        return tuple(map(_tensors, value))
    try:
        return value.detach() if torch.is_tensor(value) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError):
        raise NetvizError(
            f"The probe needs arrays of numbers, a Dataset or a DataLoader, not {reprlib.repr(value)}."
        ) from None


def _rows(batch: Any) -> int:
    counts = {len(tensor) if tensor.ndim else 0 for tensor in tensors_in(batch)}
    if len(counts) != 1:
        found = f"tensors of {sorted(counts)} rows" if counts else "no tensors"
        raise NetvizError(f"The probe needs tensors with one example in each row, but has {found}.")
    return counts.pop()


def _layout(batch: Any) -> list[torch.Size]:
    return [tensor.shape[1:] for tensor in tensors_in(batch)]
