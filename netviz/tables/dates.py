"""Dates in the orders that people write them, as days."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
from dateutil import parser

from netviz.basics.arrays import Array
from netviz.tables.numbers import is_number, most_complete

START = datetime.min.replace(tzinfo=UTC)
TIME = re.compile(r"[T\s]+(\d\d?:\d\d(?!.* \d{4}$).*)")
FULL_DATE = re.compile(r"(19|20)\d{6}$|.*\b\d{4}\b|\w+\W+\w+\W+\d\d\b")
"""dateutil would also make dates of 10-39 and 1.2.3."""


class _Centuries(parser.parserinfo):
    """Rules that put years of two digits from 1950 to 2049. dateutil's own depend on today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else 1950 + (year - 50) % 100


_PARSER = parser.parser(_Centuries())


def date_readings(cells: Sequence[str]) -> list[Array]:
    """The cells as days, with NaN for others: day first, month first, or both if they make as many dates."""
    distinct = [cell for cell in dict.fromkeys(cells) if re.search(r"\d", cell)]
    sample = distinct[:50]
    has_two_orders = any(re.match(r"\d\d?[-/]\d", cell) for cell in sample)
    found = {}
    for day_first in (True, False) if has_two_orders else (True,):
        unread = sum(np.isnan(_days(cell, day_first)) for cell in sample)
        if unread < len(sample) / 2:
            known = {cell: _days(cell, day_first) for cell in distinct}
            found[day_first] = np.array([known.get(cell, np.nan) for cell in cells])
    return list(most_complete(found).values())


def iso_date(days: float) -> str:
    return (START + timedelta(days)).date().isoformat()


def _days(cell: str, day_first: bool) -> float:
    """A date with its time, in days.

    dateutil is slow, and a column repeats its days and its times of day, so each is read on its own.
    """
    day, time, *_ = [*TIME.split(cell), "0:00"]
    time = time.lower().removesuffix("pm") if int(time.partition(":")[0]) > 12 else time  # as in 16:30 pm
    return _parsed(day, day_first) + _parsed(f"2001-01-01 {time}", False) - _parsed("2001-01-01", False)


@lru_cache(100_000)
def _parsed(cell: str, day_first: bool) -> float:
    text = re.sub(r"\s*[^\x00-\x7f]\s*", "- ", unicodedata.normalize("NFKC", cell))  # as in 2024年1月1日
    leading = re.match(r"(\d\d?)[-/. ]+\d\d?\D", text)
    with suppress(ValueError, OverflowError):
        if FULL_DATE.match(text) and (not is_number(cell) or re.fullmatch(r"\d{8}", cell)):
            day = _PARSER.parse(
                text, START, tzinfos=lambda _, s: s or 0, dayfirst=day_first and bool(leading)
            )
            # dateutil changes the order where it must, but a column keeps one.
            if day.year > 1 and (not leading or int(leading[1]) == (day.day if day_first else day.month)):
                return (day - START) / timedelta(days=1)
    return np.nan
