"""Finding out whether a probe may be sampled and cut into parts without changing the model's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netviz.errors import NetvizError
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation
from netviz.recording.probe.calling import Answer, Caller, find_caller
from netviz.recording.probe.examples import Batches, DatasetItems, Source, TensorRows, sources
from netviz.recording.probe.probe import Probe, random_positions
from netviz.recording.tensors import tensors_in

FEW = 4
ROUNDING = 0.02
"""How far, as a share of their size, outputs may differ between batches of two sizes."""


class Trials:
    """Side passes in which no weight is all zeros, as a branch that starts so would hide what it mixes."""

    def __init__(self, model: nn.Module, isolation: Isolation) -> None:
        self._model, self._isolation = model, isolation
        self._zeros = [_is_zeros(tensor) for tensor in model.parameters()]

    def run[T](self, work: Callable[[Copier], T]) -> T:
        def woken(copier: Copier) -> T:
            for tensor, zeros in zip(self._model.parameters(), self._zeros, strict=True):
                if zeros:
                    ripple = torch.arange(tensor.numel(), device=tensor.device).sin().view(tensor.shape)
                    tensor.data.copy_(0.1 + 0.1 * ripple)
            return work(copier)

        return self._isolation.run(woken)


def _is_zeros(tensor: Tensor) -> bool:
    plain = not nn.parameter.is_lazy(tensor) and tensor.is_floating_point() and tensor.layout == torch.strided
    return plain and tensor.ndim > 0 and not tensor.data[:1].any() and not tensor.data.any()


@dataclass(frozen=True)
class Split:
    """How the probe's examples go through the model."""

    source: Source
    caller: Caller
    few: Any
    """A prepared batch to try things on."""
    axes: list[int | None]
    """For each tensor of the outputs, the axis along which its examples lie."""
    independent: bool
    """An example's outputs are the same in any company."""
    halves: list[Any]
    """`few` as two batches, if it can be cut."""


def find_split(probe: Probe, model: nn.Module, trials: Trials, isolation: Isolation, own_loss: bool) -> Split:
    found = sources(probe, isolation)
    for source in found:
        if isinstance(source, Batches):
            break
        try:
            split = _tried(source, model, probe, trials, isolation, own_loss)
        except Exception:  # a graph cut in two raises whatever its model likes
            if source is found[-1]:
                raise
        else:
            if split.independent or source is found[-1]:
                return split
    assert isinstance(source, Batches)
    caller = find_caller(model, probe, source.whole[0], isolation, own_loss)
    few = caller.prepare(source.whole[0])
    outputs = tensors_in(isolation.run(lambda copier: caller(few, copier)).outputs)
    return Split(source, caller, few, [0 if tensor.ndim else None for tensor in outputs], False, [])


def _tried(
    source: TensorRows | DatasetItems,
    model: nn.Module,
    probe: Probe,
    trials: Trials,
    isolation: Isolation,
    own_loss: bool,
) -> Split:
    rows = np.resize(random_positions(source.population, FEW), FEW)
    batches = source.batches([rows, rows[:2], rows[2:], rows[[0, 0, 2, 2]]])
    caller = find_caller(model, probe, batches[1], isolation, own_loss)
    few, first, second, doubled = map(caller.prepare, batches)

    def outputs(batch: Any, times: int = 1) -> list[Tensor]:
        answers: list[Answer] = trials.run(lambda copier: [caller(batch, copier) for _ in range(times)])
        return [tensor.detach() for tensor in tensors_in(answers[-1].outputs)]

    whole, half = outputs(few), outputs(second)
    if len(whole) != len(half):
        raise NetvizError("The model returns more tensors for some batches than for others.")
    axes = [_axis(four, two) for four, two in zip(whole, half, strict=True)]
    main = next((n for n, tensor in enumerate(whole) if tensor.ndim), 0)

    def agree(others: list[Tensor], own: list[int], theirs: list[int], count: int, share: float) -> bool:
        pairs = ((a, b, axis) for a, b, axis in zip(whole, others, axes, strict=True) if axis is not None)
        return all(
            _close(_rows(a, axis, FEW)[own], _rows(b, axis, count)[theirs], share) for a, b, axis in pairs
        )

    def is_independent() -> bool:
        if axes[main] is None or not agree(outputs(doubled), [0, 2], [0, 2], FEW, 1e-5):
            return False
        if agree(half, [2, 3], [0, 1], 2, ROUNDING):
            return True
        # A model that draws noise draws the same in each pass, but other noise for a batch of another size.
        everyone = list(range(FEW))
        return not agree(outputs(few, times=2), everyone, everyone, FEW, 0)

    independent = is_independent()
    return Split(source, caller, few, axes, independent, [first, second])


def _axis(four: Tensor, two: Tensor) -> int | None:
    """The axis that halves with the batch. Flattened sequences have several rows for each example."""
    sizes = list(zip(four.shape, two.shape, strict=False))
    if (FEW, 2) in sizes:
        return sizes.index((FEW, 2))
    if not sizes:
        return None
    rows_of_four, rows_of_two = sizes[0]
    return 0 if rows_of_four == 2 * rows_of_two and rows_of_four % FEW == 0 else None


def _rows(tensor: Tensor, axis: int, count: int) -> Tensor:
    whole = tensor.numel() % count == 0
    return tensor.movedim(axis, 0).reshape(count, -1) if whole else tensor.new_zeros(count, 0)


def _close(a: Tensor, b: Tensor, share: float) -> bool:
    if a.shape != b.shape or not a.numel():
        return a.shape == b.shape
    size = float(a.nan_to_num(0, 0, 0).abs().max()) if a.is_floating_point() or a.is_complex() else 0
    return torch.allclose(a, b, rtol=0, atol=share * size, equal_nan=True)
