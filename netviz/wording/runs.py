"""What a run is called and how it is described, alone and among others."""

from collections.abc import Sequence
from typing import Any

from netviz.analysis.model.columns import widths
from netviz.analysis.settings import settings_of
from netviz.basics.messages import comma_list, listed, tr, tr_count
from netviz.runfile.run import Run
from netviz.wording.built_in import setting_name, setting_value

_SPELLINGS = {"relu": "ReLU", "leaky_relu": "leaky ReLU", "gelu": "GELU", "silu": "SiLU", "elu": "ELU"}


def default_title(runs: Sequence[Run]) -> str:
    title, *others = {run.header.title for run in runs}
    if title and not others:
        return title
    model, *others = {run.header.model_class for run in runs}
    if model and not others:
        return (
            tr("{model} learning", model=model)
            if len(runs) == 1
            else tr("{model} runs compared", model=model)
        )
    return tr("A network learning") if len(runs) == 1 else tr("Runs compared")


def description(run: Run) -> list[str]:
    """Facts about a model, the most telling first, such as "8 → 8 → 5", "sigmoid" and "117 parameters"."""
    chain = widths(run)
    if chain and len(chain) <= 7 and not run.header.omitted_layers:
        parts = [" → ".join(f"{width:,}" for width in chain)]
    else:
        parts = [tr_count("{count:,} layer", "{count:,} layers", run.layer_count)]
    activations = dict.fromkeys(layer.activation for layer in run.layers if layer.activation)
    if 0 < len(activations) <= 2:
        parts.append(listed(_SPELLINGS.get(name, name.replace("_", " ")) for name in activations))
    return [*parts, parameter_count(run.header.parameter_count or run.values.row_shape[0])]


def parameter_count(count: int) -> str:
    return tr_count("{count:,} parameter", "{count:,} parameters", count)


def labels(runs: Sequence[Run]) -> list[str]:
    return [comma_list(parts) for parts in label_parts(runs)]


def label_parts(runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """A short name for each run, from the fewest settings that tell them apart, else from its file."""
    if len(runs) == 1:
        return [()]
    settings = [settings_of(run) | ({"seed": None} if run.seeds else {}) for run in runs]
    names: list[tuple[str, ...]] = [()] * len(runs)
    keys = dict.fromkeys([*_MAIN, *(key for setting in settings for key in setting)])
    differing = [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]
    main = [key for key in differing if key in _MAIN]
    if main != differing:
        # An argument such as the number of heads says more than the count of parameters that follows from it.
        main = [key for key in main if not any(_is_vague(key, own.get(key)) for own in settings)]
    for key in dict.fromkeys([*main, *(key for key in differing if key not in _MAIN), *differing]):
        values = [setting.get(key) for setting in settings]
        is_switch = any(value is True for value in values)
        parts = [
            _phrase(key, value, run, is_switch=is_switch) for value, run in zip(values, runs, strict=True)
        ]
        longer = [(*name, part) for name, part in zip(names, parts, strict=True)]
        # Main settings are named whenever they differ, or the wrong one would get the credit.
        if len(set(longer)) > len(set(names)) or (key in main and len(set(parts)) > 1):
            names = longer
    candidates: Sequence[tuple[str, ...]]
    for candidates in (
        [tuple(filter(None, name)) for name in names],
        [(run.header.title,) if run.header.title else () for run in runs],
        [(run.path.stem,) for run in runs],
        [(f"{run.path.absolute().parent.name}/{run.path.stem}",) for run in runs],
    ):
        if all(candidates) and len(set(candidates)) == len(runs):
            return list(candidates)
    return [(f"{run.path.stem} ({number})",) for number, run in enumerate(runs, 1)]


_MAIN = (
    "task",
    "class",
    "shape",
    "norm",
    "dropout",
    "activation",
    "optimizer",
    "lr",
    "weight_decay",
    "holdout",
    "batch_size",
    "seed",
)


def _is_vague(key: str, value: Any) -> bool:
    return (key == "shape" and isinstance(value, int)) or (key == "activation" and value is None)


def _phrase(key: str, value: Any, run: Run, *, is_switch: bool) -> str:
    name = setting_name(key)
    if key == "shape" and not isinstance(value, str):
        return "-".join(map(str, value)) if isinstance(value, tuple) else description(run)[-1]
    if value is True:
        return name
    if value is False or value == "" or (value is None and is_switch):
        return tr("no norm") if key == "norm" else tr("no {setting}", setting=name)
    if value is None:
        return "" if key in (*_MAIN, "loss") else tr("default {setting}", setting=name)
    text = f"{value:g}" if isinstance(value, float) else str(value)
    is_plain = key in ("task", "class", "model", "script", "shape", "norm", "activation", "optimizer")
    return setting_value(text) if is_plain else f"{name} {text}"
