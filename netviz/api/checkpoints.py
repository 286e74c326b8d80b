"""The public function that makes a run from checkpoints."""

import os
import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from netviz.basics.console import tell
from netviz.basics.files import naming_errors
from netviz.basics.messages import first_few, keyword
from netviz.errors import NetvizError
from netviz.recording.capture.features import feature_source
from netviz.recording.config import LossFunction, RecorderConfig
from netviz.recording.model.models import checked
from netviz.recording.provenance import first_header
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.runfile.writing.lock import RunLock
from netviz.sources.checkpoints.axis import Aligned, aligned
from netviz.sources.checkpoints.finding import FileName, find
from netviz.sources.checkpoints.importing import write_by_names, write_through_model
from netviz.sources.checkpoints.logs import json_curves, read_log
from netviz.sources.checkpoints.sequence import sequence

type Source = str | os.PathLike[str]


def from_checkpoints(
    checkpoints: Source | Iterable[Source],
    model: nn.Module | None = None,
    *,
    path: Source = "run.npz",
    metrics: Source | Iterable[Source] | None = None,
    probe: Any = None,
    loss_fn: LossFunction | None = None,
    features: str | None = None,
    tokenizer: Any = None,
    title: str | None = None,
    overwrite: bool = False,
    count: str | int | None = None,
    steps_per_epoch: int | None = None,
    part: str | None = None,
    encoding: str | None = None,
) -> Run:
    """Make a run from a training that has ended. No code in a checkpoint is run, and none is changed.

    Args:
        checkpoints: Files, folders of them, or patterns such as "ck/*.pt".
        model: One of the same architecture. With `probe`, a copy is traced and evaluated at each checkpoint.
        path: Where the run goes. A run that is already there is moved to a numbered name, unless `overwrite`.
        metrics: A CSV table, JSON records or TensorBoard's events, or several. By default the last
            checkpoint's own trainer_state.json, if it has one.
        count: What orders the checkpoints, if netviz asks: "step", "epoch", the files' "age", or which number
            of their names, from 1.
        steps_per_epoch: Turns epochs into steps, where some things count the one and some the other.
        part: Which of several models in a checkpoint goes into `model`, such as "student".
        encoding: Of a CSV table. By default it is detected.

    `probe`, `loss_fn`, `features`, `tokenizer` and `title` are as for `Recorder`.
    """
    if not isinstance(model, nn.Module) and any(given is not None for given in (model, probe, features)):
        raise NetvizError("A probe and features need a model to run, and that must be a torch.nn.Module.")
    if count is not None and not re.fullmatch(r"step|epoch|age|[1-9]", str(count)):
        raise NetvizError(
            f"{keyword('count')} is step, epoch, age or a position in the names, not {count!r}."
        )
    if steps_per_epoch is not None and not (isinstance(steps_per_epoch, int) and steps_per_epoch > 0):
        raise NetvizError(f"{keyword('steps_per_epoch')} is a whole number above 0, not {steps_per_epoch!r}.")
    names = find([checkpoints] if isinstance(checkpoints, str | os.PathLike) else checkpoints)
    logs = [
        Path(log).expanduser()
        for log in ([metrics] if isinstance(metrics, str | os.PathLike) else metrics or ())
    ]
    path = Path(path).expanduser()
    if path.resolve() in {source.resolve() for source in (*names, *logs)}:
        raise NetvizError(f"{path} is one of the sources. Write the run to another name, such as run.npz.")
    source = _read(names, logs, encoding, None if count is None else str(count), steps_per_epoch)
    header = first_header(title, steps_per_epoch=source.steps_per_epoch)
    with (
        closing(RunLock(path)) as lock,
        naming_errors(path),
        TemporaryDirectory(dir=lock.files.run.parent) as folder,
    ):
        draft = Path(folder, "run.npz")
        if model is None:
            write_by_names(source, header, draft)
        else:
            module = checked(model)
            shown = features and feature_source(module, features, probed=probe is not None)
            config = RecorderConfig(module, probe, loss_fn, (), 1, 1, shown, tokenizer)
            write_through_model(source, header, draft, config, part)
        moved_to = lock.clear(overwrite)
        draft.replace(lock.files.run)
        lock.close(succeeded=True)
    lock.tell_of(None if overwrite else moved_to)
    return load(path)


def _read(
    names: dict[Path, FileName],
    metrics: list[Path],
    encoding: str | None,
    count: str | None,
    steps_per_epoch: int | None,
) -> Aligned:
    """Read the checkpoints and the logs onto one axis, and say what is passed over."""
    texts: list[str] = []
    log = [
        replace(curve, name=f"{path.stem}/{curve.name}") if len(metrics) > 1 else curve
        for path in metrics
        for curve in read_log(path, encoding, texts)
    ]
    logged = {number for curve in log for counter in curve.counters.values() for number in counter.tolist()}
    saved = sequence(names, count, steps_per_epoch, logged)
    own = saved.by_place[max(saved.by_place)].path / "trainer_state.json"
    if not metrics and own.is_file():
        log = json_curves(own)
    source = aligned(saved, log, steps_per_epoch)
    for reason, passed in (saved.passed_over | {"is a column of text": texts}).items():
        if passed:
            tell(f"Passed over {first_few(passed, 3)}: {'each' if len(passed) > 1 else 'it'} {reason}.")
    tell("\n".join(source.remarks))
    return source
