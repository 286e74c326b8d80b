"""A kernel that slides over an image, and pooling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netviz.basics.arrays import Array


def windows(image: Array, size: tuple[int, ...], stride: int = 1, padding: int = 0) -> Array:
    """What a window covers at each place: (channels, height, width) → (rows, columns, channels, *size)."""
    padded = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    return np.moveaxis(sliding_window_view(padded, size, axis=(1, 2))[:, ::stride, ::stride], 0, 2)


def convolve(image: Array, kernel: Array, bias: float, stride: int = 1, padding: int = 0) -> Array:
    """Compute z = Σ x·w + b at each place. As in every deep learning library, the kernel is not flipped."""
    return np.asarray((windows(image, kernel.shape[1:], stride, padding) * kernel).sum(axis=(2, 3, 4)) + bias)


def pool(values: Array, size: int, kind: str) -> Array:
    """The max or the mean of each square of a (height, width) map."""
    squares = windows(values[None], (size, size), stride=size)
    return np.asarray(squares.max(axis=(2, 3, 4)) if kind == "max" else squares.mean(axis=(2, 3, 4)))
