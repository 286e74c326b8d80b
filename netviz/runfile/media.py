"""Images, points and text: as a loop logs them, as a run stores them, and as they are read back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod, sqrt
from typing import Any, ClassVar
from urllib.parse import quote

import numpy as np

from netviz.basics.arrays import Array, spread
from netviz.errors import NetvizError
from netviz.maths.images import channels_last, resized, shrunk
from netviz.runfile.series import MEDIA_BUDGET, Series, StepAxis
from netviz.runfile.table import Table

MOST_IMAGES, IMAGE_BYTES, LEAST_SIDE = 64, 200_000, 64
MOST_POINTS, MOST_LABELS = 2000, 100
TEXT_BYTES = 2000
MOST_VALUES = 250_000_000
"""Of what one Images or Points copies: a gigabyte."""
IMAGE_NOTES, POINT_NOTES = (4,), (TEXT_BYTES,)


class Media(ABC):
    """Something other than a number that a loop logs. It is copied when it is made."""

    kind: ClassVar[str]

    @abstractmethod
    def rows(self, shape: tuple[int, ...] | None) -> tuple[Array, ...]:
        """Its row, in the `shape` of those before it, and a row of notes if it has any."""


class Images(Media):
    """One image or a batch of them, for `rec.log(samples=netviz.Images(batch))`.

    Args:
        images: A tensor, an array or a list of images. Channels (1, 3 or 4) may come first, last or not
            at all. Values may run from 0 to 1, from −1 to 1, from 0 to 255, or be standardised.
    """

    kind = "images"

    def __init__(self, images: Any) -> None:
        shape = _shape(images)
        is_list = isinstance(images, list | tuple)
        has_channels = len(shape) == 3 and (shape[0] in (1, 3) or shape[2] in (1, 3, 4))
        single = len(shape) == 2 or (has_channels and not is_list)
        self._total = 1 if single or not shape else shape[0]
        batch = _array("Images", images if single or not shape else images[:MOST_IMAGES])
        batch = batch[None] if single else batch
        if (
            not batch.size
            or batch.ndim not in (3, 4)
            or (batch.ndim == 4 and not _has_channels(batch.shape[1:]))
        ):
            raise NetvizError(
                "Images takes (height, width), (count, height, width), or either with 1, 3 or 4 channels "
                f"before the height or after the width, not the shape {shape}."
            )
        if len(shape) == 2 and max(shape) > 8 * min(shape) and sqrt(shape[1]).is_integer():
            side = int(sqrt(shape[1]))
            raise NetvizError(
                f"Images of the shape {shape} seem flattened. Give them .reshape(-1, {side}, {side})."
            )
        if batch.ndim == 4 and batch.shape[1] == 4 and batch.shape[3] not in (1, 3):
            batch = batch[:, :3]
        self._batch = channels_last(batch)[..., :3]

    def rows(self, shape: tuple[int, ...] | None) -> tuple[Array, ...]:
        """The images as bytes, and as notes the values of 0 and 255 and the counts kept and given."""
        batch = self._batch
        if shape is None:
            count, height, width, channels = batch.shape
            count = min(count, IMAGE_BYTES // (min(height, LEAST_SIDE) * min(width, LEAST_SIDE) * channels))
            shape = shrunk(batch[:count], int(sqrt(IMAGE_BYTES / count / channels))).shape
        batch = resized(shrunk(batch[: shape[0]], max(shape[1:3])), *shape[1:3])
        batch = batch.mean(axis=3, keepdims=True) if shape[3] == 1 else batch
        finite = batch[np.isfinite(batch)].astype(float)
        low, high = (finite.min(), finite.max()) if finite.size else (np.nan, np.nan)
        row = np.zeros(shape, np.uint8)
        row[: len(batch)] = np.nan_to_num(np.rint((batch - low) / ((high - low) or 1) * 255)).clip(0, 255)
        return row, np.array([low, high, len(batch), self._total], float)


class Points(Media):
    """Points in a plane, for `rec.log(cloud=netviz.Points(xy, labels=y))`.

    Args:
        points: A tensor or an array of the shape (count, 2) or (2, count).
        labels: A class for each point, as whole numbers or as names.
    """

    kind = "points"

    def __init__(self, points: Any, labels: Any = None) -> None:
        xy = _array("Points", points)
        if xy.ndim != 2 or 2 not in xy.shape or not xy.size:
            raise NetvizError(
                f"Points takes the shape (count, 2), not {xy.shape}. For more dimensions, name their layer "
                "in Recorder(features=...), and the space panel projects them."
            )
        xy = xy if xy.shape[1] == 2 else xy.T
        if labels is None:
            labels = [""] * len(xy)
        given = np.asarray(labels.tolist() if hasattr(labels, "tolist") else labels)
        if given.size != len(xy):
            raise NetvizError(f"Points has {len(xy):,} points, and labels of the shape {given.shape}.")
        if given.dtype.kind == "f" and (given % 1 == 0).all():
            given = given.astype(int)
        names, classes = np.unique(given.ravel(), return_inverse=True)
        if len(names) > MOST_LABELS or given.dtype.kind == "f":
            raise NetvizError(
                f"The labels of Points are up to {MOST_LABELS} classes, as whole numbers or names."
            )
        self._points = np.column_stack([xy, classes])[spread(len(xy), MOST_POINTS)]
        self._notes = "\0".join([str(len(xy)), *(str(name)[:18].replace("\0", " ") for name in names)])

    def rows(self, shape: tuple[int, ...] | None) -> tuple[Array, ...]:
        """Each point's x, y and class, and as notes the count given and the names of the classes."""
        row = np.full((MOST_POINTS, 3), np.nan, np.float32)
        row[: len(self._points)] = self._points
        return row, text_row(self._notes)


