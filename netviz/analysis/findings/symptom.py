"""What a check finds, or why it cannot look."""

from dataclasses import dataclass, field

type Facts = dict[str, float | str]


@dataclass(frozen=True)
class Symptom:
    """A finding as typed facts."""

    kind: str
    step: int
    layers: tuple[str, ...] = ()
    """By their names in the model."""
    case: str = ""
    """Which of its kind's forms it has."""
    facts: Facts = field(default_factory=dict)


class UnsupportedError(Exception):
    """The run lacks what a check needs. Its one argument is a key of the wording's reasons."""
