"""The closing message about one run of a script: what was heard, and from where."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from netviz.basics.messages import counted, first_few, printable
from netviz.recorder import Recorder
from netviz.runfile.loading import last_step, load
from netviz.runfile.run import Run

MOST_NAMED = 6


def outcome(recorder: Recorder, name: str, folder: Path, logs: Sequence[str]) -> str:
    path, steps = recorder.path, recorder.steps
    shown = path.relative_to(folder) if path.is_relative_to(folder) else path
    written = last_step(path)
    if written is None:
        return f"netviz could not write {shown}."
    if written < steps:
        return f"netviz wrote {shown}: {name}, but only up to step {written:,} of {steps:,}."
    lines = (f"  {printable(line)}" for line in _contents(load(path), logs))
    return "\n".join([f"netviz wrote {shown}: {name}, {counted(steps, 'step')}.", *lines])


def _contents(run: Run, logs: Sequence[str]) -> Iterator[str]:
    by_origin: dict[str, list[str]] = {}
    for name, metric in run.metrics.items():
        by_origin.setdefault(metric.origin or "the probe", []).append(name)
    for name, origin in run.header.heard_media.items():
        by_origin.setdefault(origin, []).append(name)
    for origin, names in by_origin.items():
        yield f"{first_few(names, MOST_NAMED)}: from {origin}"
    if probe := run.probe:
        kind = "example" if probe.held_out.any() else "training example"
        yield f"pictures: from {counted(len(probe.held_out), kind)}"
    else:
        yield "pictures: none, as netviz has no examples to try on the model"
    for name in logs:
        if name not in run.metrics:
            yield f"{name}: no variable of this name held a number"
