"""The sentences of an explanation that say which example it follows, and where it falls short."""

from netviz.analysis.explanation import Explanation, Missing, OtherOptimizer
from netviz.words import keyword, listed, tr


def example_name(story: Explanation) -> str:
    probe, origin = story.chain.probe, story.example.origin
    if not isinstance(origin, int):
        return tr("The input {values}", values=", ".join(f"{value:g}" for value in origin))
    if probe.info.example_names:
        name = probe.info.example_names[origin]
    else:
        name = tr("{n} of the sample", n=origin) if probe.rows is None else str(probe.rows[origin])
    if probe.held_out[origin]:
        return tr("Held-out example {name}", name=name)
    return tr("Training example {name}", name=name)


def why_only_forward(story: Explanation) -> str:
    """Nothing if the whole story can be told."""
    loss = story.run.header.loss
    if story.learning is Missing.TARGET:
        if isinstance(story.example.origin, int):
            return tr("No backward pass, because the probe has no targets.")
        return tr(
            "No backward pass, because there is no target (give one with {option}).",
            option=keyword("expected"),
        )
    if story.learning is not Missing.LOSS:
        return ""
    if loss is None:
        return tr(
            "No backward pass, because the run does not say what its loss was (record with loss_fn=, or "
            "give {option}).",
            option=keyword("loss"),
        )
    return tr(
        "No backward pass, because the run's loss, {loss}, is not one that netviz can derive ({option} "
        "names one).",
        loss=loss,
        option=keyword("loss"),
    )


def illustration_note(used: OtherOptimizer) -> str:
    if not used.names:
        return tr("An illustration: the run does not say which optimizer it used.")
    if not used.settings:
        names = listed("Adam" if name == "adam" else name for name in used.names)
        return tr("An illustration: the run used {optimizer}.", optimizer=names)
    words = {"momentum": tr("momentum"), "weight_decay": tr("weight decay"), "lr": tr("several rates")}
    settings = listed(words.get(name, name) for name in used.settings)
    return tr("An illustration: the run used SGD with {settings}.", settings=settings)
