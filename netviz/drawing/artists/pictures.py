"""Small images of one size, which may move and change."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from PIL import Image

from netviz.arrays import Array


class Pictures(Artist):
    """Images that are `size` wide and high. `place` says which are shown, and where."""

    def __init__(self, size: tuple[float, float]) -> None:
        super().__init__()
        self.size = size
        self.set_images(np.zeros((0, 1, 1, 4), np.uint8))
        self.place(np.zeros(0, int), np.zeros((0, 2)))

    def set_images(self, images: Array) -> None:
        """(count, height, width, 4) bytes."""
        self.images = images
        self._scaled: dict[tuple[int, int, int], Array] = {}

    def place(self, shown: Array, centres: Array) -> None:
        self.shown, self.centres = shown, centres

    def draw(self, renderer: RendererBase) -> None:
        if not (self.get_visible() and len(self.shown)):
            return
        transform, detail = self.get_transform(), renderer.get_image_magnification()
        extent = np.abs(np.diff(transform.transform([(0, 0), self.size]), axis=0))[0]
        width, height = np.rint(extent * detail).clip(1).astype(int).tolist()
        corners, context = np.rint(transform.transform(self.centres) - extent / 2), renderer.new_gc()
        for number, (x, y) in zip(self.shown.tolist(), corners.tolist(), strict=True):
            if (number, width, height) not in self._scaled:
                image = Image.fromarray(self.images[number][::-1])
                # Much enlarged, pixels stay square, so that no detail is invented.
                way = Image.Resampling.NEAREST if width >= 3 * image.width else Image.Resampling.BILINEAR
                self._scaled[number, width, height] = np.array(image.resize((width, height), way))
            renderer.draw_image(context, x, y, self._scaled[number, width, height])
        context.restore()
