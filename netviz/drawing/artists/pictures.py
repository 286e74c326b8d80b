"""Small images of one size, which may move and change."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image

from netviz.basics.arrays import Array
from netviz.drawing.artists.pixels import filming, screen, words

MANY = 50
"""More images than this are quicker to copy together than to draw one by one."""


class Pictures(Artist):
    """Images that are `size` wide and high. `place` says which are shown, and where."""

    def __init__(self, size: tuple[float, float]) -> None:
        super().__init__()
        self.size = size
        self.set_images(np.zeros((0, 1, 1, 4), np.uint8))
        self.place(np.zeros(0, int), np.zeros((0, 2)))

    def set_images(self, images: Array) -> None:
        """Replace the images with these (count, height, width, 4) bytes."""
        self.images = images
        self._is_opaque = bool((images[..., 3] == 255).all())
        self._scaled: dict[tuple[int, int, int], Array] = {}

    def place(self, shown: Array, centres: Array) -> None:
        self.shown, self.centres = shown, centres

    def draw(self, renderer: RendererBase) -> None:
        if not (self.get_visible() and len(self.shown)):
            return
        transform, detail = self.get_transform(), renderer.get_image_magnification()
        extent = np.abs(np.diff(transform.transform([(0, 0), self.size]), axis=0))[0]
        width, height = np.rint(extent * detail).clip(1).astype(int).tolist()
        corners = np.rint(transform.transform(self.centres) - extent / 2)
        is_many = len(self.shown) > MANY
        if filming(renderer, self) and is_many and self._write(renderer, corners, width, height):
            return
        context = renderer.new_gc()
        for number, (x, y) in zip(self.shown.tolist(), corners.tolist(), strict=True):
            renderer.draw_image(context, x, y, self._resized(number, width, height))
        context.restore()

    def _resized(self, number: int, width: int, height: int) -> Array:
        """One image at this size, with its bottom row first."""
        if (number, width, height) not in self._scaled:
            image = Image.fromarray(self.images[number][::-1])
            # Much enlarged, pixels stay square, so that no detail is invented.
            way = Image.Resampling.NEAREST if width >= 3 * image.width else Image.Resampling.BILINEAR
            self._scaled[number, width, height] = np.array(image.resize((width, height), way))
        return self._scaled[number, width, height]

    def _write(self, renderer: RendererAgg, corners: Array, width: int, height: int) -> bool:
        """Copy them all to the screen at once, if they are opaque and lie within it."""
        pixels = screen(renderer)
        lefts, bottoms = corners.astype(np.intp).T
        rows = len(pixels) - 1 - bottoms[:, None] - np.arange(height)
        columns = lefts[:, None] + np.arange(width)
        is_within = (
            min(rows.min(), columns.min()) >= 0 and bottoms.min() >= 0 and columns.max() < pixels.shape[1]
        )
        if not (is_within and self._is_opaque):
            return False
        images = np.array([self._resized(number, width, height) for number in self.shown.tolist()])
        pixels[rows[:, :, None], columns[:, None, :]] = words(images)
        return True
