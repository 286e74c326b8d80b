"""The public function that makes a run from checkpoints."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from netviz.errors import NetvizError
from netviz.files import naming_errors
from netviz.recording.capture.features import feature_source
from netviz.recording.config import LossFunction, RecorderConfig
from netviz.recording.model.models import checked
from netviz.recording.provenance import first_header
from netviz.runfile.loading import load
from netviz.runfile.run import Run
from netviz.runfile.writing.lock import RunLock
from netviz.sources.checkpoints.importing import write_by_names, write_through_model
from netviz.sources.checkpoints.logs import read_log
from netviz.sources.checkpoints.sequence import find, in_order

type Source = str | os.PathLike[str]


def from_checkpoints(
    checkpoints: Source | Iterable[Source],
    model: nn.Module | None = None,
    *,
    path: Source = "run.npz",
    metrics: Source | None = None,
    probe: Any = None,
    loss_fn: LossFunction | None = None,
    features: str | None = None,
    tokenizer: Any = None,
    title: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Make a run from a training that has ended. No code in a checkpoint is run, and none is changed.

    Args:
        checkpoints: Files, folders of them, or patterns such as "ck/*.pt".
        model: One of the same architecture. With `probe`, a copy is traced and evaluated at each checkpoint.
        path: Where the run goes. A run that is already there is moved to a numbered name, unless `overwrite`.
        metrics: A CSV table, a trainer_state.json or TensorBoard's events. By default the last checkpoint's
            own trainer_state.json, if it has one.

    `probe`, `loss_fn`, `features`, `tokenizer` and `title` are as for `Recorder`.
    """
    if not isinstance(model, nn.Module) and not (model is probe is features is None):
        raise NetvizError("A probe and features need a model to run, and that must be a torch.nn.Module.")
    found, by_epoch = in_order(
        find([checkpoints] if isinstance(checkpoints, str | os.PathLike) else checkpoints)
    )
    own = found[max(found)].path / "trainer_state.json"
    source = Path(metrics).expanduser() if metrics else own if own.is_file() else None
    log = read_log(source, by_epoch=by_epoch) if source else []
    header, path = first_header(title, steps_per_epoch=1 if by_epoch else None), Path(path).expanduser()
    if path.resolve() in {source and source.resolve(), *(each.path.resolve() for each in found.values())}:
        raise NetvizError(f"{path} is one of the sources. Write the run to another name, such as run.npz.")
    with (
        closing(RunLock(path)) as lock,
        naming_errors(path),
        TemporaryDirectory(dir=lock.files.run.parent) as folder,
    ):
        draft = Path(folder, "run.npz")
        if model is None:
            write_by_names(found, log, header, draft)
        else:
            module = checked(model)
            shown = features and feature_source(module, features, probed=probe is not None)
            config = RecorderConfig(module, probe, loss_fn, (), 1, 1, shown, tokenizer)
            write_through_model(found, log, header, draft, config)
        moved_to = lock.clear(overwrite)
        draft.replace(lock.files.run)
        lock.close(succeeded=True)
    lock.tell_of(None if overwrite else moved_to)
    return load(path)
