"""A folder's files as one training: its series of checkpoints, what joins it, and what is passed over."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netviz.basics.messages import keyword
from netviz.errors import NetvizError
from netviz.sources.checkpoints.counters import UNITS, Unit
from netviz.sources.checkpoints.finding import FileName
from netviz.sources.checkpoints.formats import AVERAGE, SUFFIXES, Checkpoint, checkpoint, joined
from netviz.sources.checkpoints.ordering import BY_AGE, Order, Saved, training_order

COPY = re.compile(r"(?<![a-z])(last|latest|best|final)", re.IGNORECASE)
"""A name for a checkpoint that may well have a twin."""


@dataclass(frozen=True)
class CheckpointSequence:
    """Checkpoints in the order of training."""

    by_place: dict[int, Checkpoint]
    unit: Unit | None
    epochs: dict[int, int]
    """By step, where the checkpoints give both."""
    passed_over: dict[str, list[str]]
    """Names by the reason."""


def sequence(
    names: Mapping[Path, FileName], chosen: str | None, steps_per_epoch: int | None, logged: set[float]
) -> CheckpointSequence:
    passed_over: defaultdict[str, list[str]] = defaultdict(list)
    families = _families(names, passed_over)
    # The longest series sets the order, and the other files must fit into it.
    longest = max(families, key=lambda pattern: (not COPY.search(pattern), len(families[pattern])))
    if len(families[longest]) == 1:
        longest = max(families, key=lambda pattern: len(families[pattern]))
    series = families.pop(longest)
    if chosen == BY_AGE:
        series += [saved for family in families.values() for saved in family]
        families = {}
    order = training_order(series, chosen, steps_per_epoch, logged)
    found = {place: each for place, (each, _) in zip(order.places, series, strict=True)}
    for each in found.values():
        _check_alike(series[0][0], each)

    constants = set.intersection(*(set(name.fields) for _, name in series))
    models = {longest: dict(found)}
    for pattern, family in sorted(families.items(), key=lambda item: bool(COPY.search(item[0]))):
        is_numbered = not set(family[0][1].fields) <= constants
        is_spare = bool(COPY.search(pattern)) or not is_numbered
        places = [_place(saved, order, series[0][1], is_spare) for saved in family]
        if not is_spare and len(places) > 1 and set(places) == models[longest].keys():
            models[pattern] = {place or 0: each for place, (each, _) in zip(places, family, strict=True)}
            continue
        for place, (each, _) in zip(places, family, strict=True):
            if obstacle := _obstacle(each, place, found, order.unit):
                if not is_spare or (len(series) == 1 and not order.count):
                    raise NetvizError(f"{each.path} {obstacle}. {_remedy(place)}")
                passed_over[obstacle].append(each.path.name)
            else:
                found[place or 0] = each
    if len(models) > 1:
        lonely = [each.path.name for place, each in found.items() if place not in models[longest]]
        passed_over["has only one of the models"] += lonely
        found = _side_by_side(models)
    if averages := series[0][0].averages:
        passed_over["is an average of the model"] += averages
    epochs = dict(sorted(zip(order.places, order.epochs or (), strict=False)))
    return CheckpointSequence(dict(sorted(found.items())), order.unit, epochs, passed_over)


def _families(
    names: Mapping[Path, FileName], passed_over: defaultdict[str, list[str]]
) -> dict[str, list[Saved]]:
    """The checkpoints by the pattern of their names."""
    families: defaultdict[str, list[Saved]] = defaultdict(list)
    refusals = []
    for path, name in names.items():
        try:
            found = checkpoint(path)
        except NetvizError as error:
            # A gap in a series is worth stopping for, and a stray file beside it is not.
            is_spare = COPY.search(name.pattern) or AVERAGE.search(name.pattern)
            if name.fields and not is_spare and (path.suffix in SUFFIXES or path.is_dir()):
                raise
            refusals.append(error)
            passed_over["cannot be read as weights"].append(path.name)
        else:
            if found.shapes:
                families[name.pattern].append((found, name))
            else:
                passed_over["holds no weights"].append(path.name)
    if not families:
        raise refusals[0] if refusals else NetvizError(f"{next(iter(names))} holds no weights.")
    if not all(map(AVERAGE.search, families)):
        for pattern in list(filter(AVERAGE.search, families)):
            passed_over["is an average of the model"] += [each.path.name for each, _ in families.pop(pattern)]
    return families


def _place(saved: Saved, order: Order, usual: FileName, is_spare: bool) -> int | None:
    """A file's place by the count of the longest series. The number in best_91.pt may be anything."""
    name = saved[1]
    if order.count is None:
        return None
    if order.count.field is None:
        is_twin_series = not is_spare and len(name.fields) == len(usual.fields) == 1
        return saved[0].counters.get(order.unit or "step", name.fields[0].count if is_twin_series else None)
    named = (field.count for field in name.fields if order.unit and UNITS.get(field.word) == order.unit)
    from_end = len(usual.fields) - order.count.field
    is_alike = not is_spare and from_end <= len(name.fields)
    return next(named, name.fields[-from_end].count if is_alike else None)


def _obstacle(each: Checkpoint, place: int | None, found: dict[int, Checkpoint], unit: Unit | None) -> str:
    """Why a checkpoint cannot join the others, or nothing if it can."""
    other = next(iter(found.values()))
    if each.shapes != other.shapes:
        return f"is of another model than {other.path.name}"
    if place is None:
        return f"does not say its {unit or 'step'}"
    return f"has the same {unit or 'step'} as {found[place].path.name}" if place in found else ""


def _remedy(place: int | None) -> str:
    by_age = f", or give {keyword('count', BY_AGE)} for the order in which they were written"
    return f"Leave it out{by_age if place is None else ''}."


def _side_by_side(models: dict[str, dict[int, Checkpoint]]) -> dict[int, Checkpoint]:
    """Models that were saved to files of their own, such as G_5.pt and D_5.pt, named by what differs."""
    words = {pattern: re.findall(r"[^\W_]+", pattern) for pattern in models}
    shared = set.intersection(*map(set, words.values()))
    titles = {pattern: "_".join(word for word in own if word not in shared) for pattern, own in words.items()}
    if len(set(titles.values()) - {""}) < len(models):
        titles = {pattern: "_".join(own) for pattern, own in words.items()}
    places = next(iter(models.values()))
    return {
        place: joined({titles[pattern]: found[place] for pattern, found in models.items()})
        for place in places
    }


def _check_alike(first: Checkpoint, other: Checkpoint) -> None:
    for name in first.shapes | other.shapes:
        one, two = (each.shapes.get(name, "missing") for each in (first, other))
        if one != two:
            raise NetvizError(
                f"{first.path} and {other.path} are of different models: {name} is {one} and {two}."
            )
