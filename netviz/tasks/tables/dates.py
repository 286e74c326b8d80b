"""Dates in the orders that people write them, as days."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from netviz.arrays import Array

YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "year first", "day first", "month first"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
START = datetime.min

# Between the parts stands a sign, or one character of another script, as in 2024年1月1日.
_MARK = r"\s*(?:[-/.]|[^\x00-\x7f])\s*"
_NAME = r"(?P<name>[a-z]{3,9})"
_TIME = (
    r"(?:[t\s]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?:z|utc|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d))?)?"
)
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_FORMS = {
    YEAR_FIRST: [
        rf"(?P<year>\d{{4}}){_MARK}{_MONTH}{_MARK}{_DAY}(?:\.|[^\x00-\x7f])?",
        r"(?P<year>\d{4})(?:[-/]|[^\x00-\x7f])(?P<month>\d\d?)[^\x00-\x7f]?",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}[-. ]+{_NAME}[-., ]+{_YEAR}",
        rf"{_NAME}[. ]+{_DAY}(?:st|nd|rd|th)?[, ]+{_YEAR}",
    ],
    DAY_FIRST: [rf"{_DAY}{_MARK}{_MONTH}{_MARK}{_YEAR}"],
    MONTH_FIRST: [rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"],
}
_PATTERNS = {order: [re.compile(form + _TIME) for form in forms] for order, forms in _FORMS.items()}


def date_readings(cells: Sequence[str]) -> dict[str, Array]:
    """Days, with NaN for other cells, by each order of the parts that makes dates of the most."""
    distinct = [cell for cell in dict.fromkeys(cells) if re.search(r"\d", cell)]
    found = {}
    for order in _FORMS:
        first = distinct[:50]
        if 2 * sum(not np.isnan(_days(cell, order)) for cell in first) > len(first):
            known = {cell: _days(cell, order) for cell in distinct}
            found[order] = np.array([known.get(cell, np.nan) for cell in cells])
    fewest = min((np.isnan(days).sum() for days in found.values()), default=0)
    return {order: days for order, days in found.items() if np.isnan(days).sum() == fewest}


def iso_date(days: float) -> str:
    return (START + timedelta(days)).date().isoformat()


def _days(cell: str, order: str) -> float:
    text = unicodedata.normalize("NFKC", cell).lower()
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS[order])), None)
    if match is None:
        return np.nan
    part = {name: value for name, value in match.groupdict().items() if value}
    year, hour = int(part["year"]), int(part.get("hour", 0))
    if len(part["year"]) == 2:
        year += 2000 if year < 50 else 1900
    if "half" in part:
        hour = hour % 12 + (12 if part["half"] == "pm" else 0)
    try:
        month = MONTHS.index(part["name"][:3]) + 1 if "name" in part else int(part["month"])
        day = datetime(year, month, int(part.get("day", 1)))
    except ValueError:
        return np.nan
    time = timedelta(hours=hour, minutes=int(part.get("minute", 0)), seconds=float(part.get("second", 0)))
    if "zone" in part:
        time -= timedelta(hours=int(part["zone"]), minutes=int(part["zone"][0] + part["zone_minutes"]))
    return (day - START + time) / timedelta(days=1)
