"""Passing what happens in torch on to the recorders that it concerns.

Nothing is put on a model or an optimizer. While any recorder is open, torch's global step hooks are set.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from netviz.errors import NetvizError
from netviz.recording.capture.optimizers import Arguments, StepHooks, tensor_ids
from netviz.recording.listening import cuda_graphs
from netviz.recording.listening.calls import Ear
from netviz.recording.listening.cuda_graphs import capturing
from netviz.recording.loop import Loop
from netviz.recording.process import in_isolation
from netviz.recording.torch_private import uncompiled, waiting_compiler

HAS_CUDA = torch.backends.cuda.is_built()  # type: ignore[no-untyped-call]


@dataclass(eq=False)
class Watcher:
    """What torch's global hooks need to reach one recorder."""

    loop: Loop
    hooks: StepHooks
    before_load: Callable[[], object]
    fail: Callable[[Exception], None]
    quick: bool = False
    """The step under way has taken the short cut."""
    successor: Watcher | None = None
    """A recorder of the same model that was made after this one had counted steps, as in a sweep."""


_watchers: dict[Watcher, None] = {}
_followers: WeakKeyDictionary[Optimizer, tuple[int, list[Watcher]]] = WeakKeyDictionary()
"""For each optimizer, how many tensors it held when its watchers were chosen, and those watchers."""
_steady: dict[int, Watcher] = {}
"""By an optimizer's id, its only watcher, which may then let its steps take a short cut."""
_installed = ExitStack()
_greeters: list[Callable[[Optimizer], object]] = []


def greet_with(greeter: Callable[[Optimizer], object]) -> None:
    """Call this as each optimizer's first step begins. A recorder that it makes gets that step."""
    if not (_watchers or _greeters):
        _install()
    _greeters.append(greeter)


def add(watcher: Watcher) -> None:
    if not (_watchers or _greeters):
        _install()
    for earlier in _watchers:
        earlier.loop.steady = None
        if earlier.loop.has_stepped and not earlier.loop.tensor_ids().isdisjoint(watcher.loop.tensor_ids()):
            earlier.successor = watcher
    _watchers[watcher] = None
    _followers.clear()


def remove(watcher: Watcher) -> None:
    del _watchers[watcher]
    for key in [key for key, each in list(_steady.items()) if each is watcher]:
        del _steady[key]
    _followers.clear()
    if not (_watchers or _greeters):
        _installed.close()


def _install() -> None:
    cuda_graphs.listen(_installed)
    _installed.callback(register_optimizer_step_pre_hook(_before_step).remove)
    _installed.callback(register_optimizer_step_post_hook(_after_step).remove)
    _installed.callback(Ear(nn.Module.load_state_dict, started=_before_load).stop)


# These run inside every optimizer's step, and must never raise there. Each call that they save counts.


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments | None:
    if is_compiling() or waiting_compiler():
        return uncompiled(_enter, optimizer, args, kwargs)
    watcher = _steady.get(id(optimizer))
    if watcher and watcher.loop.steady is optimizer and len(args) == 1 and not kwargs:
        try:
            plain = "found_inf" not in optimizer.__dict__ and not (HAS_CUDA and capturing())
            watcher.quick = plain and watcher.loop.begin_quickly(optimizer)
        except Exception:
            watcher.quick = False
        if watcher.quick:
            return None
    return _enter(optimizer, args, kwargs)


def _after_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if is_compiling() or waiting_compiler():
        return uncompiled(_leave, optimizer)
    watcher = _steady.get(id(optimizer))
    if watcher is None or not watcher.quick:
        return _leave(optimizer)
    watcher.quick = False
    watcher.hooks.stepped = True
    try:
        watcher.loop.end_quickly()
    except Exception as error:
        watcher.loop.steady = None
        watcher.fail(error)
    return None


def _enter(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    with suppress(Exception):
        for watcher in _watching(optimizer):
            watcher.quick = False
            args, kwargs = watcher.hooks.enter(optimizer, args, kwargs)
    return args, kwargs


def _leave(optimizer: Optimizer) -> None:
    with suppress(Exception):
        watchers = _watching(optimizer)
        for watcher in watchers:
            watcher.hooks.leave(optimizer)
        if len(watchers) == 1 and not watchers[0].hooks.nested:
            _steady[id(optimizer)] = watchers[0]
        else:
            _steady.pop(id(optimizer), None)


def _before_load(frame: FrameType) -> None:
    if _watchers and not in_isolation():
        for watcher in _of_tensors(frozenset(map(id, frame.f_locals["self"].parameters()))):
            watcher.before_load()


def _watching(optimizer: Optimizer) -> list[Watcher]:
    size = 0
    for group in optimizer.param_groups:
        size += len(group["params"])
    known = _followers.get(optimizer)
    if known is not None and known[0] == size:
        return known[1]
    if in_isolation():
        return []
    for greeter in _greeters:
        greeter(optimizer)
    told = [watcher for watcher in list(_watchers) if optimizer in watcher.loop.rounds.known]
    watchers = list(dict.fromkeys(told + _of_tensors(tensor_ids(optimizer))))
    _followers[optimizer] = size, watchers
    for watcher in watchers:
        watcher.loop.regroup()
    return watchers


def _of_tensors(ids: frozenset[int]) -> list[Watcher]:
    """The watchers whose model has any of these tensors, which may belong to a layer that is new."""
    current = [watcher for watcher in list(_watchers) if watcher.successor not in _watchers]
    found = [watcher for watcher in current if not ids.isdisjoint(watcher.loop.tensor_ids())]
    return found or [w for w in current if not ids.isdisjoint(_present_ids(w))]


def _present_ids(watcher: Watcher) -> Iterable[int]:
    try:
        return watcher.loop.tensor_ids(afresh=True)
    except NetvizError as error:
        watcher.fail(error)
        return ()
