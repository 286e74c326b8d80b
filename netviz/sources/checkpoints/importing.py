"""Writing checkpoints as a run: as they are, or through a model that is traced and probed."""

import copy
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from netviz.basics.arrays import Array
from netviz.basics.console import progress
from netviz.basics.messages import translatable
from netviz.recording.capture.measures import summary
from netviz.recording.capture.start import RunStart
from netviz.recording.config import RecorderConfig, torch_header
from netviz.recording.loop import Loop
from netviz.runfile.header import Header, MetricInfo, ParameterInfo
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.subset import choose, stored_part
from netviz.runfile.writing.writer import RunWriter, write_run
from netviz.sources.checkpoints.axis import Aligned, Curves
from netviz.sources.checkpoints.loading import loader
from netviz.sources.checkpoints.names import nodes_by_name, plain_names
from netviz.sources.snapshots import snapshot_record


def write_by_names(source: Aligned, header: Header, path: Path) -> None:
    first = next(iter(source.checkpoints.values()))
    names = plain_names(first.shapes)
    shapes = {name: first.shapes[stored] for name, stored in names.items()}
    count = sum(torch.Size(shape).numel() for shape in shapes.values())
    header = replace(
        header,
        nodes=nodes_by_name(shapes),
        parameter_count=count,
        untraced=translatable("no model was given"),
    )
    header = replace(header, parameters=choose(shapes, header))
    with write_run(path, header, thin=False) as writer:
        for step, saved in progress(source.checkpoints.items(), "Importing", "checkpoint"):
            with saved.tensors() as read:
                record = snapshot_record(
                    step, header.parameters, names, None, lambda name, info: _measured(read(name), info)
                )
            writer.write(record)
        _write_curves(writer, source.curves)


def _measured(tensor: Tensor, info: ParameterInfo) -> tuple[Array, Sequence[float]]:
    tensor = tensor.detach()
    return stored_part(tensor, info).float().numpy(), summary(tensor).tolist() if info.kept else ()


def write_through_model(
    source: Aligned, header: Header, path: Path, config: RecorderConfig, part: str | None
) -> None:
    """Write a run by loading each checkpoint into a copy of the model, so the user's keeps its weights."""
    assert isinstance(config.model, nn.Module)
    model = copy.deepcopy(config.model)
    config = replace(config, model=model)
    load, loop = loader(model, next(iter(source.checkpoints.values())), part), None
    with closing(RunLock(path)) as lock:
        try:
            for step, saved in progress(source.checkpoints.items(), "Importing", "checkpoint"):
                with saved.tensors() as read, torch.no_grad():
                    load(read)
                if loop:
                    loop.count(step, gradients={})
                else:
                    start = RunStart(config, step)
                    start.look(strict=True)
                    lock.clear(overwrite=True)
                    loop = Loop(config, [], lock, torch_header(header, model), start)
            assert loop
            _write_curves(loop.recording.logbook.writer, source.curves)
            loop.end()
        finally:
            if loop:
                loop.stop()
                loop.recording.finish(interrupted=False)


def _write_curves(writer: RunWriter, curves: Curves) -> None:
    writer.write(Record(metrics={MetricInfo(name): points for name, points in curves.items()}))
