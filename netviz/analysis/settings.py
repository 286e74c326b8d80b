"""The settings in which runs may differ, and the runs that differ only in their seed."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

from netviz.analysis.model.columns import widths
from netviz.errors import NetvizError
from netviz.runfile.run import Run

MOST_SEEDS = 20
_SEED = re.compile(r"((random|manual|rng|torch)_)?seed|random_state")
# Where a run came from and where it went say nothing about how it was trained.
_PROVENANCE = re.compile(
    r"command|title|o|overwrite|(out|output|results?|save|log|logging|ckpt|checkpoint)(_?(dir|path|file))?"
    r"|(run|exp|experiment)_?(name|id|dir)"
)


def settings_of(run: Run) -> dict[str, Any]:
    """What the model is, what the script was given, and what the user has noted."""
    header = run.header
    optimizer = dict(header.optimizers[0]) if header.optimizers else {}
    weights = sum(prod(info.shape) for info in header.parameters if len(info.shape) > 1)
    found = {
        "class": header.model_class,
        "shape": tuple(widths(run, past_norms=True) or ()) or weights,
        "activation": next((node.activation for node in header.nodes if node.activation), None),
        "optimizer": optimizer.pop("name", None),
        "loss": header.loss,
        **header.traits,
        **({} if header.is_built_in else _arguments(header.command or "")),
        **optimizer,
        **header.config,
    }
    if header.is_built_in:
        found |= {"norm": "BatchNorm" if found.get("norm") else "", "dropout": found.get("dropout", 0)}
    seeds = [found.pop(key) for key in list(found) if _SEED.fullmatch(key)]
    found["seed"] = seeds[-1] if header.seed is None and seeds else header.seed
    return {key: value for key, value in found.items() if not _PROVENANCE.fullmatch(key)}


def _arguments(command: str) -> dict[str, Any]:
    """The script's name and its options, whether they are written as flags or as `key=value`."""
    words: list[str] = []
    with suppress(ValueError):  # a command that the user has noted may be any text
        words = shlex.split(command)
    scripts = (n for n, word in enumerate(words) if word.endswith(".py") or words[n - 1] == "-m")
    start = next(scripts, 0)
    found: dict[str, Any] = {}
    key = "script"
    for word in words[start:]:
        if option := re.fullmatch(r"--?([^\W\d][\w.-]*)(?:=(.*))?|([\w.]+)=(.*)", word):
            key = (option[1] or option[3]).replace("-", "_")
            found[key] = option[2] or option[4] or True
        else:
            found[key] = word if found.get(key, True) is True else f"{found[key]} {word}"
    return found


def seed_of(run: Run) -> object:
    return settings_of(run)["seed"]


def with_seeds_joined(runs: Sequence[Run]) -> list[Run]:
    """Join the runs that differ only in their seed. The longest stands for them all, and knows the others."""
    groups: dict[object, list[Run]] = defaultdict(list)
    for number, run in enumerate(runs):
        groups[number if seed_of(run) is None else _all_but_the_seed(run)].append(run)
    joined = []
    for group in groups.values():
        # Where one seed comes twice, something else differs, which was not recorded.
        has_seed_twice = len({str(seed_of(run)) for run in group}) < len(group)
        if len(group) == 1 or has_seed_twice:
            joined += group
        elif len(group) > MOST_SEEDS:
            raise NetvizError(f"A mean and a range are drawn of up to {MOST_SEEDS} seeds, not {len(group)}.")
        else:
            longest = max(group, key=lambda run: run.steps[-1])
            joined.append(Run(longest.path, longest.header, longest.tables, longest.reload, seeds=group))
    return sorted(joined, key=lambda run: runs.index(run.stands_for[0]))


def _all_but_the_seed(run: Run) -> str:
    settings, header = settings_of(run), run.header
    # The seed often comes back in a name, such as runs/seed3. Without that word, as in v3, it may be chance.
    seed = re.compile(rf"seed[-_= ]?{re.escape(str(settings.pop('seed')))}(?!\d)", re.IGNORECASE)
    names = {key: seed.sub("seed", value) for key, value in settings.items() if isinstance(value, str)}
    model = (
        [(info.name, info.shape) for info in header.parameters],
        [node.activation for node in header.nodes],
    )
    return repr((sorted((settings | names).items()), model, header.steps_per_epoch))
