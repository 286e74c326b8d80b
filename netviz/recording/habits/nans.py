"""Where the first NaN of a training comes from: its data, or one operation of its model."""

import operator
import sys
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from netviz.recording.listening.events import Site, site_of
from netviz.recording.listening.feed import Feed
from netviz.recording.model.isolation import Isolation
from netviz.recording.tensors import map_tensors, tensors_in
from netviz.recording.tracing.operations import plain_name


def finite_parts(feed: Feed, *, whole_batch: bool) -> dict[str, Tensor]:
    """Whether the inputs are finite, and the targets. The rest of a loader's batch may count among those."""
    others = feed.batch.tensors if feed.batch and whole_batch else []
    found = {}
    for part, tensors in (("inputs", [feed.inputs]), ("targets", feed.targets + others)):
        # A tensor with a gradient has come out of the model, and is no data.
        flags = [tensor.isfinite().all() for tensor in tensors if _is_real(tensor) and not tensor.grad_fn]
        if flags:
            found[part] = reduce(operator.and_, flags)
    return found


def _is_real(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.layout == torch.strided and not tensor.is_nested


class NanWatch(TorchFunctionMode):
    """Notes the first operation whose result holds a NaN."""

    def __init__(self) -> None:
        super().__init__()
        self.operation = ""
        self.site: Site = ()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        name = plain_name(function)
        is_made = not (self.operation or "empty" in name)  # whose memory may hold anything
        if is_made and any(tensor.isnan().any() for tensor in tensors_in(result) if _is_real(tensor)):
            self.operation, self.site = name, site_of(sys._getframe())
        return result


def first_nan(model: nn.Module, feed: Feed) -> NanWatch:
    """Find the first NaN in the same pass again, on copies. It finds none if the weights are to blame."""
    watch, (args, keywords) = NanWatch(), map_tensors(Tensor.detach, feed.arguments)

    def work(copier: Any) -> None:
        own_args, own_keywords = copier(args), copier(keywords)
        with watch:
            feed.module(*own_args, **own_keywords)

    if all(weight.isfinite().all() for weight in model.parameters()):
        Isolation(model).run(work)
    return watch
