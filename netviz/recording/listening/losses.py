"""Reading a call of a loss function from its frame: its value, and what it shows of the model's answers."""

from collections.abc import Mapping
from functools import partial, update_wrapper
from types import CellType, FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from netviz.maths.scoring import IGNORED
from netviz.recording.listening.calls import arguments_of, code_of
from netviz.recording.listening.events import UNCLEAR, Answers, LossCall, number_of, site_of
from netviz.recording.tensors import map_tensors
from netviz.recording.torch_private import node_number

MOST_BITS = 64
ON_CLASSES = (F.cross_entropy, F.nll_loss, F.multi_margin_loss)
THRESHOLDS = {F.binary_cross_entropy: 0.5, F.binary_cross_entropy_with_logits: 0.0}
ON_VALUES = (F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss)
STOCK: dict[int, Any] = {id(code_of(loss)): loss for loss in (*ON_CLASSES, *THRESHOLDS, *ON_VALUES)}
"""Torch's own losses, by the id of their code. Each takes `input` and `target`."""


def heard_value(frame: FrameType | None, value: Tensor) -> LossCall:
    """The call that gave this loss. `frame` is None for a loss that the model returns."""
    node = node_number(value.grad_fn) if value.grad_fn else None
    number = number_of(value if value.numel() == 1 else value.detach().mean())
    return LossCall(frame.f_code if frame else None, node, number)


def stock_call(frame: FrameType, value: Tensor, *, scored: bool) -> LossCall:
    call = heard_value(frame, value)
    variables, loss = frame.f_locals, STOCK[id(frame.f_code)]
    scores, targets = variables["input"], variables["target"]
    call.reduction = "sum" if variables.get("size_average") is False else variables["reduction"]
    call.terms = scores.numel()
    if loss in ON_CLASSES:
        call.terms //= scores.shape[min(1, scores.ndim - 1)]
        if scored:
            call.answers = class_answers(scores, targets, variables.get("ignore_index", IGNORED))
    elif scored and loss in THRESHOLDS:
        call.answers = bit_answers(scores, targets, THRESHOLDS[loss])
    return call


def class_answers(scores: Tensor, targets: Tensor, ignored: int = IGNORED) -> Answers | None:
    """The given and the wanted classes. Scores lie along the second axis, as torch's losses have them."""
    axis = min(1, scores.ndim - 1)
    if scores.shape[axis] < 2:
        return None
    if targets.is_floating_point():
        share, chosen = targets.detach().max(axis)
        wanted = torch.where(share == 1, chosen, UNCLEAR)
    else:
        wanted = targets.clone() if ignored == IGNORED else torch.where(targets == ignored, IGNORED, targets)
    given = scores.argmax(axis)
    if given.ndim != 1 or wanted.ndim != 1:
        given, wanted = given.reshape(-1), wanted.reshape(-1)
    return Answers("classes", given, wanted) if given.shape == wanted.shape else None


def bit_answers(scores: Tensor, targets: Tensor, threshold: float) -> Answers | None:
    rows = len(scores) if scores.ndim else 1
    if scores.numel() != targets.numel() or not 0 < scores.numel() <= rows * MOST_BITS:
        return None
    wanted = torch.where((targets == 0) | (targets == 1), targets.detach().long(), UNCLEAR)
    return Answers("bits", (scores > threshold).reshape(rows, -1), wanted.reshape(rows, -1), threshold)


def class_scores(scores: Tensor, threshold: float | None) -> Tensor:
    """(rows, classes) logits. With a `threshold` they are those of a single bit, which tells two classes."""
    if threshold is None:
        return scores.float()
    logits = scores.float().reshape(-1, 1)
    return F.pad(logits.logit(1e-7) if threshold else logits, (1, 0))


def margins_of(scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """As `maths.margins_and_rivals`, on the device. A label below 0 gives numbers that mean nothing."""
    labels = labels.to(scores.device, non_blocking=scores.is_cuda)
    places = labels.reshape(-1, 1).long().clamp(0, scores.shape[1] - 1)
    best, rivals = scores.scatter(1, places, -torch.inf).max(1)
    return scores.gather(1, places)[:, 0] - best, rivals


def scalar_in(result: Any) -> Tensor | None:
    """The single number that a function returns, alone or first among other things."""
    if isinstance(result, Tensor):
        return result if result.numel() == 1 and result.is_floating_point() else None
    if isinstance(result, Mapping):
        result = list(result.values())
    items = result[:8] if isinstance(result, tuple | list) else ()
    return next((t for t in items if isinstance(t, Tensor) and not t.ndim and t.is_floating_point()), None)


def keep_arguments(call: LossCall, frame: FrameType) -> None:
    """Keep what it takes to call a loss again. Torch's own then take just the scores and the targets."""
    args, keywords = map_tensors(Tensor.detach, arguments_of(frame))
    code = frame.f_code
    call.site = site_of(frame)
    if loss := STOCK.get(id(code)):
        options = dict(zip(code.co_varnames[2:], args[2:], strict=False))
        options |= {"reduction": "mean"} | {key: None for key in ("size_average", "reduce") if key in options}
        call.again = update_wrapper(partial(loss, **options), loss)
        call.arguments = args[:2]
    elif all(name in frame.f_locals for name in code.co_freevars):
        cells = tuple(CellType(frame.f_locals[name]) for name in code.co_freevars)
        call.again = partial(FunctionType(code, frame.f_globals, closure=cells), **keywords)
        call.arguments = args
