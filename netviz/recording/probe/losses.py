"""Telling which loss a function computes, by trying it against the formulas."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.maths.losses import LOSSES
from netviz.recording.tensors import widened

LossFunction = Callable[[Any, Any], Any]

TRIAL_ROWS, TRIAL_OUTPUTS, TRIAL_VALUES = 64, 1024, 8192


def name_loss(loss_fn: LossFunction, outputs: Tensor | None = None, targets: Any = None) -> str:
    """A key of LOSSES only if the function is exactly that loss, on outputs and targets shaped like these."""
    own: str = getattr(loss_fn, "__name__", type(loss_fn).__name__)
    if outputs is None or targets is None or outputs[0].numel() > TRIAL_OUTPUTS:
        floats = torch.linspace(0, 1, 6, device="cpu").reshape(2, 3).float()
        trials = [(floats, floats), (floats, torch.tensor([2, 0], device="cpu"))]
    else:
        # On the CPU: outputs that are not of a loss's kind raise there, and are fatal on a GPU.
        trials = [(outputs.cpu(), targets.cpu())] if torch.is_tensor(targets) else []
    for name in sorted(LOSSES, key=lambda name: name != own):
        if any(_agrees(loss_fn, name, *trial) for trial in trials):
            return name
    return f"custom {own}" if own in LOSSES else "custom" if own == "<lambda>" else own


def fitted_targets(loss_fn: LossFunction | None, targets: Any, outputs: Tensor) -> Any:
    """Torch's own losses get targets in the form that they want. Any other gets them as they were given."""
    if not isinstance(targets, Tensor):
        return targets
    if not getattr(loss_fn, "__module__", "").startswith("torch."):
        return widened(targets)
    if targets[0].numel() == outputs[0].numel():
        return targets.reshape(-1, *outputs.shape[1:]).to(
            outputs.dtype if outputs.is_floating_point() else None
        )
    return targets.long().flatten() if targets[0].numel() == 1 else targets


def _agrees(loss_fn: LossFunction, name: str, like: Tensor, targets: Tensor) -> bool:
    """On small errors and large ones: a loss such as Huber's agrees with another on some."""
    generator = np.random.default_rng(0)
    rows = max(TRIAL_ROWS, min(len(targets), TRIAL_VALUES // like[0].numel()))
    targets = targets[torch.arange(rows, device="cpu") % len(targets)]
    expected = targets.double().numpy().reshape(rows, -1)
    with suppress(Exception):  # a loss raises on outputs that are not of its kind
        for scale in (0.5, 5, 50):
            draws = generator.normal(0, scale, (rows, *like.shape[1:]))
            outputs = (0.5 + 0.499 * np.tanh(draws) if name == "bce" else draws).astype(np.float32)
            found = loss_fn(torch.from_numpy(outputs).to(like), targets.clone())
            if not np.isclose(
                float(found), LOSSES[name].value(outputs.reshape(rows, -1), expected), 2e-5, 1e-6
            ):
                return False
        return True
    return False
