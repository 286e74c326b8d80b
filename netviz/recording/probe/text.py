"""A language model's probe: the lines that are followed token by token, and the text of tokens."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.basics.arrays import Array
from netviz.maths.scoring import IGNORED
from netviz.recording.probe.survey.loss_response import OutputLayout

LINES, TOKENS = 6, 120


def choose_lines(targets: Array, held_out: Array) -> tuple[int, ...]:
    """The first rows whose counted tokens run on without a gap, held-out ones if there are any."""
    counted = targets != IGNORED
    stretches = (np.diff(counted.astype(int), prepend=0) == 1).sum(axis=1)
    usable = (stretches == 1) & (counted.sum(axis=1) > 1) & (held_out | ~held_out.any())
    return tuple(np.flatnonzero(usable)[:LINES].tolist())


def line_tokens(targets: Array) -> tuple[Array, Array]:
    """The positions of a row's first counted tokens, and those tokens."""
    positions = np.flatnonzero(targets != IGNORED)[:TOKENS]
    return positions, targets[positions]


def chances(
    output: Tensor, layout: OutputLayout, rows: int, row: int, targets: Array, *, softmax: bool
) -> Tensor:
    """(TOKENS,) the probability that one row of a batch gives to each of its tokens, padded with NaN."""
    assert layout.class_axis is not None
    scores = output.detach().movedim(layout.class_axis, -1)
    scores = scores.movedim(layout.row_axis_without_classes, 0)
    positions, tokens = (
        torch.from_numpy(a).to(output.device, non_blocking=output.is_cuda) for a in line_tokens(targets)
    )
    scores = scores.reshape(rows, -1, scores.shape[-1])[row, positions].float()
    found = (scores.softmax(-1) if softmax else scores).gather(1, tokens[:, None])[:, 0]
    return torch.nn.functional.pad(found, (0, TOKENS - len(found)), value=np.nan)


def token_texts(tokenizer: Any, tokens: Iterable[int]) -> dict[int, str]:
    """The text of each token that the tokenizer knows."""
    if isinstance(tokenizer, Mapping) and all(isinstance(key, str) for key in tokenizer):
        tokenizer = {number: text for text, number in tokenizer.items()}
    if tokenizer is None:
        return {}
    texts = {}
    for token in sorted(set(tokens)):
        with suppress(Exception):
            texts[token] = str(_text(tokenizer, token)).encode(errors="replace").decode()[:40]
    return texts


def _text(tokenizer: Any, token: int) -> object:
    decode = getattr(tokenizer, "decode", tokenizer)
    if not callable(decode):
        return tokenizer[token]
    # After itself, a token shows the space or the joint that it has in running text.
    once, twice = decode([token]), decode([token, token])
    return twice[len(once) :] if twice.startswith(once) else once
