"""Overhearing backward passes. `torch.autograd.backward` is wrapped only while somebody listens."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from netviz.recording.listening.cuda_graphs import capturing
from netviz.recording.process import in_isolation
from netviz.recording.tensors import tensors_in
from netviz.recording.torch_private import is_transforming, uncompiled

type Listener = Callable[[list[Tensor]], None]
"""Gets the losses, just before their gradients are computed."""

_listeners: dict[Listener, None] = {}
_installed = ExitStack()


def listen(listener: Listener) -> None:
    if not _listeners:
        _install()
    _listeners[listener] = None


def stop(listener: Listener) -> None:
    _listeners.pop(listener, None)
    if not _listeners:
        _installed.close()


def _install() -> None:
    plain = torch.autograd.backward

    @wraps(plain)
    def backward(tensors: Any, *args: Any, **kwargs: Any) -> None:
        uncompiled(_tell, tensors)
        plain(tensors, *args, **kwargs)

    def give_back() -> None:
        if torch.autograd.backward is backward:  # or another library has wrapped it in turn
            torch.autograd.backward = plain

    torch.autograd.backward = backward
    _installed.callback(give_back)


def _tell(tensors: Any) -> None:
    if not (in_isolation() or capturing() or is_transforming()):
        for listener in list(_listeners):
            with suppress(Exception):  # the fact is then unknown
                listener(list(tensors_in(tensors)))
