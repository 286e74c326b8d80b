"""The numbers that a script prints again and again, each with a label."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from netviz.recording.heard.hearing import Hearing
from netviz.recording.listening.events import Site, site_of
from netviz.recording.listening.trackers import is_counter
from netviz.recording.process import in_isolation

FEWEST_STEPS = 3
MOST_CURVES, MOST_CANDIDATES, MOST_POINTS = 64, 1000, 1000
LONGEST_LINE, MOST_WORDS = 1000, 4

COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
WRAPPER = re.compile(r"\b(?:tensor|np\.float\d+|array)\(\[*|(?:(?<=[=:])|(?<=[=:] ))\[+(?=[^\s,/]+\])")
DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?![\d,])|\d+)"
NUMBER = re.compile(
    rf"(?<![\w.@+-])(?P<value>[-+]?(?:(?>{DIGITS}\.\d+|{DIGITS}|\.\d+)(?:e[-+]?\d+)?+|nan|inf))"
    rf"(?:\s*/\s*(?P<whole>{DIGITS})(?!\.?\d))?(?P<after>\s?%|[a-z]+|:|[.,-]\d|\s(?:m?s|secs?|seconds|min)\b)?",
    re.IGNORECASE,
)
SEPARATOR = re.compile(r"[|,;\t\[\]{}]|\s{2,}(?=\w)|\s-+\s|>")
SPLIT = re.compile(r"(?<![a-z])(train(ing)?|val(id(ation)?)?|eval|test)(?![a-z])", re.IGNORECASE)


def labelled_numbers(line: str) -> Iterator[tuple[str, float, bool]]:
    """Each label, its number, and whether that is whole. A word such as "test" holds for what follows."""
    line, start, split = WRAPPER.sub("", COLOUR.sub("", line)), 0, ""
    for found in NUMBER.finditer(line):
        before, start = line[start : found.start()], found.end()
        label = _label(SEPARATOR.split(before.rstrip())[-1])
        split = words[-1][0] if (words := SPLIT.findall(before)) else split
        # A unit, a date, or an index as in "class 3: 55%".
        if not label or is_counter(label) or (found["after"] or "%").strip() != "%":
            continue
        value = float(found["value"].replace(",", ""))
        if found["whole"]:
            whole = float(found["whole"].replace(",", ""))
            if not (whole and re.search("acc|correct|right", label, re.IGNORECASE)):
                continue
            value /= whole
        is_whole = not (found["whole"] or found["after"]) and found["value"].replace(",", "").isdigit()
        yield (
            label if SPLIT.search(label) or label.lower() == "lr" or not split else f"{split} {label}",
            value,
            is_whole,
        )


def _label(text: str) -> str:
    """Its last few words. "Test set: loss" is "Test loss"."""
    words = (
        re.sub(r"[:='\"]|\bset\b", " ", text)
        .strip(" .()*#-" if text.count("(") != text.count(")") else " .*#-")
        .split()
    )
    label = " ".join(words[-MOST_WORDS:])
    return label if label[:1].isalpha() else ""


type Place = tuple[Site, tuple[str, ...], int]
"""Where a kind of line is printed, its labels, and one among them."""


class PrintedCurves:
    """What is printed while one model trains. A label makes a curve once it has come at a few steps."""

    def __init__(self, hearing: Hearing) -> None:
        self._hearing = hearing
        self._names: dict[Place, str | None] = {}
        self._uses: Counter[str] = Counter()
        self._waiting: dict[Place, list[tuple[int, float, bool]]] = {}

    def add(self, numbers: list[tuple[str, float, bool]]) -> None:
        if not self._hearing.is_current:
            return
        labels, step = tuple(label for label, _, _ in numbers), self._hearing.listener.step
        site = site_of(sys._getframe())
        for n, (label, value, is_whole) in enumerate(numbers):
            place = site, labels, n
            if name := self._names.get(place):
                self._hearing.report("printed", name, value, "what it prints")
            elif place not in self._names and len(self._names) < MOST_CURVES:
                self._consider(place, label, (step, value, is_whole))

    def _consider(self, place: Place, label: str, point: tuple[int, float, bool]) -> None:
        if place not in self._waiting and len(self._waiting) == MOST_CANDIDATES:
            del self._waiting[next(iter(self._waiting))]
        points = self._waiting.setdefault(place, [])
        points[MOST_POINTS:] = [point]
        if len({step for step, _, _ in points}) < FEWEST_STEPS:
            return
        del self._waiting[place]
        first, second, third = (value for _, value, _ in points[-3:])
        if all(is_whole for _, _, is_whole in points) and third - second == second - first > 0:
            self._names[place] = None  # a counter by another name
            return
        self._uses[label] += 1
        name = self._names[place] = label if self._uses[label] == 1 else f"{label} {self._uses[label]}"
        for step, value, _ in points:
            self._hearing.report("printed", name, value, "what it prints", step)


def overhear(hear: Callable[[list[tuple[str, float, bool]]], None]) -> None:
    """Pass on the numbers of each line that is printed. The streams stay the objects that they are."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            stream.write = _passing_on(stream.write, hear)  # type: ignore[method-assign]


def _passing_on(write: Callable[[str], int], hear: Callable[[list[tuple[str, float, bool]]], None]) -> Any:
    begun = ""

    def passing_on(text: str, /) -> int:
        nonlocal begun
        written = write(text)
        with suppress(Exception):
            if not in_isolation():
                # A progress bar writes its line again and again, and the last time counts.
                *lines, begun = (part[part.rfind("\r", 0, -1) + 1 :] for part in (begun + text).split("\n"))
                begun = begun[: LONGEST_LINE + 1]
                for line in lines:
                    if len(line) <= LONGEST_LINE and (numbers := list(labelled_numbers(line))):
                        hear(numbers)
        return written

    return passing_on
