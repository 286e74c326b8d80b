"""The public function that says what went wrong in a training."""

import os
from dataclasses import dataclass

from netviz.analysis.findings.checks import diagnosis
from netviz.runfile.loading import as_run
from netviz.runfile.run import Run
from netviz.wording.findings import Finding, finding, reason


@dataclass(frozen=True)
class Skipped:
    """A check that the run cannot support."""

    kind: str
    reason: str


@dataclass(frozen=True)
class Check:
    """The findings, the likely cause first, and the checks that were not made."""

    findings: list[Finding]
    skipped: list[Skipped]


def check(run: str | os.PathLike[str] | Run) -> Check:
    """Look for the usual faults of a training, as `netviz check` does."""
    run = as_run(run)
    found = diagnosis(run)
    return Check(
        [finding(run, symptom) for symptom in found.symptoms],
        [Skipped(kind, reason(key)) for kind, key in found.skipped.items()],
    )
