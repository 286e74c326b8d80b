"""What the page answers a click or a move of the scrubber with, packed within a budget."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from netviz.basics.arrays import Array, spread
from netviz.basics.messages import tr
from netviz.drawing.spots.spot import Spot, SpotHistory
from netviz.reports.mistakes import MistakeCards, earlier_cards, thumbnail
from netviz.reports.pictures import Film
from netviz.runfile.run import Run
from netviz.wording.verdict import Summary

LEAST_BUDGET = 200_000
"""Bytes. Otherwise the budget is what the film takes."""
MOST_SPOTS, MOST_STEPS, FEWEST_STEPS = 2000, 320, 10
"""More spots than this in one film are too thin to hit."""


@dataclass(frozen=True)
class Packed:
    """The data, as deflated JSON, with a sentence for each thing that was left out."""

    data: bytes
    pictures: dict[str, str]
    """Examples' PNGs in base 64, which would not deflate, by "run/row"."""
    notes: list[str]


def pack(film: Film, found: Sequence[Summary]) -> Packed:
    """Pack the spots' histories and the mistakes within the budget.

    Where they are too large, first steps are left out and then spots. No value is ever changed.
    """
    budget = max(LEAST_BUDGET, len(film.data))
    spots = _lines_last(film)
    cards_at = [cache(partial(earlier_cards, summary, len(found))) for summary in found]
    for most_spots, most_steps in _limits():
        tables = _Tables(found, most_steps)
        content = {
            "spots": list(map(tables.spot, spots[:most_spots])),
            "mistakes": [tables.mistakes(number, own) for number, own in enumerate(cards_at)],
            "histories": tables.histories,
            "steps": list(tables.steps),
        }
        data = zlib_ng.compress(json.dumps(content, separators=(",", ":")).encode())
        if len(data) <= budget:
            break
    pictures = _pictures([summary.run for summary in found], tables.examples, budget - len(data))
    notes = []
    if tables.is_thinned:
        notes.append(
            tr("To keep this page small, it holds at most {n:,} steps of each history.", n=most_steps)
        )
    if len(spots) > most_spots:
        notes.append(tr("Only {n:,} of the film's {total:,} parts answer.", n=most_spots, total=len(spots)))
    if len(pictures) < len(tables.examples):
        notes.append(tr("Some examples come without their picture."))
    return Packed(data, pictures, notes)


def _lines_last(film: Film) -> list[Spot]:
    """A film's spots, with the lines last: they are the most numerous, so the first to be left out."""
    spots = [spot for panel in film.scene.panels for spot in panel.spots()]
    return sorted(spots, key=lambda spot: spot.shape == "line")


def _limits() -> Iterator[tuple[int, int]]:
    """Ever fewer spots and steps."""
    spots, steps = MOST_SPOTS, MOST_STEPS
    while spots:
        yield spots, steps
        if steps > FEWEST_STEPS:
            steps //= 2
        else:
            spots //= 2


class _Tables:
    """Histories and lists of steps, each kept once however many spots refer to it."""

    def __init__(self, found: Sequence[Summary], most_steps: int) -> None:
        self._found, self._most_steps = found, most_steps
        self._runs = [summary.run for summary in found]
        self._numbers: dict[object, int] = {}
        self.histories: list[dict[str, Any]] = []
        self.steps: dict[tuple[int, ...], int] = {}
        self.examples: dict[tuple[int, int], int] = {}
        """How many cards show each run's row that has a picture."""
        self.is_thinned = False

    def mistakes(self, number: int, cards_at: Callable[[int], MistakeCards | None]) -> dict[str, Any] | None:
        probe = self._runs[number].probe
        if probe is None or cards_at(len(probe.steps) - 1) is None:
            return None
        kept = self._kept(probe.steps)
        moments = filter(None, map(cards_at, kept.tolist()))
        return {
            "steps": self._steps(probe.steps[kept]),
            "moments": [
                {
                    "text": " ".join(own.sentences),
                    "cards": [
                        [*card[:4], self._picture(number, row, cards=1)]
                        for card, row in zip(own.cards, own.rows, strict=True)
                    ],
                }
                for own in moments
            ],
        }

    def spot(self, spot: Spot) -> dict[str, Any]:
        rect = [round(float(edge), 1) for edge in vars(spot.rect).values()]
        found: dict[str, Any] = {"shape": spot.shape, "rect": rect, "history": self._history(spot.history)}
        if spot.track:
            points = np.rint(np.nan_to_num(spot.track.points, nan=-1, posinf=-1, neginf=-1)).astype(int)
            found["track"] = {"steps": self._steps(spot.track.steps), "points": points.tolist()}
        return found

    def _history(self, history: SpotHistory) -> int:
        run = self._runs.index(history.run)
        key = run, history.name, history.quantity, history.note, history.row
        if key not in self._numbers:
            self._numbers[key] = len(self.histories)
            kept = self._kept(history.steps)
            self.histories.append(
                {
                    "name": ": ".join(filter(None, [self._found[run].label, history.name])),
                    "note": history.note,
                    "quantity": history.quantity,
                    "steps": self._steps(history.steps[kept]),
                    "values": " ".join(f"{value:z.5g}" for value in history.values[kept].tolist()),
                    "texts": [history.texts[n] for n in kept.tolist()] if history.texts else [],
                    "picture": self._picture(run, history.row, cards=0),
                }
            )
        return self._numbers[key]

    def _kept(self, steps: Array) -> Array:
        self.is_thinned |= len(steps) > self._most_steps
        return spread(len(steps), self._most_steps)

    def _steps(self, steps: Array) -> int:
        return self.steps.setdefault(tuple(steps.tolist()), len(self.steps))

    def _picture(self, run: int, row: int | None, cards: int) -> str | None:
        probe = self._runs[run].probe
        if row is None or probe is None or probe.images is None:
            return None
        self.examples[run, row] = self.examples.get((run, row), 0) + cards
        return f"{run}/{row}"


def _pictures(runs: Sequence[Run], examples: dict[tuple[int, int], int], room: int) -> dict[str, str]:
    """As many examples' pictures as there is room for, those that are most often wrong first."""
    pictures = {}
    for run, row in sorted(examples, key=lambda example: -examples[example]):
        probe = runs[run].probe
        assert probe and probe.images is not None
        png = thumbnail(probe.images[row])
        room -= len(png)
        if room < 0:
            break
        pictures[f"{run}/{row}"] = b64encode(png).decode()
    return pictures
