"""Looking at what was drawn."""

from itertools import combinations, islice

import av
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from PIL import Image, ImageSequence

from netviz.drawing.training import TrainingScene
from netviz.film.frames import frames
from netviz.options import parse_options

QUICK = {"size": "640x360", "fps": 10, "duration": 1}


def scene_of(*runs, **options):
    scene = TrainingScene(runs, parse_options(**options))
    scene.show(scene.end)
    return scene


def rgb(colour):
    return np.rint(np.multiply(to_rgb(colour), 255))


def filmed(scene, *times):
    """The frame loop's picture of the last of `times`."""
    *_, frame = frames(scene, np.array(times, float))
    return frame[..., None].view(np.uint8)[..., :3].astype(int)


def drawn(figure):
    """The same through matplotlib's ordinary drawing."""
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba())[..., :3].astype(int)


def gif_frames(path, pictures=True):
    """(picture, milliseconds) pairs."""
    with Image.open(path) as gif:
        return [
            (pictures and np.array(f.convert("RGB"), np.int16), f.info["duration"])
            for f in ImageSequence.Iterator(gif)
        ]


def mp4_frames(file, every=1):
    colours = {"src_colorspace": "ITU709", "dst_colorspace": "ITU709"}
    with av.open(file, "r") as film:
        return [
            frame.to_ndarray(format="rgb24", **colours).astype(np.int16)
            for frame in islice(film.decode(video=0), 0, None, every)
        ]


def texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text().strip()]


def words(figure):
    return [text.get_text() for text in texts(figure)]


def faults(figure, least=14):
    """Text that is too small, leaves the picture or runs into other text."""
    renderer, found = figure.canvas.get_renderer(), []
    zoom = figure.dpi / 72
    boxes = [(text, text.get_window_extent(renderer).padded(-zoom, -2 * zoom)) for text in texts(figure)]
    for text, box in boxes:
        if text.get_fontsize() < least - 1e-6:
            found.append(f"small: {text.get_text()}")
        if not (figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)):
            found.append(f"clipped: {text.get_text()}")
    pairs = combinations(boxes, 2)
    return found + [f"{a.get_text()} | {b.get_text()}" for (a, p), (b, q) in pairs if p.overlaps(q)]
