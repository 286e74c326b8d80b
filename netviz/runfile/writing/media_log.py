"""Logged images, points, text and marks on their way to a writer."""

import numpy as np

from netviz.errors import NetvizError
from netviz.runfile.header import MAX_MEDIA
from netviz.runfile.media import Media, media_tables, text_row
from netviz.runfile.series import MARK_STEPS, MARKS, Series
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.writer import RunWriter

DENSITY = 32
"""What follows the last of its name within this part of the run is kept only if it is the last."""


class MediaLog:
    """The media of one run. Logging at every step costs little, and does not fill the disk."""

    def __init__(self, writer: RunWriter) -> None:
        self._writer = writer
        self.layouts: dict[str, tuple[str, tuple[int, ...]]] = {}
        """Each name's kind, and the shape of its rows."""
        self._stored: dict[str, int] = {}
        self._waiting: dict[str, tuple[int, Media]] = {}
        self._first: int | None = None

    def add(self, step: int, name: str, media: Media) -> None:
        if name not in self.layouts and len(self.layouts) >= MAX_MEDIA:
            raise NetvizError(
                f"Cannot log {name!r}: a run holds {MAX_MEDIA} names of media. Log one name many times."
            )
        if name in self.layouts and (kind := self.layouts[name][0]) != media.kind:
            raise NetvizError(
                f"Cannot log {name!r} as {media.kind}: it was logged as {kind} before. Use another name."
            )
        self._first = step if self._first is None else min(step, self._first)
        self._waiting[name] = step, media
        if name not in self._stored or abs(step - self._stored[name]) > (step - self._first) / DENSITY:
            self._store(name)

    def mark(self, step: int, text: str) -> None:
        self._writer.write(Record({MARK_STEPS: np.array([step]), MARKS: text_row(text)[None]}))

    def adopts(self, record: Record) -> bool:
        """Whether a record of the run's history fits what has been logged since, as all later must fit it."""
        for series, rows in record.tables.items():
            if isinstance(series, Series) and series.label is not None:
                layout = series.kind, rows.shape[1:]
                return self.layouts.setdefault(series.label, layout) == layout
        return True

    def flush(self) -> None:
        for name in list(self._waiting):
            self._store(name)

    def _store(self, name: str) -> None:
        step, media = self._waiting.pop(name)
        self._stored[name] = step
        rows = media.rows(self.layouts[name][1] if name in self.layouts else None)
        self.layouts[name] = media.kind, rows[0].shape
        arrays = (np.array([step]), *(row[None] for row in rows))
        self._writer.write(Record(dict(zip(media_tables(name, media.kind), arrays, strict=False))))
