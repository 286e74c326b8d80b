"""A model's weights under their true names, whether they are stored, tied, pruned or computed."""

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

from netviz.recording.model.isolation import undisturbed
from netviz.recording.model.models import Model, join, named_modules

# The hooks that compute a weight before each forward pass, with the endings of what they compute it from.
COMPUTING_HOOKS = {BasePruningMethod: ("_orig",), SpectralNorm: ("_orig",), WeightNorm: ("_g", "_v")}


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
