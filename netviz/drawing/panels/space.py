"""What the network has made of its data: examples or tokens, placed as a layer sees them."""

from functools import lru_cache
from math import sqrt

import numpy as np
from matplotlib.text import Text

from netviz.analysis.projection import Projection, projection, require_features
from netviz.analysis.verdict import wrong_parts
from netviz.basics.arrays import Array, largest, latest, nearest
from netviz.basics.messages import comma_list, tr
from netviz.drawing.artists.pictures import Pictures
from netviz.drawing.canvas import NORMAL, Canvas
from netviz.drawing.geometry import Rect
from netviz.drawing.images import image_bytes
from netviz.drawing.panels.heading import Key, heading, key_beneath
from netviz.drawing.scene import Panel, SceneSpec
from netviz.drawing.spots.examples import moving_spots
from netviz.drawing.spots.spot import Spot
from netviz.drawing.theme import mix, rgba
from netviz.maths.images import resized, shrunk, value_range
from netviz.maths.tsne import pushed_apart
from netviz.wording.mistakes import class_names
from netviz.wording.numbers import format_percent
from netviz.wording.tokens import token_kinds, token_text

# Reports draw one run several times.
_projection = lru_cache(maxsize=4)(projection)

FILLED, DOT_GAP = 0.27, 11
"""The share of the panel that points may cover once they are parted, and the room for a plain dot."""
MOST_BENEATH = 3
"""A thumbnail among more dots than this could not be read, as they are drawn over it."""


