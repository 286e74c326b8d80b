"""What it takes to make a run, and its report, again."""

import shlex
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from netviz.drawing.header import describe
from netviz.options import Options
from netviz.runfile.run import Run

UNKNOWN = """# Train as before. The Recorder keeps a command if given config={"command": ...}."""


def settings(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Each setting's value in each run."""
    found = [_settings(run) for run in runs]
    names = dict.fromkeys(name for one in found for name, value in one.items() if value not in (None, "", []))
    return {name: [_text(one.get(name)) for one in found] for name in names}


def commands(runs: Sequence[Run], options: Options, suffix: str) -> list[str]:
    """Those that trained the runs, then the one that writes this report."""
    lines, names = (
        [],
        [f"./{run.path.name}" if run.path.name.startswith("-") else run.path.name for run in runs],
    )
    if len(set(names)) < len(runs):
        names = [str(run.path) for run in runs]
    for run, name in zip(runs, names, strict=True):
        command = run.header.command or UNKNOWN
        lines.append(f"{command} -o {shlex.quote(name)}" if command.startswith("netviz record") else command)
    words = ["netviz", "report", *names, "-o", f"report{suffix}"]
    for field in fields(options):
        value, flag = getattr(options, field.name), field.name.replace("_", "-")
        if value == field.default:
            continue
        if isinstance(value, tuple):
            value = ("x" if flag == "size" else ",").join(map(str, value)) or "none"
        words += [f"--no-{flag}"] if value is False else [f"--{flag}", _text(value)]
    return [*dict.fromkeys(lines), shlex.join(words)]


def _settings(run: Run) -> dict[str, Any]:
    header = run.header
    recorded = {
        "network": describe(run),
        "snapshots": f"{len(run.steps):,}, from step {run.steps[0]:,} to {run.steps[-1]:,}",
        "loss": header.loss,
        "optimizer": list(map(_call, header.optimizers)),
        "seed": header.seed,
        "steps per epoch": header.steps_per_epoch,
    }
    config = {name: value for name, value in header.config.items() if name != "command"}
    return (
        recorded | config | {"versions": [f"{name} {version}" for name, version in header.versions.items()]}
    )


def _call(optimizer: dict[str, Any]) -> str:
    """Without the many switches that are off."""
    given = {name: value for name, value in optimizer.items() if value is not None and value is not False}
    arguments = ", ".join(f"{name}={value}" for name, value in given.items() if name != "name")
    return f"{optimizer.get('name', '')}({arguments})"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "–"
    return "–" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
