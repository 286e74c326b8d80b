"""Exact events in a run."""

from dataclasses import dataclass

from netviz.runfile.run import Run


@dataclass(frozen=True)
class Milestone:
    step: int
    text: str
    """A caption of up to about 45 characters, without the step."""
    chart: str
    """The name of the chart on which it is marked."""


def milestones(run: Run) -> list[Milestone]:
    """In the order of their steps."""
    return []
