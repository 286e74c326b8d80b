"""The checks that a model's outputs, its targets and its loss suit one another."""

from dataclasses import replace

from netviz.analysis.findings.evidence import Evidence, Facts
from netviz.analysis.findings.kind import Symptom, finds, symptom_of
from netviz.analysis.findings.losses import SHORT, stretches
from netviz.basics.messages import translatable

LARGE_TARGETS, FAR_BELOW = 100, 50


@finds(
    "outputs-limited",
    caption=translatable("the outputs cannot reach their targets"),
    evidence={
        "logits": translatable("The outputs pass through {function}, and then into the loss {loss}."),
        "range": translatable(
            "The model ends in {function}, and the targets run from {least:.3g} to {most:.3g}."
        ),
        "single": translatable(
            "Cross-entropy gets a single score for each example, so its loss is always 0."
        ),
    },
    advice={
        "logits": translatable("Remove the last {function}, and give the loss the form that it expects."),
        "range": translatable("Scale the targets to what {function} can give, or remove it."),
        "single": translatable("Give the model an output for each class, or use BCEWithLogitsLoss."),
    },
    is_early=True,
)
def outputs_limited(evidence: Evidence) -> Symptom | None:
    first, loss = evidence.observed("first loss"), evidence.header.loss_facts
    pair = loss.squashed if loss else None
    if first and first.facts.get("outputs") == 1:
        return symptom_of(first, "single")
    if pair and pair[0] in ("relu", "leaky_relu", "tanh"):
        named: Facts = {"function": pair[0], "loss": pair[1]}
        # Of bare tensors only the graph is known, and not the place of the loss.
        return symptom_of(first, "logits", **named) if first else Symptom(evidence.first, (), "logits", named)
    seen, facts = evidence.observed("output range"), evidence.facts("output range")
    # A loop may scale its batch's targets before it uses them, but then its loss has no reason to be below 0.
    if seen and facts["outside"] > 0.05 and (facts["is_certain"] or (evidence.finite_losses < 0).any()):
        return symptom_of(seen, "range")
    return None


@finds(
    "unbounded-loss",
    caption=translatable("the loss has no lowest value"),
    evidence={
        "": translatable("The loss has fallen from {start:.3g} to {least:.3g}."),
        "scores": translatable("The loss is below 0, as NLLLoss gets scores that are not log-probabilities."),
    },
    advice={
        "": translatable(
            "Look for a wrong sign or a negative weight in the loss, or a spread that may shrink to 0."
        ),
        "scores": translatable("End the model with log_softmax, or use CrossEntropyLoss."),
    },
)
def unbounded_loss(evidence: Evidence) -> Symptom | None:
    """Find a loss that falls without end.

    A likelihood may go somewhat below 0, and a GAN's or an agent's loss far below.
    """
    seen, values = evidence.observed("log probabilities"), evidence.finite_losses
    if not len(values) or evidence.has_rival:
        return None
    if seen and evidence.facts("log probabilities")["excess"] > 0.05 and values.min() < 0:
        return symptom_of(seen, "scores")
    if values.min() < -FAR_BELOW * max(1, abs(values[0])):
        return Symptom(
            evidence.first + int((values < 0).argmax()), facts={"start": values[0], "least": values.min()}
        )
    return None


@finds(
    "one-class",
    caption=translatable("all training examples have one label"),
    evidence={
        "": translatable("The loss has got {rows:,.0f} labels from the loader, and all are the same."),
        "ignored": translatable(
            "A loss over two classes ignores the class {ignored:.0f}, so only the other counts."
        ),
    },
    advice={
        "": translatable("Check how the labels are made, and shuffle the data before splitting it."),
        "ignored": translatable("Give these outputs a loss of their own, without that ignore_index."),
    },
)
def one_class(evidence: Evidence) -> Symptom | None:
    """Find training labels that are all the same.

    A contrastive loss makes its own labels, which may all be 0.
    """
    if ignored := evidence.observed("ignored class"):
        return symptom_of(ignored, "ignored")
    seen, facts = evidence.observed("labels"), evidence.facts("labels")
    is_constant = seen and facts["commonest"] == 1 and facts["are_data"] and facts["rows"] >= SHORT
    return symptom_of(seen) if seen and is_constant else None


@finds(
    "unscaled-targets",
    caption=translatable("the targets are not scaled"),
    evidence=translatable(
        "The targets have a root mean square of {scale:.3g}, and the model does no better than their mean."
    ),
    advice=translatable("Subtract the training targets' mean, and divide by their standard deviation."),
)
def unscaled_targets(evidence: Evidence) -> Symptom | None:
    seen, loss = evidence.observed("value targets"), evidence.training_loss
    if seen is None or loss is None or evidence.facts("value targets")["scale"] < LARGE_TARGETS:
        return None
    guessing = evidence.facts("first loss").get("guessing")
    is_long = evidence.length >= SHORT
    has_stalled = is_long and guessing and stretches(loss)[1][-3:].min() > 0.7 * guessing
    return replace(symptom_of(seen), place=None) if evidence.has_broken or has_stalled else None
