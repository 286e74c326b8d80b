"""Asking a loss what it makes of the outputs, through its gradient at random ones.

An output that it does not read gets no gradient, and a position that it ignores gets exact zeros. Along
the axis of the classes, the gradient is lowest at the class that it wants.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.errors import NetvizError
from netviz.recording.model.copying import Copier
from netviz.recording.probe.calling import Answer
from netviz.recording.probe.losses import ProbeLoss
from netviz.recording.tensors import fetch, replace_tensors, tensors_in

DRAWS = 4
MANY_VALUES = 1 << 20
"""Larger outputs are drawn once. Among so many classes, a random draw is hardly ever the right answer."""


@dataclass(frozen=True)
class OutputLayout:
    """One way in which an output may answer a target. Both are positions among the tensors of their kind."""

    output: int
    row_axis: int
    class_axis: int | None = None
    """None if the output has a value for each of the target's."""
    target: int = 0

    @property
    def row_axis_without_classes(self) -> int:
        are_classes_first = self.class_axis is not None and self.class_axis < self.row_axis
        return self.row_axis - 1 if are_classes_first else self.row_axis

    def by_row(self, tensor: Tensor, rows: int) -> Tensor:
        """(rows, values), of a tensor that is shaped like the output less its classes."""
        axis = self.row_axis_without_classes
        return (tensor.movedim(axis, 0) if axis else tensor).reshape(rows, tensor.numel() // rows)


@dataclass(frozen=True)
class LossResponse:
    """What one batch shows of a layout. All arrays are (rows, values)."""

    targets: Array
    classes: int | None
    exact: bool
    """The shapes agree, and not only the sizes."""
    wanted: Array | None = None
    """The class that the loss pulls toward, or without classes its mean gradient. None if it is silent."""
    sometimes: Array | None = None
    always: Array | None = None
    """Where some draws had a gradient, and where all had."""
    favoured: Array | None = None
    """The class that it pulls toward more than elsewhere. Class weights can outweigh a smoothed target."""


def evidence(
    answer: Answer, rows: int, axes: list[int | None], loss: ProbeLoss, copier: Copier
) -> dict[OutputLayout, LossResponse]:
    outputs, targets = list(tensors_in(answer.outputs)), list(tensors_in(answer.targets))
    layouts = list(_layouts(outputs, targets, rows, axes))
    gradients = _gradients(answer, outputs, loss, copier) if loss.is_given and layouts else {}
    found = {}
    for layout in layouts:
        output, target, axis = outputs[layout.output], targets[layout.target], layout.class_axis
        shape = _without(output.shape, axis)
        arrays = [target.reshape(shape)]
        if draws := gradients.get(layout.output):
            mean = draws[0] if len(draws) == 1 else torch.stack(draws).mean(0)
            moved = torch.stack([draw != 0 if axis is None else draw.any(axis) for draw in draws])
            arrays += [mean if axis is None else mean.argmin(axis), moved.any(0), moved.all(0)]
            if axis is not None:
                usual = mean.mean([n for n in range(mean.ndim) if n != axis], keepdim=True)
                arrays.append((mean - usual).argmin(axis))
        given, *asked = (fetch(layout.by_row(array, rows))() for array in arrays)
        exact = [n for n in shape if n > 1] == [n for n in target.shape if n > 1]
        found[layout] = LossResponse(given, None if axis is None else output.shape[axis], exact, *asked)
    return found


def _layouts(
    outputs: list[Tensor], targets: list[Tensor], rows: int, axes: list[int | None]
) -> Iterator[OutputLayout]:
    for n, (output, row_axis) in enumerate(zip(outputs, axes, strict=True)):
        if row_axis is None or output.is_complex():
            continue
        for m, target in enumerate(targets):
            if target.numel() % rows or target.is_complex():
                continue
            if output.numel() == target.numel():
                yield OutputLayout(n, row_axis, None, m)
            for axis in reversed(range(output.ndim)):
                fits = output.shape[axis] > 1 and prod(_without(output.shape, axis)) == target.numel()
                if fits and axis != row_axis:
                    yield OutputLayout(n, row_axis, axis, m)


def _without(shape: torch.Size, axis: int | None) -> list[int]:
    return [size for n, size in enumerate(shape) if n != axis]


def _gradients(
    answer: Answer, outputs: list[Tensor], loss: ProbeLoss, copier: Copier
) -> dict[int, list[Tensor]]:
    """For each output that the loss reads, its gradient at each draw.

    The draws lie between 0 and 1, where every loss is defined. Each has its mirror image, so that an
    answer that one draw gets right by a wide margin, the next gets wrong.
    """
    real = [
        n for n, output in enumerate(outputs) if output.is_floating_point() and not (n and _is_mask(output))
    ]
    generator, found = torch.Generator().manual_seed(0), {n: list[Tensor]() for n in real}
    values: dict[int, Tensor] = {}
    for draw in range(DRAWS if sum(outputs[n].numel() for n in real) <= MANY_VALUES else 1):
        for n in real:
            if draw % 2:
                value = 1 - values[n]
            else:
                value = torch.empty(outputs[n].shape, device="cpu").uniform_(0.05, 0.95, generator=generator)
            values[n] = value.to(outputs[n]).detach().requires_grad_()
        try:
            with torch.enable_grad():
                drawn = replace_tensors(answer.outputs, (values.get(n, t) for n, t in enumerate(outputs)))
                total = loss(Answer(drawn, answer.targets), copier)
                assert total is not None
                gradients = torch.autograd.grad(total, list(values.values()), allow_unused=True)
        except NetvizError, RuntimeError:  # it takes no such outputs, or has no gradient
            return {}
        for n, gradient in zip(real, gradients, strict=True):
            if gradient is not None:
                found[n].append(gradient.nan_to_num())
    return found


def _is_mask(output: Tensor) -> bool:
    """Whether an output marks the positions that the loss is to count. Those must stay as they are."""
    return bool(((output == 0) | (output == 1)).all() and output.any())


def stacked(parts: list[Array], fill: float) -> Array:
    """The rows of several batches, which may have been padded to different lengths."""
    width = max(part.shape[1] for part in parts)
    if any(part.shape[1] < width for part in parts):
        parts = [part.astype(np.result_type(part, np.min_scalar_type(fill))) for part in parts]
        parts = [np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=fill) for part in parts]
    return np.concatenate(parts)
