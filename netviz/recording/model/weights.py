"""A model's weights under their true names, whether they are stored, tied, pruned or computed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils.parametrize import ParametrizationList, is_parametrized
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from netviz.recording.model.isolation import Isolation
from netviz.recording.model.models import Model, join, named_modules, parameters
from netviz.recording.torch_private import PRUNED_NAME, child_table, parameter_table, pre_hook_table

# The hooks that compute a weight before each forward pass, with the endings of what they compute it from.
COMPUTING_HOOKS = {BasePruningMethod: ("_orig",), SpectralNorm: ("_orig",), WeightNorm: ("_g", "_v")}


@dataclass(eq=False)
class Weight:
    """A tensor that a layer computes with."""

    name: str
    attribute: str
    tensor: Tensor | None
    """None if it is computed from others."""
    source: Tensor | None
    """The tensor that holds its gradient. Of computed weights, only a pruned one has such a thing."""
    module: nn.Module | None = None
    aliases: dict[str, nn.Module | None] = field(default_factory=dict)
    """All its names and their modules: more than one if it is tied."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value().shape)

    @property
    def device(self) -> torch.device:
        return (self.value() if self.source is None else self.source).device

    def value(self) -> Tensor:
        return as_real(self._computed() if self.tensor is None else self.tensor)

    def is_plain(self) -> bool:
        return self.tensor is not None and not self.tensor.is_complex() and not self.tensor.is_sparse

    def _computed(self) -> Tensor:
        assert self.module is not None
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
                tensor = Isolation(self.module).run(lambda _: getattr(self.module, self.attribute))
        return tensor


def as_real(tensor: Tensor) -> Tensor:
    """The tensor as real numbers. Complex ones get a last axis for their two parts."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def find_weights(model: Model) -> list[Weight]:
    """Each weight once, in the order it was declared. Lazy ones that have no shape yet are left out."""
    found: dict[object, Weight] = {}
    for weight in _weights(model):
        tensor = weight.tensor
        if (tensor is None or not is_lazy(tensor)) and all(weight.shape):
            identity = (id(weight.module), weight.attribute) if tensor is None else id(tensor)
            found.setdefault(identity, weight).aliases[weight.name] = weight.module
    return list(found.values())


def _weights(model: Model) -> Iterator[Weight]:
    if not isinstance(model, nn.Module):
        yield from (Weight(name, name, tensor, tensor) for name, tensor in model.items())
        return
    for name, module in named_modules(model):
        hooks = _computing_hooks(module)
        sources = {key + ending for key, hook in hooks.items() for ending in _endings(hook)}
        computed = [key for key, _ in _parametrizations(module)] + list(hooks)
        plain = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        for key in computed:
            pruned = isinstance(hooks.get(key), BasePruningMethod)
            yield Weight(join(name, key), key, None, plain.get(f"{key}_orig") if pruned else None, module)
        for key, tensor in plain.items():
            if key not in sources:
                yield Weight(join(name, key), key, tensor, tensor, module)


class Structure:
    """Which modules and tensors a model is made of, in a form that is quick enough to check at every step."""

    def __init__(self, model: Model) -> None:
        modules = list(model.modules()) if isinstance(model, nn.Module) else []
        tables = [table for module in modules for table in (child_table(module), parameter_table(module))]
        self._tables: list[Any] = tables if modules else [model]
        self.tensors = [tensor for tensor in parameters(model) if not is_lazy(tensor)]
        self._lazy = [tensor for tensor in parameters(model) if is_lazy(tensor)]
        self._members = [member for table in self._tables for member in table.values()]
        """Held, so that no newcomer gets the id of one."""
        self._views = [table.values() for table in self._tables if table]
        self._empty = [table for table in self._tables if not table]
        self._ids = list(map(id, self._members))
        self._shapes = list(map(_shape, self.tensors))

    def has_changed(self) -> bool:
        return (
            list(map(id, chain.from_iterable(self._views))) != self._ids
            or any(self._empty)
            or list(map(_shape, self.tensors)) != self._shapes
            or (bool(self._lazy) and not all(map(is_lazy, self._lazy)))
        )


_shape = attrgetter("shape")


def _parametrizations(module: nn.Module) -> list[tuple[str, nn.Module]]:
    children = module.get_submodule("parametrizations").named_children() if is_parametrized(module) else ()
    return [(key, child) for key, child in children if isinstance(child, ParametrizationList)]


def _computing_hooks(module: nn.Module) -> dict[str, Any]:
    hooks: list[Any] = [hook for hook in pre_hook_table(module).values() if _endings(hook)]
    return {getattr(hook, PRUNED_NAME, None) or hook.name: hook for hook in hooks}


def _endings(hook: object) -> tuple[str, ...]:
    return next((endings for kind, endings in COMPUTING_HOOKS.items() if isinstance(hook, kind)), ())
