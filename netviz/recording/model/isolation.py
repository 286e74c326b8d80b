"""Running a model aside, so that its training goes on exactly as it would have."""

import copy
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

TORCH_STATE = frozenset(vars(nn.Module()))


@contextmanager
def same_random_state(devices: Iterable[torch.device] = ()) -> Iterator[None]:
    """Put back the random state of torch, NumPy and Python."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for device in set(devices):
            if device.type == "cuda":
                # Setting a CUDA state reseeds the dropout of cuDNN's recurrent layers, so a copy is lent.
                generator = torch.cuda.default_generators[device.index]
                stack.callback(generator.graphsafe_set_state, generator.graphsafe_get_state())
                generator.graphsafe_set_state(generator.clone_state())
            elif device.type != "cpu":
                backend = torch.get_device_module(device)
                stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
        yield


@contextmanager
def undisturbed(*models: nn.Module, autocast: torch.dtype | None = None) -> Iterator[None]:
    """Eval mode, no gradients, no compiling, and on leaving every flag, buffer and attribute as it was."""
    modules = dict.fromkeys(module for model in models for module in model.modules())
    devices = {
        tensor.device for module in modules for tensor in module._parameters.values() if tensor is not None
    }
    with ExitStack() as stack:
        stack.enter_context(same_random_state(devices))
        stack.enter_context(torch.no_grad())
        for kind in {device.type for device in devices}:
            if autocast or torch.is_autocast_enabled(kind):
                # Weights cast without gradients must not land in the cache that training reads.
                stack.enter_context(torch.autocast(kind, autocast, bool(autocast), cache_enabled=False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in modules:
            _lend(module, stack)
        yield


def _lend(module: nn.Module, stack: ExitStack) -> None:
    """Give the module copies of its state to work on. Its `train` is not called: that may change weights."""
    if isinstance(module, torch.jit.ScriptModule):
        stack.callback(setattr, module, "training", module.training)
        module.training = False
        return
    state = vars(module)
    stack.callback(_restore, state, dict(state))
    state.update({key: _copy(value) for key, value in state.items() if key not in TORCH_STATE})
    state["training"] = False
    state["_buffers"] = {key: _copy(buffer) for key, buffer in module._buffers.items()}
    if getattr(module, "max_norm", None) is not None:  # an embedding that rescales the rows it looks up
        state["_parameters"] = {key: _copy(tensor) for key, tensor in module._parameters.items()}


def _copy(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value if is_lazy(value) else value.clone()
    if isinstance(value, torch.Generator | np.random.Generator | np.random.RandomState | random.Random):
        return copy.deepcopy(value)
    return copy.copy(value) if type(value) in (list, dict, set, deque) else value


def _restore(state: dict[str, Any], saved: dict[str, Any]) -> None:
    state.update(saved)
    for key in state.keys() - saved.keys():
        del state[key]
