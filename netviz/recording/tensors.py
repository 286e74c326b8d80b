"""Finding tensors in nested inputs and outputs, and bringing them to the host."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.recording.listening.cuda_graphs import between_captures

INTEGER_TYPES = {2: torch.int16, 4: torch.int32, 8: torch.int64}
"""By the bytes of a value, the type as which to read its bits."""


def logits_or_all(outputs: Any) -> Any:
    """A model's outputs, or only their logits where a Hugging Face model returns more."""
    return outputs.get("logits", outputs) if isinstance(outputs, Mapping) else outputs


def tensors_in(value: Any) -> Iterator[Tensor]:
    # The usual loss and the usual batch, for which a step has little time.
    if type(value) is Tensor:
        return iter((value,))
    if type(value) in (list, tuple) and set(map(type, value)) == {Tensor}:
        items: list[Tensor] = value
        return iter(items)
    return (tensor for _, tensor in named_tensors(value))


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """Each tensor with the innermost key that leads to it."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_tensors(item, str(key))
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from named_tensors(item, f"{name}[{position}]")
    elif _is_record(value):
        yield from named_tensors(
            {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        )


def map_tensors(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """A copy of `value` with `function` applied to each tensor and its counterparts in `others`."""
    if isinstance(value, Tensor):
        return function(value, *others)
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_tensors(function, item, *(other[key] for other in others))
        return mapped
    if isinstance(value, list | tuple) and next(tensors_in(value), None) is not None:
        items = [map_tensors(function, *group) for group in zip(value, *others, strict=True)]
        return getattr(value, "_make", type(value))(items)
    if _is_record(value):
        fields = map_tensors(function, vars(value), *map(vars, others))
        mapped = copy.copy(value)
        vars(mapped).update(fields)
        return mapped
    return value


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type) and hasattr(value, "__dict__")


def replace_tensors(value: Any, tensors: Iterable[Tensor]) -> Any:
    """A copy of `value` with these tensors in the places of its own."""
    others = iter(tensors)
    return map_tensors(lambda _: next(others), value)


def shares_memory(first: Tensor, second: Tensor) -> bool:
    """Whether they begin at the same place, as a tensor and its reshaped view do."""
    dense = first.layout == second.layout == torch.strided
    return dense and first.data_ptr() == second.data_ptr() and first.numel() == second.numel()


def widened(tensor: Tensor) -> Tensor:
    """The tensor with floats of at least 32 bits. NumPy has no bfloat16, and float16 overflows in sums."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def fetch(tensor: Tensor) -> Callable[[], Array]:
    """Start copying to the host. The result waits for the copy, so that the training thread need not."""
    tensor = widened(tensor.detach())
    if not tensor.is_cuda:
        array = tensor.numpy().copy() if tensor.is_cpu else tensor.cpu().numpy()
        return lambda: array
    host = tensor.to("cpu", non_blocking=True)
    stream = torch.cuda.current_stream(tensor.device)
    copied = stream.record_event(torch.cuda.Event(blocking=True))  # type: ignore[no-untyped-call]

    def arrived() -> Array:
        with between_captures(stream):
            copied.synchronize()
        return host.numpy()

    return arrived


def is_out_of_memory(error: Exception) -> bool:
    """Whether an array or a tensor did not fit. For the CPU, torch raises a plain RuntimeError."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