class SpacePanel(Panel):
    """Dots, of which as many as have room are drawn as their thumbnail or their token."""

    share, least, tall = 1.6, (240, 200), True

    def __init__(self, spec: SceneSpec) -> None:
        [self._run], self._clock = spec.runs, spec.clock
        require_features(self._run)
        assert self._run.header.features
        self._info = self._run.header.features
        self._probe = None if self._info.parameter else self._run.probe

    def build(self, canvas: Canvas, rect: Rect) -> None:
        self._found = found = _projection(self._run)
        self._canvas, self.lags = canvas, self._clock.outruns(found.steps)
        _, body = heading(canvas, rect, self._title(), [])
        self._classes, inks, key = self._colouring(canvas, found.rows)
        self._wrong = self._mistakes(found)
        self._add_notes(canvas)
        body = body.inset(top=-6)
        self._area = key_beneath(canvas, body, key) if key and body.height > 200 else body
        self._sizes = np.zeros((len(found.rows), 2))
        self._thumbnails = self._add_thumbnails(canvas, inks)  # first, so that they hide no dot
        dot = 4.5 if self._probe is None or self._probe.images is not None else 7
        self._dots = [canvas.marks([], [], ink, dot, changing=True) for ink in inks]
        self._rings = [
            canvas.marks([], [], ink, dot + 1, mfc="none", markeredgewidth=1.3, changing=True) for ink in inks
        ]
        self._tokens = self._add_tokens(canvas, inks) if self._info.parameter else []
        self._places = self._placed(found)
        self._drawn = _with_room(self._places, self._sizes, MOST_BENEATH if self._thumbnails else np.inf)

    def show(self, t: float) -> None:
        steps, step = self._found.steps, self._clock.step(t)
        moment = max(0, latest(steps, step))
        places, later = self._places[moment], min(moment + 1, len(steps) - 1)
        share = float(np.clip((t - steps[moment]) / max(1, steps[later] - steps[moment]), 0, 1))
        if share and np.isfinite(self._places[later]).all():
            places = places + (self._places[later] - places) * share
        drawn = self._drawn[later if share > 0.5 else moment] & np.isfinite(places[:, 0])
        wrong = self._wrong[moment]
        for number, (dots, rings) in enumerate(zip(self._dots, self._rings, strict=True)):
            own = (self._classes == number) & ~drawn
            dots.set_data(*places[own & ~wrong].T)
            rings.set_data(*places[own & wrong].T)
        if self._thumbnails:
            shown_rows = np.flatnonzero(drawn)
            pictures = np.where(wrong[drawn], shown_rows + len(drawn), shown_rows)
            self._thumbnails.place(pictures, places[drawn])
        for label, (x, y), shown in zip(self._tokens, places.tolist(), drawn.tolist(), strict=False):
            label.set_visible(shown)
            drop = 0.36 * label.get_fontproperties().get_size_in_points() / self._canvas.points
            label.set_position((x, y + drop))

    def steps_shown(self, step: int) -> list[int]:
        return [int(self._found.steps[max(0, latest(self._found.steps, step))])]

    def spots(self) -> list[Spot]:
        return moving_spots(self._run, self._found, self._places, self._sizes) if self._probe else []

    def _title(self) -> str:
        if self._info.parameter:
            return tr("The token embedding")
        if self._info.module is None:
            return tr("What the last hidden layer sees")
        return tr("What {module} makes of the examples", module=self._run.title_of(self._info.module))

    def _add_notes(self, canvas: Canvas) -> None:
        found = self._found
        what, warning = tr("{n:,} examples", n=len(found.rows)), []
        if self._info.parameter:
            what = tr("{n:,} tokens", n=len(found.rows))
        elif self._probe and not self._probe.info.is_scored:
            what = tr("{n:,} training examples", n=len(found.rows))
            warning = [tr("training examples")]
        if found.method == "tsne":
            canvas.note(tr("t-SNE of {what}", what=what), comma_list(["t-SNE", *warning]))
        elif found.method == "linear":
            share = format_percent(found.variance)
            canvas.note(
                tr("PCA of {what}, {share} of the variance", what=what, share=share),
                comma_list(["PCA", *warning]),
            )
        else:
            canvas.note(tr("{what}, as they are", what=what), comma_list(warning))
        if not np.isfinite(found.points).all():
            canvas.note(tr("no dots = the features are NaN"))
        if self._wrong.any():
            canvas.note(self._wrong_key(canvas))

    def _wrong_key(self, canvas: Canvas) -> str:
        """The key to the mistakes. A colour image has a frame of its class's colour anyway."""
        images = self._probe.images if self._probe else None
        if images is None or images.shape[3] == 1:
            return tr("outline = wrong")
        return tr("white outline = wrong") if canvas.theme.is_dark else tr("black outline = wrong")

    def _colouring(self, canvas: Canvas, rows: Array) -> tuple[Array, list[str], Key]:
        """Each point's class, each class's colour, and the key to them."""
        theme, probe = canvas.theme, self._probe
        if probe is None:
            kinds, names = token_kinds([self._run.header.vocabulary.get(token) for token in rows.tolist()])
            key: Key = [(f"● {name}", theme.series[kind]) for kind, name in names.items()]
            return kinds, list(theme.series), key
        targets = probe.groups.read() if probe.groups else probe.targets
        if targets is None or targets[0].size > 1:
            return np.zeros(len(rows), int), [theme.accuracy], []
        values = targets[rows].ravel()
        if probe.info.kind == "values" and not probe.groups:
            inks = [theme.blend(theme.accuracy, theme.loss, share) for share in np.linspace(0, 1, 6)]
            shades = np.searchsorted(np.quantile(values, np.arange(1, 6) / 6), values)
            return shades, inks, [(tr("● low target"), inks[0]), (tr("● high target"), inks[-1])]
        kinds, classes, counts = np.unique(values.astype(int), return_inverse=True, return_counts=True)
        # Past the colours that can be told apart, the rarest classes are grey.
        named = largest(counts, len(theme.classes))
        classes = np.where(np.isin(classes, named), named.searchsorted(classes), len(named))
        texts = class_names(probe)
        key = [
            (f"● {texts[k] if 0 <= k < len(texts) else k}", ink)
            for k, ink in zip(kinds[named], theme.classes, strict=False)
        ]
        if len(kinds) > len(named):
            key.append((tr("● others"), None))
        return classes, [*theme.classes[: len(named)], theme.muted], key

    def _mistakes(self, found: Projection) -> Array:
        """Whether each point's answer is wrong, as (moments, points)."""
        probe = self._probe
        if probe is None or probe.targets is None or probe.info.kind == "values":
            return np.zeros(found.points.shape[:2], bool)
        outputs = (probe.outputs[nearest(probe.steps, step)] for step in found.steps)
        return np.array([wrong_parts(probe, each)[found.rows].any(axis=1) for each in outputs])

    def _add_thumbnails(self, canvas: Canvas, inks: list[str]) -> Pictures | None:
        """Add each example's thumbnail twice: plain for a right answer, and outlined for a wrong one."""
        if self._probe is None or self._probe.images is None:
            return None
        theme, images = canvas.theme, self._probe.images
        limits, images = value_range(images), shrunk(images[self._found.rows], 40)
        side = float(np.clip(self._elbow_room - 2, 14 if images.shape[3] == 1 else 22, 40))
        size = np.array(images.shape[2:0:-1]) * side / max(images.shape[1:3])
        colours = np.array([rgba(ink) for ink in inks])[self._classes][:, None, None]
        pixels = image_bytes(resized(images, *(2 * size[::-1]).astype(int).clip(8)), limits, theme)
        if images.shape[3] == 1:  # ink in the colour of its class, whichever way round the image has it
            ink = pixels[..., 0] / 255
            pixels = mix(theme.background, colours, ink if np.median(ink) < 0.5 else 1 - ink)
        else:
            pixels = _framed(pixels, colours, 4)
            canvas.free_areas.append(self._area)
        pictures = canvas.add(Pictures((size[0], size[1])), changing=True)
        pictures.set_images(np.concatenate([pixels, _framed(pixels, rgba(theme.text), 2)]))
        self._sizes[:] = size + 1
        return pictures

    def _add_tokens(self, canvas: Canvas, inks: list[str]) -> list[Text]:
        texts = [
            token_text(self._run.header.vocabulary, token, alone=True)[:14]
            for token in self._found.rows.tolist()
        ]
        size = 19 if max(map(len, texts)) == 1 and self._area.height > 300 else NORMAL
        self._sizes[:] = [(canvas.measure(text, size, bold=True) + 4, size) for text in texts]
        pairs = zip(texts, self._classes, strict=True)
        return [
            canvas.text(0, 0, text, size, inks[kind], "center", bold=True, changing=True)
            for text, kind in pairs
        ]

    def _placed(self, found: Projection) -> Array:
        """The points on the canvas. True coordinates keep one scale, which a few strays do not set."""
        points, (width, height) = found.points, np.maximum(self._sizes.max(axis=0), 10) / 2
        area = self._area.inset(width, height, width, height + 4)
        sound = points[np.isfinite(points).all(axis=(1, 2))]
        if not len(sound):
            return points
        if found.method != "tsne":
            low = np.minimum(np.quantile(sound, 0.003, axis=(0, 1)), sound[-1].min(axis=0))
            high = np.maximum(np.quantile(sound, 0.997, axis=(0, 1)), sound[-1].max(axis=0))
            return _stretched(points, low, high, area)
        # Distances in a t-SNE mean nothing, so its clumps may open up, and each moment may fill the room.
        gap = min(self._elbow_room, max(2 * height + 1, DOT_GAP))
        low, high = (extreme(points, axis=1, keepdims=True) for extreme in (np.min, np.max))
        margin = min(2 * gap, min(area.width, area.height) / 10)
        places = _stretched(points, low, high, area.inset(margin, margin, margin, margin))
        parted = np.array([pushed_apart(moment, gap) for moment in places])
        return np.asarray(parted.clip((area.left, area.top), (area.right, area.bottom)))

    @property
    def _elbow_room(self) -> float:
        """The side of the square that each point may have to itself."""
        return sqrt(FILLED * self._area.width * self._area.height / len(self._found.rows))


