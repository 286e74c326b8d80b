"""Telling whether an array holds images, and bringing them to one layout: (count, height, width, 1 or 3)."""

from math import ceil, isqrt

import numpy as np

from netviz.basics.arrays import Array

SMALLEST = 5


def image_shape(shape: tuple[int, ...]) -> bool:
    """Whether one example of this shape is laid out as a grey or colour image is."""
    if len(shape) == 3 and (shape[0] in (1, 3) or shape[2] in (1, 3)):
        shape = shape[1:] if shape[0] in (1, 3) else shape[:2]
    return len(shape) == 2 and min(shape) >= SMALLEST and max(shape) <= 4 * min(shape)


def channels_last(batch: Array) -> Array:
    if batch.ndim == 3:
        return batch[..., None]
    return np.moveaxis(batch, 1, -1) if batch.shape[1] in (1, 3) else batch


def as_images(examples: Array) -> Array | None:
    """The examples as (count, height, width, 1 or 3), or None if they are no images.

    Without an axis of channels, their values must show that they are.
    """
    shape = examples.shape[1:]
    if len(shape) == 3:
        return channels_last(examples) if image_shape(shape) else None
    channels = 1
    if len(shape) == 1:  # a square may have been flattened, in colour or in grey
        [size] = shape
        channels = 3 if size % 3 == 0 and _is_square(size // 3) else 1
        if _is_square(size // channels):
            side = isqrt(size // channels)
            shape = (side, side)
    if len(shape) != 2 or not image_shape(shape):
        return None
    images = channels_last(examples.reshape(-1, channels, *shape))
    return images if _is_smooth(images[:64].astype(np.float32)) else None


def _is_square(number: int) -> bool:
    return isqrt(number) ** 2 == number


def _is_smooth(images: Array) -> bool:
    """Whether neighbours are alike both across and down, as in a picture and not in a table."""
    with np.errstate(all="ignore"):
        images = images - images.mean(axis=(1, 2), keepdims=True)
        gaps = [np.mean(np.diff(images, axis=axis) ** 2) for axis in (1, 2)]
        return bool(max(gaps) < 1.5 * images.var())


def shrunk(images: Array, side: int) -> Array:
    """The images, averaged down to at most `side` pixels high and wide."""
    step = ceil(max(images.shape[1:3]) / side)
    if step == 1:
        return images
    count, height, width, channels = images.shape
    down, across = min(step, height), min(step, width)
    images = images[:, : height // down * down, : width // across * across]
    return np.asarray(images.reshape(count, height // down, down, -1, across, channels).mean(axis=(2, 4)))


def resized(images: Array, height: int, width: int) -> Array:
    """The images at this size, made by picking the nearest pixels."""
    rows, columns = (
        (np.arange(new) + 0.5) * old // new
        for old, new in zip(images.shape[1:], (height, width), strict=False)
    )
    return np.asarray(images.take(rows.astype(int), axis=1).take(columns.astype(int), axis=2))


def value_range(values: Array) -> tuple[float, float]:
    """The values of black and white: 0 and 1, −1 and 1 or 0 and 255 if those fit, or else the extremes."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    for start, end in ((0, 1), (-1, 1), (0, 255)):
        slack = 0.02 * (end - start)
        if start - slack <= low and (end == 1 or high > 64) and high <= end + slack:
            return start, end
    return low, (high if high > low else low + 1)
