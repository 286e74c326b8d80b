"""A milestone's caption, and the detail that says how far its claim goes."""

from netviz.analysis.milestones import AllRight, BestHeldOut, Event, Fault, Mark, Milestone
from netviz.basics.messages import comma_list, sentences, tr, translated
from netviz.runfile.run import ProbeRecord
from netviz.wording.curves import curve_label, measure_name
from netviz.wording.findings import finding, finding_caption


def caption(milestone: Milestone, events: int | None = None) -> str:
    """A milestone's caption without its step, for only the first so many `events`."""
    return tr("; ").join(_words(event)[0] for event in milestone.events[:events])


def marked_caption(milestone: Milestone, events: int | None = None) -> str:
    return tr("▼ step {step:,}: {caption}", step=milestone.step, caption=caption(milestone, events))


def detail(milestone: Milestone) -> str:
    return sentences(dict.fromkeys(_words(event)[1] for event in milestone.events))


def examples_name(probe: ProbeRecord, held_out: bool, *, sampled: bool = False) -> str:
    """What a split's examples are called, such as "held-out sums"."""
    noun = translated(probe.info.noun)
    if sampled:
        return (
            tr("sampled held-out {noun}", noun=noun) if held_out else tr("sampled training {noun}", noun=noun)
        )
    return tr("held-out {noun}", noun=noun) if held_out else tr("training {noun}", noun=noun)


def _words(event: Event) -> tuple[str, str]:
    match event:
        case Mark():
            return event.text, tr("Marked by the training script.")
        case Fault():
            return finding_caption(event.run, event.symptom), finding(event.run, event.symptom).evidence
        case BestHeldOut():
            return _best(event)
        case AllRight():
            return _right(event)


def _best(event: BestHeldOut) -> tuple[str, str]:
    curve = event.curve
    split = curve_label(event.chart, curve) or tr("held-out")
    facts = {"split": split, "loss": measure_name(event.chart), "value": event.value}
    why = tr(
        "The lowest of its {n:,} recorded values; the last is {last:.4g}.",
        n=len(curve.values),
        last=curve.values[-1],
    )
    if curve.sample:
        sample = tr("They are of {sample}.", sample=curve.sample)
        return tr("best {split} {loss}, {value:.4g} on a sample", **facts), f"{why} {sample}"
    return tr("best {split} {loss}, {value:.4g}", **facts), why


def _right(event: AllRight) -> tuple[str, str]:
    examples = examples_name(event.probe, event.held_out, sampled=event.probe.sample is not None)
    facts, steps = {"n": event.examples, "examples": examples, "bits": _bit_names(event)}, event.evaluations
    if event.wrong_again is not None:
        why = tr("Some are wrong again at step {step:,}.", step=event.wrong_again)
        return tr("all {n:,} {examples} right for the first time", **facts), why
    earlier, count = steps[steps < event.step], int((steps >= event.step).sum())
    if count == 1:
        text = (
            tr("{bits} right in all {examples}", **facts)
            if event.bits
            else tr("all {n:,} {examples} right", **facts)
        )
        why = tr("True at the last evaluation.")
    else:
        if event.bits:
            text = tr("{bits} right in all {examples} from here on", **facts)
        else:
            text = tr("all {n:,} {examples} right from here on", **facts)
        why = tr("True at all {n:,} stored evaluations from here to step {last:,}.", n=count, last=steps[-1])
    if len(earlier):
        why += " " + tr("Not so at step {step:,}.", step=earlier[-1])
    return text, why


def _bit_names(event: AllRight) -> str:
    names = event.probe.info.output_names
    if len(event.bits) > 3:
        return tr("{n:,} bits", n=len(event.bits))
    return comma_list(names[bit] if names else tr("bit {n}", n=bit) for bit in event.bits)
