"""Hearing every torch function of a side pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from torch import Tensor
from torch.overrides import TorchFunctionMode

from netviz.recording.tensors import tensors_in
from netviz.recording.tracing.operations import plain_name

_name_of = lru_cache(maxsize=1024)(plain_name)


@dataclass(frozen=True, slots=True)
class Operation:
    """One call of a torch function."""

    name: str
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]
    """All those among its arguments."""


class Finder(Protocol):
    """Something that follows the operations of a pass, to find layers or attention among them."""

    def before(self, operation: Operation) -> None: ...

    def after(self, operation: Operation, results: list[Tensor]) -> None: ...


class OperationWatch(TorchFunctionMode):
    """Tells its finders of each operation. The pass goes on unchanged, even if one of them fails."""

    def __init__(self, finders: Sequence[Finder]) -> None:
        super().__init__()
        self._finders = finders
        self.error: Exception | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.error:
            return function(*args, **kwargs)
        operation = Operation(_name_of(function), function, args, kwargs, list(tensors_in((args, kwargs))))
        try:
            for finder in self._finders:
                finder.before(operation)
        except Exception as error:
            self.error = error
        result = function(*args, **kwargs)
        try:
            if results := list(tensors_in(result)):
                for finder in self._finders:
                    finder.after(operation, results)
        except Exception as error:
            self.error = error
        return result
