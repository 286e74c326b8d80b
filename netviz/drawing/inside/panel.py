"""What the panels that follow one example share."""

from abc import abstractmethod

import numpy as np
from matplotlib.text import Text

from netviz.analysis.inside.record import InsideRecord
from netviz.arrays import Array
from netviz.drawing.canvas import HEADING, NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes
from netviz.drawing.panels.heading import SPACE, heading
from netviz.drawing.scene import Panel, SceneSpec
from netviz.images import value_range
from netviz.runfile.run import ProbeRecord
from netviz.wording.explanation import labelled_example
from netviz.wording.numbers import round_up
from netviz.words import tr

LINE = 19
SMALL_PRINT = 24
SPIKE = 1.5


class MomentPanel(Panel):
    """A panel that shows the latest look inside one run's model, and nothing between two looks."""

    share, tall = 2.4, True

    def __init__(self, spec: SceneSpec, record: InsideRecord) -> None:
        self.options, self.record, self._clock = spec.options, record, spec.clock
        self._shown = -1
        unlooked = np.setdiff1d(spec.clock.ticks, record.steps)
        self._lags_from = unlooked.min(initial=spec.clock.last + 1)
        self._dates: list[Text] = []

    def head(self, canvas: Canvas, rect: Rect, row: int) -> Rect:
        """Name the example, with room for the step of the look where that lags. Returns the room beneath."""
        title, widest = (
            labelled_example(self.record.probe, row),
            tr("at step {step:,}", step=self._clock.last),
        )
        fits = (
            canvas.measure(title, HEADING, bold=True) + canvas.measure(widest, NORMAL) + 2 * SPACE
            < rect.width
        )
        self._dates, body = heading(canvas, rect, title, [(widest, canvas.theme.muted)] * fits)
        return body

    @abstractmethod
    def paint(self, moment: int) -> None: ...

    def show(self, t: float) -> None:
        step = self._clock.step(t)
        moment = self.record.moment(step)
        looked = self.record.steps[moment]
        is_plain = step < self._lags_from or looked == self._clock.last
        for label in self._dates:
            label.set_text("" if is_plain else tr("at step {step:,}", step=looked))
        if moment != self._shown:
            self._shown = moment
            self.paint(moment)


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