def _stretched(points: Array, low: Array, high: Array, area: Rect) -> Array:
    shares = ((points - (low + high) / 2) / np.where(high > low, high - low, 1)).clip(-0.5, 0.5)
    return np.asarray((area.x, area.y) + shares * (area.width, -area.height))


def _framed(pixels: Array, colours: Array, width: int) -> Array:
    framed = np.broadcast_to(colours, pixels.shape).copy()
    framed[:, width:-width, width:-width] = pixels[:, width:-width, width:-width]
    return framed


def _with_room(places: Array, sizes: Array, most_beneath: float) -> Array:
    """Which glyphs to draw at each moment, so that none touch. One that is drawn stays while it can."""
    drawn = np.zeros(places.shape[:2], bool)
    if not sizes.any():
        return drawn
    reach = (sizes.T[:, :, None] + sizes.T[:, None]).astype(np.float32) / 2
    for moment, centres in enumerate(places.astype(np.float32)):
        across, up = (np.abs(along[:, None] - along) for along in centres.T)
        touching = (across < reach[0]) & (up < reach[1])
        beneath = ((across < sizes[:, :1] / 2) & (up < sizes[:, 1:] / 2)).sum(axis=1)
        covered = beneath > most_beneath
        for n in np.argsort(~drawn[moment - 1], kind="stable").tolist():
            if not covered[n]:
                drawn[moment, n] = True
                covered |= touching[n]
    return drawn
