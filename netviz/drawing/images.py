"""Images as bytes to draw, and sharing a rectangle among them."""

from math import ceil

import numpy as np

from netviz.basics.arrays import Array
from netviz.drawing.artists.pictures import Pictures
from netviz.drawing.canvas import Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.theme import Theme, rgba

GAP = 4


def image_bytes(images: Array, limits: tuple[float, float], theme: Theme) -> Array:
    """(..., 1 or 3) values as (..., 4) bytes, with black and white at the `limits`."""
    low, high = limits
    with np.errstate(all="ignore"):
        levels = np.rint(np.nan_to_num((images - low) / (high - low)).clip(0, 1) * 255)
    found = np.full((*images.shape[:-1], 4), 255, np.uint8)
    found[..., :3] = levels
    found[~np.isfinite(images).all(axis=-1)] = rgba(theme.broken)
    return found


def image_grid(canvas: Canvas, rect: Rect, count: int, shape: tuple[int, ...]) -> Pictures:
    """Room for `count` images of this height and width, as large as they can be."""
    aspect = shape[1] / shape[0]

    def height(across: int) -> float:
        return min(
            ((rect.width + GAP) / across - GAP) / aspect, (rect.height + GAP) / ceil(count / across) - GAP
        )

    across = max(range(1, count + 1), key=lambda n: (round(height(n)), count % n == 0))
    pitch = np.array([height(across) * aspect, height(across)]) + GAP
    rows, columns = np.divmod(np.arange(count), across)
    offsets = np.column_stack([columns + (0.5 - across / 2), rows + 0.5]) * pitch
    pictures = canvas.add(Pictures((pitch[0] - GAP, pitch[1] - GAP)), changing=True)
    pictures.place(np.arange(count), np.array([rect.x, rect.top - GAP / 2]) + offsets)
    canvas.free_areas.append(rect)
    return pictures


def draw_picture(
    canvas: Canvas, picture: Array, room: Rect, *, changing: bool = False
) -> tuple[Pictures, Rect]:
    """Draw one picture, as large as it can be in the middle of `room`."""
    area = room.fit(picture.shape[1] / picture.shape[0])
    artist = canvas.add(Pictures((area.width, area.height)), changing=changing)
    artist.set_images(picture[None])
    artist.place(np.zeros(1, int), np.array([[area.x, area.y]]))
    canvas.free_areas.append(area)
    return artist, area
