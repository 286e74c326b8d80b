"""A probe's examples in whatever form they were given, read from copies of the data set and the collator."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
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

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.recording.model.copying import Copier
from netviz.recording.model.doubles import Withheld
from netviz.recording.model.isolation import Isolation
from netviz.recording.probe.probe import HOW_TO_CALL, Probe
from netviz.recording.tensors import map_tensors, tensors_in

STREAM_ROWS, STREAM_BYTES = 20_000, 128_000_000
"""A stream may never end, so it is read up to the first of these."""
BATCH = 32


class WithTargets(NamedTuple):
    """A batch, and the targets that the probe was given beside it."""

    batch: Any
    targets: Any


@dataclass(frozen=True)
class TensorRows:
    """Tensors that may hold an example at each index along `axis`."""

    batch: Any
    axis: int
    population: int
    endless: bool = False

    def batches(self, groups: Sequence[Array]) -> list[Any]:
        return [map_tensors(lambda t, rows=rows: self._take(t, rows), self.batch) for rows in groups]

    def _take(self, tensor: Tensor, rows: Array) -> Tensor:
        axis = self.axis_of(tensor)
        if axis is None:
            return tensor
        return tensor.index_select(axis, torch.as_tensor(rows, device=tensor.device))

    def axis_of(self, tensor: Tensor) -> int | None:
        """The axis of a tensor's examples.

        Time-first sequences have labels with one axis; a mask has none.
        """
        fitting = (axis for axis in (self.axis, 0) if tensor.shape[axis : axis + 1] == (self.population,))
        return next(fitting, None)


class DatasetItems:
    """A data set's examples, which its collator makes batches of."""

    def __init__(
        self, probe: Probe, isolation: Isolation, data: Any, indices: Any, loader: Any, endless: bool = False
    ) -> None:
        self._isolation, self._data, self.indices, self.endless = isolation, data, indices, endless
        self._collate = default_collate if loader is None else loader.collate_fn
        self.batch_size: int = getattr(getattr(loader, "batch_sampler", None), "batch_size", BATCH)
        self.population = len(indices)
        self._targets = None if probe.targets is None else _tensors(probe.targets)
        self._items: dict[int, Any] = {}
        if not self.population:
            raise NetvizError("The probe has no examples.")
        for tensor in tensors_in(self._targets):
            if len(tensor) < self.population or (len(tensor) > self.population and not endless):
                raise NetvizError(f"The probe has {self.population:,} inputs but {len(tensor):,} targets.")

    def batches(self, groups: Sequence[Array]) -> list[Any]:
        def read(copier: Copier) -> None:
            data = copier(self._data)
            for position in np.concatenate(groups).tolist():
                if position not in self._items:
                    self._items[position] = _own(data[int(self.indices[position])])

        def collate(copier: Copier) -> list[Any]:
            # A collator may take its items apart, and one item may come twice.
            own = ([Copier()(self._items[n]) for n in rows.tolist()] for rows in groups)
            return [_own(copier.callable(self._collate)(items)) for items in own]

        self._isolation.run(read)
        batches = self._isolation.run(collate)
        if self._targets is None:
            return batches
        targets = TensorRows(self._targets, 0, len(next(tensors_in(self._targets)))).batches(groups)
        return list(map(WithTargets, batches, targets, strict=True))


@dataclass(frozen=True)
class Batches:
    """Batches that are used as they came, as nothing shows that they may be cut."""

    whole: list[Any]
    endless: bool = False


type Source = TensorRows | DatasetItems | Batches


def sources(probe: Probe, isolation: Isolation) -> list[Source]:
    """The ways to read the probe's examples. The last is right whatever the model does with a batch."""
    given = probe.inputs
    loader = given if isinstance(given, DataLoader) else None
    data: Any = given if loader is None else loader.dataset
    batched = hasattr(data, "__next__") and not isinstance(data, IterableDataset)
    if batched or (loader is not None and loader.batch_sampler is None):
        return _of_stream(probe, isolation, loader)
    if isinstance(data, IterableDataset):
        items, endless = isolation.run(lambda copier: _read_stream(copier(data), batched=False))
        return [DatasetItems(probe, isolation, items, range(len(items)), loader, endless)]
    if loader is not None:
        indices = isolation.run(lambda copier: _indices(loader, copier))
        return [DatasetItems(probe, isolation, data, indices, loader)]
    if _is_dataset(data, probe):
        return [DatasetItems(probe, isolation, data, range(len(data)), None)]

    batch = _tensors(data, strict=probe.call is None)
    if probe.call is None and not isinstance(batch, Mapping):
        batch = (batch,)
    if probe.targets is not None:
        batch = WithTargets(batch, _tensors(probe.targets))
    first = next(tensors_in(batch), None)
    if first is not None and first.shape[:1] == (0,):
        raise NetvizError("The probe has no examples.")
    sizes = () if first is None else first.shape[:2]
    cuts = [TensorRows(batch, axis, size) for axis, size in enumerate(sizes)]
    return [*filter(_may_be_cut, cuts), Batches([batch])]


