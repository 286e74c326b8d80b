"""The table of a run's settings."""

from collections.abc import Sequence
from typing import Any

from netviz.basics.messages import comma_list, tr
from netviz.runfile.run import Run
from netviz.wording.built_in import setting_name, setting_value
from netviz.wording.runs import description


def settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Each setting's value in each run."""
    found = [_settings(run) for run in runs]
    names = dict.fromkeys(name for one in found for name, value in one.items() if value not in (None, "", []))
    return {name: [_text(one.get(name)) for one in found] for name in names}


def _settings(run: Run) -> dict[str, Any]:
    header = run.header
    recorded = {
        tr("network"): comma_list(description(run)),
        tr("snapshots"): tr(
            "{n:,}, from step {first:,} to {last:,}", n=len(run.steps), first=run.steps[0], last=run.steps[-1]
        ),
        tr("loss"): header.loss,
        tr("optimizer"): list(map(_call, header.optimizers)),
        tr("seed"): header.seed,
        tr("steps per epoch"): header.steps_per_epoch,
    }
    config = {name: value for name, value in header.config.items() if name != "command"}
    if header.is_built_in:
        config = {setting_name(name): setting_value(_text(value)) for name, value in config.items()}
    versions = [f"{name} {version}" for name, version in header.versions.items()]
    return recorded | config | {tr("versions"): versions}


def _call(optimizer: dict[str, Any]) -> str:
    """An optimizer written as a call, without the many switches that are off."""
    given = {name: value for name, value in optimizer.items() if value is not None and value is not False}
    arguments = ", ".join(f"{name}={value}" for name, value in given.items() if name != "name")
    return f"{optimizer.get('name', '')}({arguments})"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "–"
    if value is None:
        return "–"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
