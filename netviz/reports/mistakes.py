"""The page's examples that are still wrong: the probe's, or those of the loop's own evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from netviz.analysis.examples import ExampleSet, example_sets
from netviz.analysis.verdict import mistakes, wrong_parts
from netviz.basics.arrays import Array
from netviz.basics.messages import tr
from netviz.drawing.images import image_bytes
from netviz.drawing.theme import LIGHT
from netviz.maths.images import shrunk, value_range
from netviz.runfile.header import Tally
from netviz.runfile.run import ProbeRecord, Run
from netviz.runfile.series import MISS_PICTURES
from netviz.wording.mistakes import mistake_words
from netviz.wording.verdict import Summary, split_name

MOST_MISTAKES, FEW_MISTAKES, THUMBNAIL = 24, 8, 96

type Card = tuple[str, str, str, str, bytes | None]
"""An example's name, the expected and the given answer, its split, and its picture."""


@dataclass(frozen=True)
class MistakeCards:
    """One run's mistakes."""

    sentences: list[str]
    cards: list[Card]
    are_measured: bool = False
    """They are real values that are far off, and not wrong answers."""
    rows: Sequence[int] = ()
    """Each card's row of the probe, if that is where they are from."""


def mistake_cards(summary: Summary, runs: int) -> MistakeCards | None:
    """The cards of the examples that are wrong at the end, if they are known."""
    run, most = summary.run, _most(runs)
    tally = summary.verdict.tallies.get(True)
    if probe := _telling_probe(summary):
        cards, images = _of_probe(probe, most), probe.images
        if images is None:
            return cards
        pairs = zip(cards.cards, cards.rows, strict=True)
        return replace(cards, cards=[(*card[:4], thumbnail(images[row])) for card, row in pairs])
    if tally and tally.misses:
        return _of_evaluation(run, tally, most)
    return _of_training(example_sets(run)[0], most) if run.header.followed else None


def earlier_cards(summary: Summary, runs: int, evaluation: int) -> MistakeCards | None:
    """The cards at one of the probe's evaluations, without pictures. None if they are not the probe's."""
    probe = _telling_probe(summary)
    if probe is None:
        return None
    then = replace(probe, steps=probe.steps[[evaluation]], outputs=probe.outputs.select([evaluation]))
    return _of_probe(then, _most(runs))


def _most(runs: int) -> int:
    return FEW_MISTAKES if runs > 1 else MOST_MISTAKES


def _telling_probe(summary: Summary) -> ProbeRecord | None:
    """The probe, if the cards come from it. Held-out mistakes come first, wherever they are known from."""
    probe, tally = summary.run.probe, summary.verdict.tallies.get(True)
    if probe is None or not summary.verdict.scores:
        return None
    return None if tally and tally.misses and not probe.held_out.any() else probe


def _of_training(examples: ExampleSet, most: int) -> MistakeCards | None:
    ranked = examples.ranked()
    wrong = ranked[examples.is_wrong[ranked]]
    cards = []
    for n in wrong[:most].tolist():
        row = int(examples.rows[n])
        picture = examples.pictures.get(row)
        label, answer = (examples.class_name(int(own[n])) for own in (examples.labels, examples.answers))
        name = " ".join([tr("no. {n}", n=row), examples.texts.get(row, "")]).strip()
        png = None if picture is None else thumbnail(picture)
        cards.append((name, label, answer, split_name(examples.held_out), png))
    sentences = [
        tr("Wrong when they last came: {n:,} of {total:,} examples.", n=len(wrong), total=len(examples.rows))
    ]
    sentences += _worst_shown(len(cards), len(wrong))
    return MistakeCards([*sentences, tr("Earlier ones were not stored.")], cards) if cards else None


def _of_probe(probe: ProbeRecord, most: int) -> MistakeCards:
    step, wrong = probe.steps[-1], None
    if probe.info.kind != "values":
        wrong = int(wrong_parts(probe, probe.outputs[-1]).any(axis=1).sum())
    found = mistakes(probe, FEW_MISTAKES if wrong is None else most)
    cards: list[Card] = [(*mistake_words(probe, m), split_name(probe.held_out[m.row]), None) for m in found]
    if not cards:
        sentences = [tr("No example of the probe is wrong at step {step:,}.", step=step)]
    elif wrong is None:
        sentences = [tr("The probe's largest errors at step {step:,}, worst first.", step=step)]
    else:
        sentences = [tr("Wrong at step {step:,}: {n:,} of the probe's examples.", step=step, n=wrong)]
        sentences += _worst_shown(len(cards), wrong)
    sentences += [tr("The probe is a sample: {sample}.", sample=probe.sample)] if probe.sample else []
    return MistakeCards(sentences, cards, wrong is None, [m.row for m in found])


def _of_evaluation(run: Run, tally: Tally, most: int) -> MistakeCards:
    pictures, wrong = run.tables.get(MISS_PICTURES.name), tally.total - tally.right
    cards = [
        (
            "" if miss.row is None else tr("no. {n}", n=miss.row),
            miss.label,
            miss.answer,
            split_name(True),
            thumbnail(pictures[n]) if pictures and n < len(pictures) else None,
        )
        for n, miss in enumerate(tally.misses[:most])
    ]
    facts = {"step": tally.step, "n": wrong, "total": tally.total}
    sentences = [tr("Wrong at step {step:,}: {n:,} of {total:,} held-out examples.", **facts)]
    sentences += _worst_shown(len(cards), wrong)
    return MistakeCards([*sentences, tr("Earlier ones were not stored.")], cards)


def _worst_shown(shown: int, wrong: int) -> list[str]:
    """A sentence that says so, if only some of the wrong examples have a card."""
    return [tr("The worst {n} are shown.", n=shown)] if wrong > shown else []


def thumbnail(image: Array) -> bytes:
    import imageio.v3 as iio  # slow to import, and most runs have no images

    pixels = image_bytes(shrunk(image[None], THUMBNAIL), value_range(image[None]), LIGHT)[0]
    return iio.imwrite("<bytes>", pixels, extension=".png")
