"""What a model's outputs mean, and the metrics that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.activations import sigmoid
from netviz.maths.scoring import IGNORED, NO_ANSWER
from netviz.recording.tensors import fetch, tensors_in
from netviz.runfile.header import Kind

MOST_BITS = 64
MOST_CLASSES = 128
"""With more, only the chosen class is stored and not a score for each."""
ON_LOGITS = ("bce_logits", "BCEWithLogitsLoss", "binary_cross_entropy_with_logits")
ON_PROBABILITIES = ("bce", "BCELoss", "binary_cross_entropy")
ON_CLASSES = ("cross_entropy", "nll", "CrossEntropyLoss", "NLLLoss")
ON_VALUES = ("mse", "sse", "l1", "MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss")


def main_output(outputs: Any) -> Tensor:
    """Of several heads, the first is scored."""
    tensor = next(tensors_in(outputs), None)
    if tensor is None:
        raise NetvizError(f"The probe needs a model that returns tensors, not {type(outputs).__name__}.")
    return tensor


@dataclass(frozen=True)
class Reading:
    kind: Kind
    targets: Array | None
    class_axis: int | None = None
    """For labels: the axis of the scores that each label is chosen from."""
    shifted: bool = False
    """A language model's output at one position answers the label of the next."""

    def table(self, outputs: Tensor) -> Tensor:
        """(rows, outputs), as stored."""
        if self.class_axis is not None:
            best, chosen = outputs.max(self.class_axis)
            outputs = torch.where(best.isnan(), NO_ANSWER, chosen).int()
        outputs = outputs.reshape(len(outputs), -1)
        return outputs[:, :-1] if self.shifted else outputs.int() if outputs.dtype == torch.bool else outputs


def read(
    kind: Kind | None, shape: torch.Size, examples: tuple[Any, Any], loss: str | None, activation: str | None
) -> Reading:
    """`shape` is that of one example's output."""
    inputs, given = examples
    size = shape.numel()
    if given is None:
        scores = loss in ON_CLASSES or activation in ("softmax", "log_softmax")
        bits = size <= MOST_BITS and (loss in ON_LOGITS or activation == "sigmoid")
        if kind == "classes" or (kind is None and scores):
            return _classes(size, None, kind)
        return Reading(kind or ("bits" if bits else "values"), None)

    targets = fetch(main_output(given))()
    flat = targets.reshape(len(targets), -1)
    binary = bool(np.isin(flat, (0, 1)).all())
    if flat.shape[1] == size:
        shares = size > 1 and bool((flat >= 0).all()) and np.allclose(flat.sum(axis=1), 1, atol=1e-2)
        chooses = loss in ON_CLASSES or activation in ("softmax", "log_softmax")
        one_hot = binary and loss not in (*ON_LOGITS, *ON_PROBABILITIES)
        if kind == "classes" or (kind is None and shares and len(shape) == 1 and (chooses or one_hot)):
            return _classes(size, flat.argmax(axis=1), kind)
        if kind == "bits" and not binary:
            raise NetvizError("The probe's kind is bits, but its targets are not all 0 or 1.")
        return Reading(kind or ("bits" if binary and size <= MOST_BITS else "values"), flat)

    if kind in (None, "classes", "labels") and np.isfinite(flat).all() and (flat % 1 == 0).all():
        labels = flat.astype(np.int64)
        if flat.shape[1] == 1 and max(shape, default=1) == size:
            return _classes(size, labels[:, 0], kind)
        for axis, rest in ((-1, shape[:-1]), (1, shape[1:])):
            if tuple(rest) == targets.shape[1:]:
                _check_classes(shape[min(axis, 0)], labels)
                shifted = _is_own_input(inputs, labels)
                return Reading("labels", labels[:, 1:] if shifted else labels, axis, shifted)
    raise NetvizError(
        f"The probe's targets do not fit the model: each has the shape {targets.shape[1:]}, "
        f"and each output {tuple(shape)}. Give class numbers, or targets shaped like the outputs."
    )


def _classes(count: int, targets: Array | None, kind: Kind | None) -> Reading:
    if targets is not None:
        _check_classes(count, targets)
    ignored = targets is not None and IGNORED in targets
    if ignored or kind == "labels" or (count > MOST_CLASSES and kind is None):
        return Reading("labels", None if targets is None else targets[:, None], class_axis=1)
    return Reading("classes", targets)


def _check_classes(count: int, targets: Array) -> None:
    wrong = targets[(targets != IGNORED) & ((targets < 0) | (targets >= count))]
    if len(wrong):
        raise NetvizError(
            f"The probe has the class {wrong[0]}, but the model's classes are 0 to {count - 1}."
        )


def _is_own_input(inputs: Any, labels: Array) -> bool:
    """Hugging Face's causal models take their input as its own labels, and shift it themselves."""
    tokens = inputs.get("input_ids") if isinstance(inputs, Mapping) and "labels" not in inputs else None
    if tokens is None or tuple(tokens.shape) != labels.shape:
        return False
    return bool(((fetch(tokens)() == labels) | (labels == IGNORED)).all())


def known_threshold(loss: str | None, activation: str | None) -> float | None:
    if loss in ON_LOGITS:
        return 0.0
    return 0.5 if activation == "sigmoid" or loss in (*ON_PROBABILITIES, *ON_VALUES) else None


def fitting_threshold(outputs: Array, targets: Array) -> float:
    """Where nothing says whether outputs are logits, they are whatever brings them closer to the targets."""
    wide = outputs.astype(float)
    return 0.0 if np.mean((sigmoid(wide) - targets) ** 2) < np.mean((wide - targets) ** 2) else 0.5
