"""What tells several runs apart."""

from collections.abc import Sequence
from typing import Any

from netviz.runfile.run import Run

# Where a run came from says nothing about how it was trained.
_PROVENANCE = ("command", "title")


def widths(run: Run) -> list[int] | None:
    """The units from input to output, if the network is a plain chain of dense layers."""
    layers = [layer for layer in run.nodes if layer.node.used][1:]
    if not run.header.is_chain or any(layer.kind != "dense" for layer in layers):
        return None
    shapes = [
        layer.parameters["weight"].info.shape[:: -1 if layer.node.transposed else 1] for layer in layers
    ]
    return [shapes[0][1], *(shape[0] for shape in shapes)]


def labels(runs: Sequence[Run]) -> list[str]:
    """A short name for each run, from the fewest settings that tell them apart, else from its file."""
    settings = [_settings(run) for run in runs]
    names: list[tuple[str, ...]] = [()] * len(runs)
    for key in dict.fromkeys(key for setting in settings for key in setting):
        parts = [_phrase(key, setting.get(key)) for setting in settings]
        longer = [(*name, part) for name, part in zip(names, parts, strict=True)]
        # Main settings are named whenever they differ, or the wrong one would get the credit.
        if len(set(longer)) > len(set(names)) or (key in _MAIN and len(set(parts)) > 1):
            names = longer
    for candidates in (
        [", ".join(filter(None, name)) for name in names],
        [run.header.title or "" for run in runs],
        [run.path.stem for run in runs],
        [f"{run.path.absolute().parent.name}/{run.path.stem}" for run in runs],
    ):
        if all(candidates) and len(set(candidates)) == len(runs):
            return candidates
    return [f"{run.path.stem} ({number})" for number, run in enumerate(runs, 1)]


_MAIN = ("task", "shape", "activation", "optimizer", "lr", "holdout", "batch_size", "seed")


def _settings(run: Run) -> dict[str, Any]:
    header, chain = run.header, widths(run)
    optimizer = dict(header.optimizers[0]) if header.optimizers else {}
    found = {
        "shape": "-".join(map(str, chain)) if chain else f"{header.parameter_count:,} parameters",
        "activation": next((node.activation for node in header.nodes if node.activation), None),
        "optimizer": optimizer.pop("name", None),
        "seed": header.seed,
        **optimizer,
        **header.config,
    }
    return {key: found.get(key) for key in (*_MAIN, *found) if key not in _PROVENANCE}


def _phrase(key: str, value: Any) -> str:
    if value is None:
        return ""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if key in ("task", "shape", "activation", "optimizer") else f"{key.replace('_', ' ')} {text}"
