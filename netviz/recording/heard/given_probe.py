"""Holding examples that the user has named against what the loop feeds its model."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from netviz.errors import NetvizError
from netviz.recording.heard.loss_function import target_place
from netviz.recording.heard.rows import fingerprints, overlap
from netviz.recording.listening.batches import loader_rows
from netviz.recording.listening.events import LossCall, Pass
from netviz.recording.probe.probe import Probe, as_probe
from netviz.recording.tensors import tensors_in

FEWEST_VALUES = 100


def checked_probe(given: Any, passes: list[Pass], call: LossCall | None) -> Any:
    """The given examples as a probe, once they are known to match what the loop feeds its model.

    `passes` are the first step's, and `call` is the first one's loss. A Probe is taken at its word.
    """
    fed = [
        (heard, inputs) for heard in passes if (inputs := next(tensors_in(heard.arguments), None)) is not None
    ]
    if isinstance(given, Probe) or not fed:
        return given
    if change := _change_in_the_loop(given, *fed[0], call):
        raise NetvizError(f"The loop changes its batches' {change}, and the probe's would stay as they are.")
    if any(_is_trained_on(given, heard, inputs) for heard, inputs in fed):
        return replace(as_probe(given), held_out=False)
    return given


def _is_trained_on(given: Any, heard: Pass, inputs: Tensor) -> bool:
    if isinstance(given, DataLoader | Dataset):
        loader = given if isinstance(given, DataLoader) else DataLoader(given)
        rows = loader_rows(loader.dataset, loader.batch_sampler)
        return (
            heard.batch is not None
            and heard.batch.rows.data is rows.data
            and overlap(rows, [heard.batch.rows]) != 0
        )
    return (share_among(inputs, as_probe(given).inputs) or 0) > 0.5


def _change_in_the_loop(given: Any, heard: Pass, inputs: Tensor, call: LossCall | None) -> str | None:
    if heard.batch is None:
        return None if _is_spread_alike(as_probe(given).inputs, inputs) else "inputs"
    if not any(share_among(inputs, tensor) in (None, 1) for tensor in heard.batch.tensors):
        return "inputs"
    is_whole = any(tensor.shape[:1] == inputs.shape[:1] for tensor in heard.batch.tensors)
    return "targets" if call and is_whole and target_place(heard, call.arguments[1]) is None else None


def share_among(inputs: Tensor, others: Any) -> float | None:
    """The share of the rows of `inputs` that are among `others`, if that can be told."""
    own = fingerprints(inputs.cpu())
    theirs = fingerprints(others.detach().to("cpu", inputs.dtype)) if isinstance(others, Tensor) else None
    return None if own is None or theirs is None else float(torch.isin(own, theirs).float().mean())


def _is_spread_alike(given: Any, inputs: Tensor) -> bool:
    """Whether both have about the same mean and spread. Without a loader, nothing else shows scaling."""
    if not (isinstance(given, Tensor) and inputs.is_floating_point() and inputs.numel() >= FEWEST_VALUES):
        return True
    shift = abs(float(given.float().mean()) - float(inputs.mean()))
    spread = float(inputs.std())
    return shift < 0.4 * spread and 0.7 * spread < float(given.float().std()) < 1.4 * spread
