"""The checks of what goes into the model and into its loss."""

from netviz.analysis.findings.evidence import Evidence
from netviz.analysis.findings.kind import Symptom, finds, symptom_of
from netviz.basics.messages import translatable

SLACK = 0.01
DEPENDS = 1e-3
"""An output depends on a change if it moves by so much of what the changed place's own output does."""
FEWEST_ROWS = 200


@finds(
    "shapes-broadcast",
    caption=translatable("every output is compared with every target"),
    evidence=translatable(
        "Outputs of the shape {outputs} meet targets of another shape, and give errors of the shape {pairs}. "
        "The best answer is then the mean of all targets."
    ),
    advice=translatable("Give both the same shape, as with targets.view_as(outputs)."),
    is_early=True,
)
def shapes_broadcast(evidence: Evidence) -> Symptom | None:
    seen = evidence.observed("broadcast")
    return symptom_of(seen) if seen else None


@finds(
    "targets-out-of-range",
    caption=translatable("the targets are not between 0 and 1"),
    evidence=translatable("Binary cross-entropy gets targets from {least:.3g} to {most:.3g}."),
    advice=translatable("Scale the targets to lie from 0 to 1, and mask any that stand for no label."),
    is_early=True,
)
def targets_out_of_range(evidence: Evidence) -> Symptom | None:
    seen, facts = evidence.observed("binary targets"), evidence.facts("binary targets")
    return symptom_of(seen) if seen and (facts["least"] < -SLACK or facts["most"] > 1 + SLACK) else None


@finds(
    "padding-in-loss",
    caption=translatable("padding counts in the loss"),
    evidence=translatable(
        "The label {token:.0f} fills the ends of the sequences, and makes up {share:.0%} of the counted "
        "targets."
    ),
    advice=translatable("If it is padding, give the loss ignore_index={token:.0f}."),
    is_early=True,
)
def padding_in_loss(evidence: Evidence) -> Symptom | None:
    """Find a label that mostly fills the ends. A background or an O tag also stands between others."""
    seen, facts = evidence.observed("padding"), evidence.facts("padding")
    return symptom_of(seen) if seen and facts["share"] > 0.5 and facts["trailing"] > 0.95 else None


@finds(
    "answer-in-input",
    caption=translatable("the model can read its answers"),
    evidence={
        "same": translatable("Each target is the very token that the model is given at that position."),
        "next": translatable(
            "Each target is the next token, and changing a token moves the outputs before it, which must "
            "predict it."
        ),
    },
    advice={
        "same": translatable("Shift the targets by one: give tokens[:, :-1] and predict tokens[:, 1:]."),
        "next": translatable("Give attention a causal mask, and let no other layer look ahead."),
    },
    is_early=True,
)
def answer_in_input(evidence: Evidence) -> Symptom | None:
    """Find a model that is given its targets.

    An autoencoder predicts its own tokens too, but reads all of them first.
    """
    seen, facts = evidence.observed("tokens"), evidence.facts("tokens")
    if seen is None:
        return None
    looks_ahead = facts["effect"] > DEPENDS
    can_read = looks_ahead if facts["targets"] == "next" else not looks_ahead
    return symptom_of(seen, facts["targets"]) if can_read else None


@finds(
    "batch-mixing",
    caption=translatable("examples of a batch affect each other"),
    evidence=translatable(
        "In eval mode, changing one example moves the output of another by {effect:.1%} of what its own "
        "moves."
    ),
    advice=translatable(
        "Look for a missing batch_first=True, a softmax or a mean over dim=0, or a view in place of a "
        "transpose."
    ),
)
def batch_mixing(evidence: Evidence) -> Symptom | None:
    """Find examples that affect each other. A GAN's critic may look at the whole batch on purpose."""
    seen = evidence.observed("mixing")
    if seen is None or evidence.optimizers > 1:
        return None
    return symptom_of(seen) if evidence.facts("mixing")["effect"] > DEPENDS else None


@finds(
    "unshuffled",
    caption=translatable("the batches are sorted by class"),
    evidence=translatable(
        "Examples that are read together have the same label {alike:.0%} of the time. Shuffled, they would "
        "{by_chance:.0%} of the time."
    ),
    advice=translatable("Shuffle the training examples, as with DataLoader(..., shuffle=True)."),
)
def unshuffled(evidence: Evidence) -> Symptom | None:
    """Find batches that are sorted by class.

    Tasks that are learnt one after another have loaders of their own.
    """
    seen, facts = evidence.observed("labels"), evidence.facts("labels")
    if seen is None or facts["rows"] < FEWEST_ROWS or facts["loaders"] > 1 or facts["by_chance"] > 0.9:
        return None
    sorting = (facts["alike"] - facts["by_chance"]) / (1 - facts["by_chance"])
    return symptom_of(seen) if sorting > (0.4 if facts["in_order"] else 0.7) else None
