"""The sentences of an explanation that say which example it follows, and where it falls short."""

from netviz.analysis.explanation import Explanation, Missing, OtherOptimizer
from netviz.analysis.inside.lessons import AttentionLesson, Lesson
from netviz.basics.messages import comma_list, keyword, listed, tr
from netviz.runfile.run import ProbeRecord, Run


def example_name(story: Explanation) -> str:
    probe, origin = story.chain.probe, story.example.origin
    if not isinstance(origin, int):
        return tr("The input {values}", values=", ".join(f"{value:g}" for value in origin))
    return row_name(probe, origin)


def row_name(probe: ProbeRecord, row: int) -> str:
    if probe.info.example_names:
        name = probe.info.example_names[row]
    else:
        name = tr("{n} of the sample", n=row) if probe.rows is None else str(probe.rows[row])
    if probe.held_out[row]:
        return tr("Held-out example {name}", name=name)
    return tr("Training example {name}", name=name)


def labelled_example(probe: ProbeRecord, row: int) -> str:
    """An example's name with its class, unless the name says that already."""
    info = probe.info
    if info.kind != "classes" or probe.targets is None:
        return row_name(probe, row)
    label = info.output_names[probe.targets[row]] if info.output_names else str(probe.targets[row])
    if info.example_names and info.example_names[row] == label:
        return row_name(probe, row)
    return tr("{example}, labelled {label}", example=row_name(probe, row), label=label)


def why_only_forward(story: Explanation) -> str:
    """Why there is no backward pass, or nothing if the whole story can be told."""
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


def story_title(run: Run, given: str | None) -> str:
    return (run.header.title or tr("One example, step by step")) if given is None else given


def at_step(example: str, step: int) -> str:
    return tr("{example}, at step {step:,}", example=example, step=step)


def subject(story: Explanation | Lesson) -> str:
    """The example and the step, and which attention it is if the model has several."""
    if isinstance(story, Explanation):
        return at_step(example_name(story), story.chain.step)
    example = at_step(row_name(story.record.probe, story.row), story.step)
    if isinstance(story, AttentionLesson) and story.info.name != "attention":
        return comma_list([example, story.info.name]) + tr(", head {n}", n=1)
    return example
