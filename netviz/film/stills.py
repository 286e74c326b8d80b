"""Single pictures, and numbered frames."""

from pathlib import Path

import numpy as np

from netviz.drawing.scene import Scene
from netviz.runfile.table import Array


def save_still(scene: Scene, t: float, path: Path, suffix: str) -> None:
    scene.show(t)
    scene.canvas.figure.savefig(path, format=suffix[1:])


class FrameFiles:
    """An encoder that writes each frame as a PNG of its own."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = iter(paths)

    def add(self, frame: Array, count: int) -> None:
        import imageio.v3 as iio  # slow to import, and films do not need it

        data = iio.imwrite(
            "<bytes>", frame[..., None].view(np.uint8)[..., :3], extension=".png", compress_level=3
        )
        for _ in range(count):
            next(self._paths).write_bytes(data)

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass
