"""A model's weights under their true names, whatever wraps the model or computes the weights."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils.parametrize import ParametrizationList, is_parametrized
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from netviz.errors import NetvizError
from netviz.recording.isolation import undisturbed

Model = nn.Module | Mapping[str, Tensor]

# The hooks that compute a weight before each forward pass, with the endings of what they compute it from.
COMPUTING_HOOKS = {BasePruningMethod: ("_orig",), SpectralNorm: ("_orig",), WeightNorm: ("_g", "_v")}


def is_compiled(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules


def unwrap(module: nn.Module) -> nn.Module:
    """The user's own module inside torch.compile, DataParallel and DistributedDataParallel."""
    if is_compiled(module):
        return unwrap(module.get_submodule("_orig_mod"))
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    return module


def named_modules(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """As torch names them, less the wrappers and the machinery of parametrizations."""
    module = unwrap(module)
    yield name, module
    for key, child in module._modules.items():
        if child is not None and not (key == "parametrizations" and is_parametrized(module)):
            yield from named_modules(child, join(name, key))


def join(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


@dataclass(eq=False)
class Weight:
    """A tensor that a layer computes with. It is looked up afresh each time: it may be pruned or replaced."""

    name: str
    attribute: str
    tensors: Mapping[str, Any]
    """Where it is found by its attribute, unless it is computed."""
    module: nn.Module | None = None
    aliases: dict[str, nn.Module | None] = field(default_factory=dict)
    """All its names and their modules: more than one if it is tied."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value().shape)

    def value(self) -> Tensor:
        tensor = self.tensors.get(self.attribute)
        return as_real(self._computed() if tensor is None else tensor)

    def is_plain(self) -> bool:
        tensor = self.tensors.get(self.attribute)
        return tensor is not None and not tensor.is_complex() and not tensor.is_sparse

    def source(self) -> Tensor | None:
        """The tensor that holds its gradient. Of computed weights, only a pruned one has such a thing."""
        tensor: Tensor | None = self.tensors.get(self.attribute)
        if tensor is None and hasattr(self.module, f"{self.attribute}_mask"):
            return self.tensors.get(f"{self.attribute}_orig")
        return tensor

    def _computed(self) -> Tensor:
        assert self.module is not None, f"{self.name} is no longer among the tensors"
        hook = _computing_hooks(self.module).get(self.attribute)
        tensor: Tensor
        with torch.no_grad():
            if isinstance(hook, BasePruningMethod):
                tensor = hook.apply_mask(self.module)  # type: ignore[no-untyped-call]
            elif isinstance(hook, SpectralNorm):
                tensor = hook.compute_weight(self.module, do_power_iteration=False)
            elif isinstance(hook, WeightNorm):
                tensor = hook.compute_weight(self.module)
            else:
                with undisturbed(self.module):
                    tensor = getattr(self.module, self.attribute)
        return tensor


def as_real(tensor: Tensor) -> Tensor:
    """Complex numbers get a last axis for their two parts."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def find_weights(model: Model) -> list[Weight]:
    """Each weight once, in the order it was declared. Lazy ones that have no shape yet are left out."""
    found: dict[object, Weight] = {}
    for weight in _weights(model):
        tensor = weight.tensors.get(weight.attribute)
        if (tensor is None or not is_lazy(tensor)) and all(weight.shape):
            identity = (id(weight.module), weight.attribute) if tensor is None else id(tensor)
            found.setdefault(identity, weight).aliases[weight.name] = weight.module
    return list(found.values())


def _weights(model: Model) -> Iterator[Weight]:
    if not isinstance(model, nn.Module):
        yield from (Weight(name, name, model) for name in model)
        return
    for name, module in named_modules(model):
        hooks = _computing_hooks(module)
        sources = {key + ending for key, hook in hooks.items() for ending in _endings(hook)}
        computed = [key for key, _ in _parametrizations(module)] + list(hooks)
        plain = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        # TorchScript keeps its parameters in something that is not quite a dict.
        tensors = module._parameters if isinstance(module._parameters, dict) else plain
        for key in (*computed, *plain):
            if key not in sources:
                yield Weight(join(name, key), key, tensors, module)


def _parametrizations(module: nn.Module) -> list[tuple[str, nn.Module]]:
    children = module.get_submodule("parametrizations").named_children() if is_parametrized(module) else ()
    return [(key, child) for key, child in children if isinstance(child, ParametrizationList)]


def _computing_hooks(module: nn.Module) -> dict[str, Any]:
    hooks: list[Any] = [hook for hook in module._forward_pre_hooks.values() if _endings(hook)]
    return {getattr(hook, "_tensor_name", None) or hook.name: hook for hook in hooks}


def _endings(hook: object) -> tuple[str, ...]:
    return next((endings for kind, endings in COMPUTING_HOOKS.items() if isinstance(hook, kind)), ())


def parameters(model: Model) -> list[Tensor]:
    tensors = model.parameters() if isinstance(model, nn.Module) else model.values()
    return list({id(tensor): tensor for tensor in tensors}.values())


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
            f"The model must be a torch.nn.Module or a dict of tensors by name, not {type(model).__name__}."
        )
    tensors = parameters(found)
    if _is_sharded(found, tensors):
        raise NetvizError(
            "This model is sharded (FSDP or DTensor), and reading a weight would need every rank. "
            "Record it under DistributedDataParallel or in one process."
        )
    if not tensors:
        raise NetvizError("The model has no parameters, so there is nothing to record.")
    if any(tensor.is_meta for tensor in tensors):
        raise NetvizError("The model is on the meta device. Give it real weights before recording it.")
    return found


def _is_sharded(model: Model, tensors: list[Tensor]) -> bool:
    # Nothing can be an instance of a class that was never imported, and importing these is slow.
    fsdp = getattr(sys.modules.get("torch.distributed.fsdp"), "FullyShardedDataParallel", ())
    dtensor = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
    modules = model.modules() if isinstance(model, nn.Module) else ()
    return any(isinstance(module, fsdp) for module in modules) or any(
        isinstance(tensor, dtensor) or hasattr(tensor, "_fsdp_flattened") or hasattr(tensor, "ds_id")
        for tensor in tensors
    )