class Text(Media):
    """Words, for `rec.log(story=netviz.Text(words))`.

    Args:
        text: A string, or a list of strings, each on a line of its own.
    """

    kind = "text"

    def __init__(self, text: str | list[str] | tuple[str, ...]) -> None:
        lines = text.tolist() if isinstance(text, np.ndarray) else text
        lines = [lines] if isinstance(lines, str) else lines
        if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
            raise NetvizError(
                f"Text takes a string or a list of strings, not this {type(text).__name__}. Decode tokens "
                "first."
            )
        self._text = "\n".join(line[: TEXT_BYTES + 1] for line in lines[: TEXT_BYTES + 2])

    def rows(self, shape: tuple[int, ...] | None) -> tuple[Array, ...]:
        return (text_row(self._text),)


def text_row(text: str) -> Array:
    data = text.encode(errors="replace")
    if len(data) > TEXT_BYTES:
        data = (data[: TEXT_BYTES - 3].decode(errors="ignore") + "…").encode()
    return np.frombuffer(data.ljust(TEXT_BYTES, b"\0"), np.uint8)


def row_text(row: Array) -> str:
    return row.tobytes().rstrip(b"\0").decode(errors="replace")


def media_tables(name: str, kind: str) -> tuple[StepAxis, Series, Series]:
    """The steps, the rows and the notes of a logged name."""
    folder = f"logged/{quote(name, safe='').replace('.', '%2E')}"
    axis = StepAxis(f"{folder}/steps", MEDIA_BUDGET, logged=True)
    return axis, Series(f"{folder}/{kind}", axis, kind, label=name), Series(f"{folder}/notes", axis)


@dataclass(frozen=True)
class LoggedMedia:
    """What was logged under one name. Each method reads the moment `row`."""

    kind: str
    steps: Array
    rows: Table
    notes: Table | None

    def images(self, row: int) -> Array:
        """The images as (count, height, width, 1 or 3), in the logged values, to one part in 255."""
        assert self.notes
        low, high, count, _ = self.notes[row]
        return np.asarray(low + self.rows[row][: int(count)] * np.float32((high - low) / 255), np.float32)

    def points(self, row: int) -> tuple[Array, Array, int]:
        """(count, 2) points, the label of each, and how many were logged."""
        assert self.notes
        table, (total, *names) = self.rows[row], row_text(self.notes[row]).split("\0")
        table = table[~np.isnan(table[:, 2])]
        labels = np.array([*names, ""]).take(table[:, 2].astype(int), mode="clip")
        return table[:, :2], labels, int(total) if total.isdecimal() else len(table)

    def text(self, row: int) -> str:
        return row_text(self.rows[row])


def _has_channels(shape: tuple[int, ...]) -> bool:
    return shape[0] in (1, 3, 4) or shape[-1] in (1, 3, 4)


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *_shape(value[0])) if value else (0,)
    return tuple(value.shape) if hasattr(value, "shape") else np.shape(value)


def _array(taker: str, value: Any) -> Array:
    """A copy on the host, of a tensor, an array or a list of them."""
    if (count := prod(_shape(value))) > MOST_VALUES:
        raise NetvizError(
            f"{taker} takes up to {MOST_VALUES:,} values at a time, not {count:,}. Give it fewer or smaller "
            "ones."
        )

    def host(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [host(part) for part in item]
        return item.detach().float().cpu().numpy() if hasattr(item, "detach") else item

    try:
        return np.array(host(value), np.float32)
    except TypeError, ValueError:
        raise NetvizError(f"{taker} takes numbers of one shape, not this {type(value).__name__}.") from None
