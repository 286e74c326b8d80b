"""How many of a probe's examples are used, and how often. Counted, not timed, so that runs repeat."""

from dataclasses import dataclass
from math import ceil

MOST_ROWS = 4096
CHEAP, CHEAP_IF_ASKED = 5e6, 1e8
"""Multiplications up to which every snapshot is evaluated; the second for an explicit Probe taken whole."""
SHARE = 0.04
"""The part of the training time that a costlier probe may take."""
HELD_BYTES, OUTPUT_BYTES = 64e6, 256e3
FEWEST_ROWS, FIRST_GAP = 8, 5


@dataclass(frozen=True)
class Budget:
    rows: int
    affordable: int
    """The rows that are cheap enough to evaluate at every snapshot."""

    def gap(self, rows: int, batch: int, done: int) -> int:
        """The fewest steps after an evaluation that came `done` steps into the run.

        A forward pass costs about half a training step. The first gaps double, as learning is quickest then.
        """
        steady = ceil((rows / (2 * batch) + 0.5) / SHARE)
        return 0 if self.rows <= self.affordable else min(steady, max(FIRST_GAP, done))


def plan(population: int, held: int, stored: int, work: int, asked: int | None, explicit: bool) -> Budget:
    """One example takes `held` bytes, `stored` bytes at each evaluation and `work` multiplications."""
    whole = min(asked or population, population)
    affordable = int((CHEAP_IF_ASKED if explicit else CHEAP) // work)
    if whole <= min(affordable, MOST_ROWS):
        rows = whole
    else:
        affordable = int(CHEAP // work)
        rows = max(min(affordable, 1024), 256 if work < 1e9 else 32)
    fitting = max(FEWEST_ROWS, int(min(HELD_BYTES / max(1, held), OUTPUT_BYTES / max(1, stored))))
    return Budget(min(asked or min(rows, fitting), population), affordable)
