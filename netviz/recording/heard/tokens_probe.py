"""A probe for a model of tokens whose answers cannot be scored, so that one can still look inside it."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from netviz.recording.listening.events import Pass
from netviz.recording.probe.probe import Probe
from netviz.recording.tensors import tensors_in

KEPT_OUTPUTS = 200


def tokens_probe(heard: Pass) -> Probe | None:
    """A probe that repeats the first call whole, as its loss may slice the outputs or hold the last layer."""
    shapes = [
        tensor.shape
        for tensor in tensors_in(heard.arguments)
        if tensor.ndim == 2 and not tensor.is_floating_point()
    ]
    if not shapes or heard.module is None or heard.output is None:
        return None
    # The examples lie along the axis on which all sequences agree, and which is as long as the batch.
    batch = len(heard.batch.indices) if heard.batch and heard.batch.indices else None
    lengths = [
        {shape[axis] for shape in (*shapes, heard.output.shape[:2]) if len(shape) > axis} for axis in (0, 1)
    ]
    axes = [axis for axis, found in enumerate(lengths) if len(found) == 1 and batch in (None, *found)]
    if not axes:
        return None
    call = partial(_first_outputs, heard.module, axes[0])
    return Probe(iter([heard.arguments]), call=call, kind="values", held_out=False)


def _first_outputs(module: nn.Module, axis: int, _: nn.Module, batch: Any) -> tuple[Tensor, None]:
    args, keywords = batch
    output = next(tensor for tensor in tensors_in(module(*args, **keywords)) if tensor.ndim)
    return output.movedim(axis, 0).reshape(output.shape[axis], -1)[:, :KEPT_OUTPUTS], None
