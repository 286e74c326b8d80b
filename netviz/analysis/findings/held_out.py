"""The checks of a loop's evaluation: its mode, and how its examples compare with the training's."""

from dataclasses import replace

from netviz.analysis.findings.evidence import GOOD, RARE, Evidence
from netviz.analysis.findings.kind import Symptom, finds, symptom_of
from netviz.analysis.findings.losses import SHORT
from netviz.basics.messages import translatable

FEWEST_ROWS = 50
SPARE_BITS = 12
"""Rows with so much more variety than their number needs are not equal by chance."""


@finds(
    "evaluated-in-train-mode",
    caption=translatable("the evaluation runs in training mode"),
    evidence={
        "": translatable(
            "Dropout or BatchNorm was in training mode in {training:,.0f} of {evaluations:,.0f} evaluations."
        ),
        "function": translatable(
            "Dropout stays on in eval mode, as this call does not follow the model's mode."
        ),
    },
    advice={
        "": translatable("Call model.eval() before evaluating, and model.train() afterwards."),
        "function": translatable("Give F.dropout training=self.training, or make an nn.Dropout in __init__."),
    },
    picture="accuracy",
)
def evaluated_in_train_mode(evidence: Evidence) -> Symptom | None:
    seen, facts = evidence.observed("evaluation mode"), evidence.facts("evaluation mode")
    dropout = evidence.facts("dropout")
    if seen is None or evidence.is_contest or facts["is_sampled"]:
        return None
    if dropout.get("stays_on"):
        return replace(symptom_of(seen, "function"), place=dropout["stays_on"])
    has_modes = dropout.get("is_used") or evidence.facts("modules").get("with_modes")
    return symptom_of(seen) if has_modes and facts["training"] > facts["evaluations"] / 2 else None


@finds(
    "held-out-leak",
    caption=translatable("evaluated examples are also trained on"),
    evidence=translatable("The training also reads {share:.0%} of the rows of this evaluation."),
    advice=translatable(
        "Split the data once, before any oversampling or copying, and drop duplicates first."
    ),
    picture="accuracy",
)
def held_out_leak(evidence: Evidence) -> Symptom | None:
    """Find held-out rows that are trained on.

    An evaluation that holds all of the training, or nothing else, is meant to.
    """
    seen, facts = evidence.observed("overlap"), evidence.facts("overlap")
    if seen is None or facts["spare_bits"] < SPARE_BITS or facts["of_training"] > 0.9:
        return None
    return symptom_of(seen) if facts["share"] > 0.2 else None


@finds(
    "norm-mismatch",
    caption=translatable("BatchNorm's running statistics do not fit"),
    evidence=translatable(
        "The same training rows have a loss of {batch:.3g} with their batch's statistics, and of "
        "{running:.3g} with the running ones that eval mode uses. A batch has {batch_size:,.0f} rows."
    ),
    advice=translatable(
        "Use larger, shuffled batches and BatchNorm's default momentum, or GroupNorm in its place."
    ),
    picture="accuracy",
    is_effect=True,
)
def norm_mismatch(evidence: Evidence) -> Symptom | None:
    seen, facts, first = evidence.observed("norms"), evidence.facts("norms"), evidence.facts("first loss")
    if seen is None or not first or evidence.length < SHORT or evidence.optimizers > 1:
        return None
    gap = facts["running"] - facts["batch"]
    is_worse = gap > facts["batch"] and gap > 0.25 * min(first["value"], first["guessing"] or first["value"])
    return symptom_of(seen) if is_worse else None


@finds(
    "held-out-mismatch",
    caption=translatable("the held-out examples are unlike the training's"),
    evidence={
        "new": translatable("{new:.0%} of the held-out examples are of classes that the training never has."),
        "renumbered": translatable(
            "{right:.0%} of the held-out answers are right, and {renumbered:.0%} would be if the classes had "
            "other numbers."
        ),
        "single": translatable(
            "All {rows:,.0f} held-out examples have the same label, unlike the training's."
        ),
        "inputs": translatable(
            "Held-out inputs have a mean of {mean:.3g} and a spread of {spread:.3g}. The training's have "
            "{training_mean:.3g} and {training_spread:.3g}."
        ),
        "guessing": translatable(
            "The training is {training:.0%} right, and the held-out answers were never better than guessing."
        ),
    },
    advice={
        "new": translatable("Shuffle the data before splitting it, or split each class on its own."),
        "renumbered": translatable("Number the classes once, and use those numbers for both sets."),
        "single": translatable("Check how the labels are made, and shuffle the data before splitting it."),
        "inputs": translatable("Scale both sets in the same way, with the training's own mean and spread."),
        "guessing": translatable("Check that inputs and labels stay paired when they are shuffled or split."),
    },
    picture="accuracy",
)
def held_out_mismatch(evidence: Evidence) -> Symptom | None:
    seen, labels = evidence.observed("held-out labels"), evidence.facts("held-out labels")
    has_labels = seen is not None and labels["rows"] >= FEWEST_ROWS
    # A model that gets new classes right is meant to meet them.
    if seen and has_labels and labels["new"] > 0.15 and labels["new_right"] < 0.05:
        return symptom_of(seen, "new")
    if seen and has_labels and labels["renumbered"] > labels["right"] + 0.3:
        return symptom_of(seen, "renumbered")
    # A test set may have stand-ins for labels, but it is not evaluated again and again.
    is_varied = evidence.facts("labels").get("commonest", 1) < RARE
    is_single = has_labels and labels["commonest"] == 1 and labels["evaluations"] > 1
    if seen and is_single and is_varied and labels["right"] < GOOD:
        return symptom_of(seen, "single")
    if (inputs := evidence.observed("held-out inputs")) and _are_inputs_unlike(evidence):
        return symptom_of(inputs, "inputs")
    accuracy, training = evidence.curve("accuracy", held_out=True), evidence.late_accuracy
    if not (seen and has_labels and accuracy and training) or labels["commonest"] > RARE:
        return None
    chance = labels["commonest"] + 1.5 / labels["rows"] ** 0.5
    if training > chance + GOOD * (1 - chance) and accuracy.values.max() < chance:
        return replace(symptom_of(seen, "guessing", training=training), standing="last resort")
    return None


def _are_inputs_unlike(evidence: Evidence) -> bool:
    """Whether the held-out inputs are scaled otherwise than the training's.

    Augmentation changes inputs a little, so a small difference counts only if the results show it.
    """
    facts, labels = evidence.facts("held-out inputs"), evidence.facts("held-out labels")
    low, high = sorted([facts["spread"], facts["training_spread"]])
    if facts["rows"] < FEWEST_ROWS or not low:
        return False
    # Each is 1 where a difference begins to count.
    in_spread = high / low / 1.7
    in_mean = abs(facts["mean"] - facts["training_mean"]) / high / 0.7
    difference = max(in_spread, in_mean)
    if labels and evidence.late_accuracy is not None:
        return bool(difference > 1 and labels["right"] < evidence.late_accuracy - 0.1)
    return bool(difference > 3)
