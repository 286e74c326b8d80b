"""Overseeing the torch operations of a side pass: its writes are undone, and its draws kept private."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from netviz.recording.model.randomness import Randomness
from netviz.recording.tensors import tensors_in
from netviz.recording.torch_private import DispatchMode, schema


class OperationGuard(DispatchMode):
    """A watch over a pass's operations, which saves the parts of large tensors that they write to."""

    def __init__(self, randomness: Randomness) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._randomness = randomness
        self._protected: set[int] = set()
        self._saved: dict[object, tuple[Tensor, Tensor]] = {}
        self._on = False
        self.writes = 0
        """How many operations have changed a tensor in place."""
        if randomness.is_private:
            self.turn_on()

    def turn_on(self) -> None:
        """Begin to watch. That slows every operation a little, so it waits until it is needed."""
        if not self._on:
            self._on = True
            self.__enter__()  # type: ignore[no-untyped-call]

    def protect(self, tensor: Tensor) -> None:
        self.turn_on()
        self._protected.add(tensor.untyped_storage().data_ptr())

    def close(self) -> None:
        if self._on:
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        while self._saved:  # the latest first, as two parts may overlap
            part, before = self._saved.popitem()[1]
            part.copy_(before)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        written, draws = _effects(operation)
        for position, name in written:
            self.writes += 1
            for tensor in tensors_in(args[position] if position < len(args) else kwargs.get(name)):
                self._save(tensor)
        return self._randomness.draw(operation, args, kwargs) if draws else operation(*args, **kwargs)

    def _save(self, tensor: Tensor) -> None:
        dense = tensor.layout == torch.strided and not tensor.is_nested
        if dense and tensor.untyped_storage().data_ptr() in self._protected:
            key = (tensor.data_ptr(), tensor.shape, tensor.stride())
            if key not in self._saved:
                self._saved[key] = tensor.data, tensor.data.clone()


@cache
def _effects(operation: Any) -> tuple[list[tuple[int, str]], bool]:
    """The position and name of each argument that an operation writes to, and whether it draws."""
    tags = getattr(operation, "tags", None)
    if tags is None or torch.Tag.inplace_view in tags:
        return [], False
    written = [
        (position, argument.name)
        for position, argument in enumerate(schema(operation).arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]
    return written, torch.Tag.nondeterministic_seeded in tags