def _of_stream(probe: Probe, isolation: Isolation, loader: Any) -> list[Source]:
    def read(copier: Copier) -> tuple[list[Any], bool]:
        data = copier(probe.inputs if loader is None else loader.dataset)
        if loader is None:  # a generator that was given as the probe is there to be used up
            return _read_stream(probe.inputs if isinstance(data, Withheld) else data, batched=True)
        items = data if isinstance(data, IterableDataset) else (data[n] for n in copier(loader.sampler))
        return _read_stream(map(copier.callable(loader.collate_fn), items), batched=True)

    batches, endless = isolation.run(read)
    if not batches:
        raise NetvizError("The probe has no examples.")
    if probe.targets is not None:
        sizes, targets = list(map(length, batches)), _tensors(probe.targets)
        if length(targets) < sum(sizes) or (length(targets) > sum(sizes) and not endless):
            raise NetvizError(f"The probe has {sum(sizes):,} inputs but {length(targets):,} targets.")
        groups = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        own_targets = TensorRows(targets, 0, length(targets)).batches(groups)
        batches = list(map(WithTargets, batches, own_targets, strict=True))
    layouts = {tuple(tensor.shape[1:] for tensor in tensors_in(batch)) for batch in batches}
    rows = [{tensor.shape[:1] for tensor in tensors_in(batch)} for batch in batches]
    if len(layouts) > 1 or any(len(found) != 1 or () in found for found in rows):
        return [Batches(batches, endless)]
    joined = map_tensors(lambda *parts: torch.cat(parts), *batches)
    return [*filter(_may_be_cut, [TensorRows(joined, 0, length(joined), endless)]), Batches(batches, endless)]


def _read_stream(stream: Iterable[Any], *, batched: bool) -> tuple[list[Any], bool]:
    """The start of a stream, and whether there is more of it."""
    found: list[Any] = []
    rows = size = 0
    for item in stream:
        if rows >= STREAM_ROWS or size >= STREAM_BYTES:
            return found, True
        found.append(_own(item))
        rows += length(item) if batched else 1
        arrays = [part for part in parts_of(item) if isinstance(part, np.ndarray)]
        size += size_of(item) + sum(array.nbytes for array in arrays)
    return found, False


def parts_of(item: Any) -> list[Any]:
    """The fields of a data set's item, be it a dict, a tuple or a single thing."""
    if isinstance(item, Mapping):
        return list(item.values())
    return list(item) if isinstance(item, list | tuple) else [item]


def length(batch: Any) -> int:
    """The rows of a batch's first tensor."""
    return next((len(tensor) for tensor in tensors_in(batch) if tensor.ndim), 1)


def size_of(batch: Any) -> int:
    return sum(tensor.nbytes for tensor in tensors_in(batch) if tensor.layout == torch.strided)


def _own(item: Any) -> Any:
    """A copy of an item, as what a pass has written to the data set's memory is undone when it ends."""
    return map_tensors(Tensor.clone, item)


def _may_be_cut(rows: TensorRows) -> bool:
    """Whether cutting is safe to try. An index into rows that were cut away would be fatal on a GPU."""
    tensors = list(tensors_in(rows.batch))
    uncut = [tensor for tensor in tensors if rows.axis_of(tensor) is None]
    targets = list(tensors_in(rows.batch.targets)) if isinstance(rows.batch, WithTargets) else []
    return (
        all(tensor.layout == torch.strided for tensor in tensors)
        and all(t.is_floating_point() or t.dtype == torch.bool or not t.ndim for t in uncut)
        and all(rows.axis_of(tensor) is not None for tensor in targets)
    )


def _is_dataset(data: Any, probe: Probe) -> bool:
    if isinstance(data, list):
        structured = data and (isinstance(data[0], Mapping) or next(tensors_in(data[0]), None) is not None)
        return bool(structured) or probe.call is not None
    plain = isinstance(data, tuple | str | Mapping) or hasattr(data, "__array__")
    # A graph is indexed by the names of its fields.
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__") and not hasattr(data, "keys")
    return isinstance(data, Dataset) or (indexed and not plain)


def _indices(loader: DataLoader[Any], copier: Copier) -> Any:
    """The examples that a loader yields, which are fewer than its data set's if its sampler says so."""
    batches: Any = getattr(loader.batch_sampler, "batch_sampler", loader.batch_sampler)  # Accelerate's shard
    sampler: Any = getattr(batches, "sampler", None)
    if isinstance(sampler, SequentialSampler | RandomSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, DistributedSampler):
        return range(len(sampler.dataset))  # type: ignore[arg-type]
    if isinstance(sampler, WeightedRandomSampler):
        return np.flatnonzero(sampler.weights.cpu().numpy())
    return sorted({int(n) for batch in copier(batches) for n in batch})


def _tensors(value: Any, *, strict: bool = True) -> Any:
    """The value with its arrays as tensors. Unless `strict`, all else is left for the probe's `call`."""
    if isinstance(value, Mapping):
        return {key: _tensors(item, strict=strict) for key, item in value.items()}
    if isinstance(value, tuple) and (not strict or all(hasattr(item, "shape") for item in value)):
        return getattr(value, "_make", tuple)(_tensors(item, strict=strict) for item in value)
    if isinstance(value, Tensor):
        return value.detach().requires_grad_(value.requires_grad and value.is_leaf)
    try:
        return torch.from_numpy(np.array(value)) if strict or isinstance(value, np.ndarray) else value
    except TypeError, ValueError:
        if not strict:
            return value
        raise NetvizError(
            f"The probe needs arrays of numbers, a Dataset or a DataLoader, not {reprlib.repr(value)}. "
            + HOW_TO_CALL
        ) from None
