"""What a check finds, and one record for each kind of finding: its check, its words and its picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from netviz.analysis.findings.evidence import Evidence, Facts, UnsupportedError
from netviz.runfile.header import Observation

type Words = str | Mapping[str, str]
"""A message whose placeholders are a symptom's facts, or one for each of its cases."""
type Picture = Literal["loss", "accuracy", "lr", "network", "change", "gradients", "dead", "saturated"]
type Test = Callable[[Evidence], Symptom | None]


@dataclass(frozen=True)
class Symptom:
    """A finding as typed facts."""

    step: int
    layers: tuple[str, ...] = ()
    """By their names in the model."""
    case: str = ""
    """Which of its kind's forms it has."""
    facts: Facts = field(default_factory=dict)
    place: str | None = None
    """The file and line of the call that is at fault."""
    standing: Literal["first", "usual", "last resort"] = "usual"
    """A last resort is reported only if no earlier check has found anything."""
    kind: str = ""
    follows: bool = False
    """It may be a mere effect of an earlier finding. The diagnosis fills in these two."""


def symptom_of(observation: Observation, case: str = "", **more: Any) -> Symptom:
    return Symptom(observation.step, (), case, observation.facts | more, observation.place)


@dataclass(frozen=True)
class FindingKind:
    """A fault that netviz can name."""

    name: str
    check: Test
    caption: Words
    evidence: Words
    advice: Words
    picture: Picture
    is_effect: bool
    """Other faults may bring it about. After one of those, it has no advice of its own."""
    is_early: bool
    """The first steps show it for certain."""
    stops_gradients: bool

    def found_in(self, evidence: Evidence) -> Symptom | None:
        """What its check finds, for another check to build on. One that cannot be made finds nothing."""
        try:
            return self.check(evidence)
        except UnsupportedError:
            return None


def finds(
    name: str,
    *,
    caption: Words,
    evidence: Words,
    advice: Words,
    picture: Picture = "loss",
    is_effect: bool = False,
    is_early: bool = False,
    stops_gradients: bool = False,
) -> Callable[[Test], FindingKind]:
    """Make a record of the check that it decorates."""
    return lambda check: FindingKind(
        name, check, caption, evidence, advice, picture, is_effect, is_early, stops_gradients
    )
