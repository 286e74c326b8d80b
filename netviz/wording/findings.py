"""Findings in words: a caption, the evidence, and one thing to try."""

from dataclasses import dataclass
from typing import Any

from netviz.analysis.findings.symptom import Symptom
from netviz.runfile.run import Run
from netviz.words import first_few, printable, tr, translatable, translated

CAPTIONS = {
    "non-finite": translatable("first NaN or infinity"),
    "diverging": translatable("the loss is diverging"),
    "stalled": translatable("the loss has not fallen"),
    "vanishing-gradients": translatable("gradients vanish in {layers}"),
    "dead-units": translatable("most units are dead in {layers}"),
    "saturated-units": translatable("most units are saturated in {layers}"),
    "identical-units": translatable("units are identical in {layers}"),
    "not-updated": translatable("nothing updates {layers}"),
    "no-gradient": translatable("no gradient reaches {layers}"),
    "gradients-not-cleared": translatable("gradients are not cleared"),
    "softmax-twice": translatable("probabilities go into a loss for logits"),
    "left-in-eval-mode": translatable("training goes on in eval mode"),
    "unscaled-inputs": translatable("the inputs are not scaled"),
    "overfitting": translatable("overfitting begins"),
}
EVIDENCE = {
    ("non-finite", "loss"): translatable(
        "The loss is {value}, and no loss or weight recorded before it was."
    ),
    ("non-finite", "gradient"): translatable(
        "The gradient of {layer} is not finite, and those of later layers are."
    ),
    ("non-finite", "weight"): translatable(
        "A weight of {layer} is not finite. At the snapshot before, all were."
    ),
    ("diverging", ""): translatable("The loss was down to {best:.3g}, and rose to {late:.3g}."),
    ("diverging", "spike"): translatable(
        "The loss leapt from {start:.3g} to {peak:.3g}, and has only come back to {late:.3g}."
    ),
    ("stalled", "flat"): translatable("The loss began at {start:.3g} and ends at {late:.3g}."),
    ("stalled", "guessing"): translatable(
        "The loss began at {start:.3g} and lies flat at {late:.3g}. The answers are hardly better than "
        "guessing."
    ),
    ("vanishing-gradients", ""): translatable(
        "Gradients shrink from {last:.2g} in the last layer to {first:.2g} in {layer}, which has moved by "
        "{moved:.3%} of its size."
    ),
    ("dead-units", ""): translatable(
        "At step {last:,}, {share:.0%} of the units of {layer} are off for every probe example that was "
        "tried. At step {first:,} it was {start:.0%}."
    ),
    ("saturated-units", ""): translatable(
        "At step {last:,}, {share:.0%} of the values of {layer} on the probe are at their function's limits. "
        "At step {first:,} it was {start:.0%}."
    ),
    ("identical-units", ""): translatable(
        "Of {units:,} recorded units of {layer}, {alike:,} began with equal weights and still have them."
    ),
    ("not-updated", "stray"): translatable(
        "These weights are trainable and have gradients of up to {size:.2g}, but are in no optimizer. They "
        "have not moved in {steps:,} steps."
    ),
    ("not-updated", "by hand"): translatable(
        "These weights are trainable and have gradients of up to {size:.2g}, but have not moved in "
        "{steps:,} steps."
    ),
    ("not-updated", "all"): translatable(
        "A loss was logged {logs:,} times, and no update ever reached the model."
    ),
    ("no-gradient", "none"): translatable(
        "The output depends on these trainable weights, yet they have no gradient in any of {snapshots:,} "
        "snapshots read."
    ),
    ("no-gradient", "zero"): translatable(
        "The output depends on these trainable weights, yet their gradient is exactly 0 in all {snapshots:,} "
        "snapshots read."
    ),
    ("gradients-not-cleared", ""): translatable(
        "In {times:,} of {looks:,} steps watched, the new gradient was added to that of the step before."
    ),
    ("softmax-twice", ""): translatable(
        "The outputs pass through {function}, and then into the loss {loss}."
    ),
    ("left-in-eval-mode", ""): translatable(
        "Dropout or norm modules that were on at step {before:,} were off, with their whole network, in "
        "{times:,} later steps watched. There are {modules:,} of them."
    ),
    ("unscaled-inputs", ""): translatable(
        "The inputs reach {layer} with a root mean square of {scale:.3g}, and no norm layer follows."
    ),
    ("overfitting", "loss"): translatable(
        "Since then the held-out loss has risen from {best:.3g} to {late:.3g}, while the training loss "
        "fell from {training_then:.3g} to {training_late:.3g}."
    ),
    ("overfitting", "accuracy"): translatable(
        "The held-out accuracy has fallen from {top:.1%} to {end:.1%} and its loss has risen from "
        "{best:.3g} to {late:.3g}, while the training loss fell from {training_then:.3g} to "
        "{training_late:.3g}."
    ),
}
ADVICE = {
    "non-finite": translatable(
        "Look for NaN in the data, and for a log, a root or a division that may get 0."
    ),
    "diverging": translatable("Divide the learning rate by 10."),
    "stalled": translatable("Fit a single batch first, with learning rates 10 times higher and lower."),
    "vanishing-gradients": translatable(
        "Use ReLU with Kaiming initialisation, or add shortcuts between layers."
    ),
    "dead-units": translatable("Lower the learning rate, or use LeakyReLU."),
    "saturated-units": translatable("Start with smaller weights, as Xavier initialisation gives."),
    "identical-units": translatable("Start the weights at random values, not at a constant."),
    "not-updated": translatable(
        "Make the optimizer from model.parameters() once the model is complete, and call its step(). To "
        "freeze a layer on purpose, set requires_grad to False."
    ),
    "no-gradient": translatable(
        "Look for detach(), no_grad(), NumPy or rounding after them, or a zero_grad() between backward() "
        "and step()."
    ),
    "gradients-not-cleared": translatable("Call optimizer.zero_grad() once in every step."),
    "softmax-twice": translatable("Remove the last {function}, and give the loss the form that it expects."),
    "left-in-eval-mode": translatable("Call model.train() after each validation."),
    "unscaled-inputs": translatable(
        "Subtract the training inputs' mean, and divide by their standard deviation."
    ),
    "overfitting": translatable("Stop at this step, or add data, weight decay or dropout."),
}
REASONS = {
    "short": translatable("The run is too short."),
    "unobserved": translatable("This needs facts that the recorder did not observe in this run."),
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
    facts = _facts(run, symptom)
    evidence, advice = (
        translated(text).format(**facts)
        for text in (EVIDENCE[symptom.kind, symptom.case], ADVICE[symptom.kind])
    )
    return Finding(symptom.kind, symptom.step, list(symptom.layers), evidence, advice)


def finding_caption(run: Run, symptom: Symptom) -> str:
    if symptom.case == "all":
        return tr("nothing updates the model")
    return translated(CAPTIONS[symptom.kind]).format(**_facts(run, symptom))


def reason(key: str) -> str:
    return translated(REASONS[key])


def _facts(run: Run, symptom: Symptom) -> dict[str, Any]:
    known = {layer.name: layer.title for layer in run.layers}
    titles = [known.get(name, name) for name in symptom.layers]
    return symptom.facts | {"layer": "".join(titles[:1]), "layers": first_few(titles, 3)}


def finding_lines(run: Run, symptom: Symptom) -> list[str]:
    """For a terminal."""
    found = finding(run, symptom)
    head = f"{symptom.kind}, step {symptom.step:,}: {finding_caption(run, symptom)}"
    return list(map(printable, [head, f"  {found.evidence}", f"  Try: {found.advice}"]))
