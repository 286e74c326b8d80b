"""Torch's own layers and losses, which in eval mode change nothing and draw no random numbers."""

from functools import cache

from torch import nn
from torch.nn import functional as F
from torch.nn.modules import module as torch_module

FAMILIES = (
    "activation",
    "batchnorm",
    "container",
    "conv",
    "dropout",
    "flatten",
    "linear",
    "loss",
    "normalization",
    "pooling",
)
LOSS_FUNCTIONS = (F.cross_entropy, F.nll_loss, F.mse_loss, F.l1_loss, F.binary_cross_entropy_with_logits)


def is_stock(function: object) -> bool:
    """Whether calling it runs none of the user's code."""
    if not isinstance(function, nn.Module):
        return any(function is known for known in LOSS_FUNCTIONS)
    kind: type = type(function)
    if not _is_stock_class(kind):
        return False
    state = vars(function)
    hooked = state["_forward_hooks"] or state["_forward_pre_hooks"]
    everywhere = torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks
    return not (hooked or everywhere or "forward" in state or "_compiled_call_impl" in state)


@cache
def _is_stock_class(kind: type) -> bool:
    home, _, family = kind.__module__.rpartition(".")
    odd = kind.__name__.startswith(("Lazy", "Fractional", "TripletMarginWithDistance"))
    return home == "torch.nn.modules" and family in FAMILIES and not odd
