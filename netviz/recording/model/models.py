"""The user's own model inside whatever wraps it, and whether it can be recorded."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from netviz.errors import NetvizError
from netviz.recording.torch_private import COMPILED_CHILD, child_table

type Model = nn.Module | Mapping[str, Tensor]


def is_compiled(module: nn.Module) -> bool:
    return COMPILED_CHILD in child_table(module)


def unwrap(module: nn.Module) -> nn.Module:
    """The user's own module inside torch.compile, DataParallel and DistributedDataParallel."""
    if is_compiled(module):
        return unwrap(module.get_submodule(COMPILED_CHILD))
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    return module


def named_modules(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The modules as torch names them, less the wrappers and the machinery of parametrizations."""
    module = unwrap(module)
    yield name, module
    for key, child in child_table(module).items():
        if child is not None and not (key == "parametrizations" and is_parametrized(module)):
            yield from named_modules(child, join(name, key))


def join(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def parameters(model: Model) -> list[Tensor]:
    """The model's tensors, each once. It may have been sharded at any time, which is an error."""
    found = model.parameters() if isinstance(model, nn.Module) else model.values()
    tensors = list({id(tensor): tensor for tensor in found}.values())
    if _is_sharded(model, tensors):
        raise NetvizError(
            "The model is sharded (FSDP or DTensor), and reading a weight would need every rank. "
            "Record it under DistributedDataParallel, or give its checkpoints to `netviz import`."
        )
    return tensors


def checked(model: object) -> Model:
    """The unwrapped model, if it can be recorded."""
    if isinstance(model, Mapping) and all(
        isinstance(k, str) and torch.is_tensor(v) for k, v in model.items()
    ):
        found: Model = model
    elif isinstance(model, nn.Module):
        found = unwrap(model)
    else:
        raise NetvizError(
            f"The model must be a torch.nn.Module or a dict of tensors by name, not {type(model).__name__}. "
            "For NumPy arrays, give a function that returns them: lambda: [W1, b1, W2, b2]."
        )
    tensors = parameters(found)
    if not tensors:
        raise NetvizError("The model has no parameters, so there is nothing to record.")
    if any(tensor.is_meta for tensor in tensors):
        raise NetvizError("The model is on the meta device. Give it real weights before recording it.")
    return found


def _is_sharded(model: Model, tensors: list[Tensor]) -> bool:
    # Nothing can be an instance of a class that was never imported, and importing these is slow.
    fsdp = sys.modules.get("torch.distributed.fsdp")
    # After an evaluation, only the module's class shows FSDP2: the root's parameters look plain.
    wrappers = getattr(fsdp, "FullyShardedDataParallel", ()), getattr(fsdp, "FSDPModule", ())
    dtensor = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
    modules = model.modules() if fsdp and isinstance(model, nn.Module) else ()
    if any(isinstance(module, wrappers) for module in modules):
        return True
    return any(
        isinstance(tensor, dtensor) or hasattr(tensor, "_fsdp_flattened") or hasattr(tensor, "ds_id")
        for tensor in tensors
    )


class RunningModule:
    """Tells which of a model's modules a torch function was called from."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._names = {id(module): name for name, module in reversed(list(named_modules(model)))}

    def innermost(self, beside: type | tuple[type, ...] = ()) -> tuple[str, nn.Module]:
        """The innermost running module and its name. Modules of the kinds `beside` are passed over."""
        # Not from this frame, which would then hold itself, and with it the locals of the training loop.
        frame: Any = sys._getframe(1)
        while frame:
            module = frame.f_locals.get("self")
            if id(module) in self._names and not isinstance(module, beside):
                return self._names[id(module)], module
            frame = frame.f_back
        return self._names[id(self._model)], self._model
