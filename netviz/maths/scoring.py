"""Reading a model's outputs as answers, and marking them right or wrong."""

import numpy as np

from netviz.arrays import Array

NO_ANSWER = -1
IGNORED = -100  # torch's default ignore_index


def answers(kind: str, outputs: Array, threshold: float = 0.5) -> Array:
    """(..., rows, outputs) → bits or labels in that shape, or (..., rows) classes. NaN answers nothing."""
    if kind == "bits":
        return np.where(np.isnan(outputs), NO_ANSWER, outputs > threshold)
    if kind == "classes":
        return np.where(np.isnan(outputs).any(axis=-1), NO_ANSWER, outputs.argmax(axis=-1))
    return outputs


def parts_right(kind: str, outputs: Array, targets: Array, threshold: float = 0.5) -> Array:
    """(..., rows, parts) bool: each bit or label of an answer, or its class. An ignored label is right."""
    right: Array = (answers(kind, outputs, threshold) == targets) | (targets == IGNORED)
    return right[..., None] if kind == "classes" else right


def rows_right(kind: str, outputs: Array, targets: Array, threshold: float = 0.5) -> Array:
    """(..., rows) bool: the whole answer is right."""
    return np.asarray(parts_right(kind, outputs, targets, threshold).all(axis=-1))


def scores(kind: str, outputs: Array, targets: Array, threshold: float = 0.5) -> dict[str, float]:
    """The share of whole answers that are right, and of their bits or labels. Real values have neither."""
    if kind == "values":
        return {}
    right = parts_right(kind, outputs, targets, threshold)
    counted = (targets != IGNORED).reshape(right.shape)
    if not counted.any():
        return {}
    found = {"accuracy": float(right[counted.any(axis=-1)].all(axis=-1).mean())}
    if kind == "bits" or right.shape[-1] > 1:
        found["bit_accuracy" if kind == "bits" else "label_accuracy"] = float(right[counted].mean())
    return found
