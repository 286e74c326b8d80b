"""Findings in words: a caption, the evidence, and one thing to try."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from netviz.analysis.findings.checks import KINDS
from netviz.analysis.findings.kind import Symptom, Words
from netviz.basics.messages import filled, name_list, printable, sentences, tr, translatable, translated
from netviz.runfile.run import Run

REASONS = {
    "short": translatable("The run is too short."),
    "unobserved": translatable("This needs facts that the recorder did not observe in this run."),
    "unheard": translatable("It needs a PyTorch loop that netviz has listened to."),
    "no probe": translatable("It needs a probe."),
    "no loss": translatable("No training loss was logged."),
    "no held-out loss": translatable("It needs a training loss and a held-out loss."),
    "need not fall": translatable(
        "The loss may be a GAN's or an agent's, which need not fall. A probe would tell."
    ),
    "no gradients": translatable("No gradients were recorded."),
    "no backward": translatable("No call of backward() was seen."),
    "unknown loss": translatable("The loss is not one that netviz knows."),
    "no inputs": translatable("No real-valued inputs were seen to reach a layer."),
}


@dataclass(frozen=True)
class Finding:
    """Something that went wrong. `layers` have their names in the model."""

    kind: str
    step: int
    layers: list[str]
    evidence: str
    advice: str


def finding(run: Run, symptom: Symptom) -> Finding:
    kind = KINDS[symptom.kind]
    evidence, advice = (_filled(words, run, symptom) for words in (kind.evidence, kind.advice))
    if symptom.place:
        evidence = sentences([evidence, tr("See {place}.", place=symptom.place)])
    if symptom.follows:
        advice = tr("Mend the first finding first, as this may follow from it.")
    return Finding(symptom.kind, symptom.step, list(symptom.layers), evidence, advice)


def finding_caption(run: Run, symptom: Symptom) -> str:
    return _filled(KINDS[symptom.kind].caption, run, symptom)


def _filled(words: Words, run: Run, symptom: Symptom) -> str:
    message = words if isinstance(words, str) else words.get(symptom.case) or words[""]
    return filled(message, **_facts(run, symptom))


def reason(key: str) -> str:
    return translated(REASONS[key])


def _facts(run: Run, symptom: Symptom) -> dict[str, Any]:
    titles = [run.title_of(name) for name in symptom.layers]
    return symptom.facts | {"layer": "".join(titles[:1]), "layers": name_list(titles, 3)}


def finding_lines(run: Run, symptom: Symptom) -> list[str]:
    """A finding as lines for a terminal."""
    found = finding(run, symptom)
    head = f"{symptom.kind}, step {symptom.step:,}: {finding_caption(run, symptom)}"
    return list(map(printable, [head, f"  {found.evidence}", f"  Try: {found.advice}"]))


def findings_text(run: Run, symptoms: Iterable[Symptom]) -> str:
    return "\n\n".join("\n".join(finding_lines(run, symptom)) for symptom in symptoms)
