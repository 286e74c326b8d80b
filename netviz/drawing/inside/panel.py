"""What the panels that follow one example share."""

from abc import abstractmethod

import numpy as np

from netviz.analysis.inside.record import InsideRecord
from netviz.basics.arrays import Array
from netviz.drawing.canvas import Canvas
from netviz.drawing.images import image_bytes
from netviz.drawing.scene import Panel, SceneSpec
from netviz.maths.images import value_range
from netviz.runfile.run import ProbeRecord
from netviz.wording.numbers import round_up

LINE = 19
SPIKE = 1.5


class MomentPanel(Panel):
    """A panel that shows the latest look inside one run's model, and nothing between two looks."""

    share, tall = 2.4, True

    def __init__(self, spec: SceneSpec, record: InsideRecord) -> None:
        self.options, self.record, self._clock = spec.options, record, spec.clock
        self._shown = -1
        self.lags = spec.clock.outruns(record.steps)

    @abstractmethod
    def paint(self, moment: int) -> None: ...

    def show(self, t: float) -> None:
        moment = self.record.moment(self._clock.step(t))
        if moment != self._shown:
            self._shown = moment
            self.paint(moment)

    def steps_shown(self, step: int) -> list[int]:
        return [int(self.record.steps[self.record.moment(step)])]


def usual_peak(peaks: Array) -> float:
    """The largest of the moments' peaks, unless that is a passing spike, which would flatten the rest."""
    peaks = peaks[np.isfinite(peaks) & (peaks > 0)]
    return float(min(peaks.max(), SPIKE * max(peaks[-1], np.median(peaks)))) if peaks.size else 0.0


def film_limit(values: Array, share: float = 0.99) -> float:
    """A round limit for (moments, ...) values, within which that share of them lie."""
    sizes = np.nan_to_num(np.abs(values.reshape(len(values), -1)), posinf=0)
    peaks = np.quantile(sizes, share, axis=1) if np.quantile(sizes, share) else sizes.max(axis=1)
    return round_up(usual_peak(peaks) or 1)


def example_picture(canvas: Canvas, probe: ProbeRecord, row: int) -> Array:
    """(height, width, 4) bytes of one of the probe's images."""
    images = probe.images
    assert images is not None
    return image_bytes(images[row], value_range(images), canvas.theme)
