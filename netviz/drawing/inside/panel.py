"""What the panels that follow one example share."""

from abc import abstractmethod

import numpy as np

from netviz.analysis.inside.record import InsideRecord
from netviz.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.images import image_bytes
from netviz.drawing.scene import Panel, SceneSpec
from netviz.images import value_range
from netviz.wording.numbers import round_up

LINE = 19
SMALL_PRINT = 24


class MomentPanel(Panel):
    """A panel that shows the latest look inside one run's model, and nothing between two looks."""

    share, tall = 2.4, True

    def __init__(self, spec: SceneSpec, record: InsideRecord) -> None:
        self.options, self.record, self._clock = spec.options, record, spec.clock
        self._shown = -1

    @abstractmethod
    def paint(self, moment: int) -> None: ...

    def show(self, t: float) -> None:
        if (moment := self.record.moment(self._clock.step(t))) != self._shown:
            self._shown = moment
            self.paint(moment)


def film_limit(values: Array, share: float = 0.99) -> float:
    """A round limit for (moments, ...) values. A few moments of a blow-up do not flatten the rest."""
    sizes = np.nan_to_num(np.abs(values.reshape(len(values), -1)), posinf=0)
    peaks = np.quantile(sizes, share, axis=1) if np.quantile(sizes, share) else sizes.max(axis=1)
    peaks = peaks[peaks > 0]
    return round_up(float(peaks[peaks <= 30 * np.median(peaks)].max())) if peaks.size else 1.0


def example_picture(canvas: Canvas, record: InsideRecord, row: int) -> Array:
    """(height, width, 4) bytes of one of the probe's images."""
    images = record.probe.images
    assert images is not None
    return image_bytes(images[row], value_range(images), canvas.theme)
