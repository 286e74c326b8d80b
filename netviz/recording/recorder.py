"""The recorder as a torch loop has it. No failure of its own gets through to the training."""

import atexit
import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from netviz.console import warn
from netviz.errors import NetvizError
from netviz.recorder import Arguments, Recorder
from netviz.recording import process, watching
from netviz.recording.capture.features import feature_source
from netviz.recording.capture.optimizers import StepHooks, find_optimizers
from netviz.recording.config import LossFunction, RecorderConfig, torch_header
from netviz.recording.loop import Loop
from netviz.recording.model.models import Model, checked
from netviz.recording.process import in_isolation
from netviz.recording.torch_private import uncompiled
from netviz.runfile.layers import split_patterns
from netviz.runfile.writing.lock import RunLock

RECENT = 16


class TorchRecorder(Recorder):
    """The recorder of a torch module or of tensors."""

    closes_at_exit = True
    _discarded = False

    def _begin(self, given: Arguments) -> None:
        model, optimizers = checked(given.model), find_optimizers(given.optimizer)
        _check(model, given)
        wanted = RecorderConfig(
            model,
            given.probe,
            given.loss_fn,
            split_patterns(given.layers or ()),
            given.every and int(given.every),
            given.probe_every and int(given.probe_every),
            None
            if given.features is None
            else feature_source(model, given.features, probed=given.probe is not None),
            given.tokenizer,
        )
        self._steps = int(given.start_step)
        self._loop: Loop | None = None
        self._failed = self._warn_of_late_calls = False
        if not process.is_first_rank():
            return

        self._cell = process.notebook_cell()
        _make_way(self.path)
        header = torch_header(given.header, model, optimizers)
        self._lock = RunLock(self.path)
        try:
            self._loop = loop = Loop(wanted, optimizers, self._lock, header, self._steps, given.overwrite)
        except BaseException:
            self._lock.close()
            raise
        self.moved_to = loop.moved_to
        hooks = StepHooks(
            partial(self._guarded, Loop.before_update), partial(self._guarded, Loop.after_update)
        )
        self._watcher = watching.Watcher(loop, hooks, partial(self._guarded, Loop.before_load), self._fail)
        watching.add(self._watcher)
        _open[self._lock.files.run] = self

    @property
    def steps(self) -> int:
        return self._loop.step if self._loop else self._steps

    def _log(self, named: Mapping[str, Any], step: int | None) -> None:
        loop = self._loop
        if loop and loop.expects_log and not in_isolation():
            loop.rounds.logs, loop.expects_log = 1, False
        elif not (loop := self._guarded(Loop.before_log, named, step)):
            return
        try:
            loop.recording.logbook.add(loop.step if step is None else step, named, step is not None)
        except RuntimeError as error:  # the device's, where a value that cannot be logged is the user's
            self._fail(error)

    def _mark(self, text: str) -> None:
        self._guarded(lambda loop: loop.recording.logbook.media.mark(loop.step, text))

    def step(self, gradients: Any = None, batch: Any = None) -> None:
        if gradients is not None or batch is not None:
            raise NetvizError("A torch model's gradients are read from its tensors. Call rec.step() alone.")
        self._guarded(Loop.announce, self._loop is not None and self._watcher.hooks.has_stepped())

    def snapshot(self) -> None:
        self._guarded(Loop.snapshot)

    def hold(self) -> None:
        """Set the latest step aside in case it is the last. For callbacks, whose trainers swap weights."""
        self._guarded(Loop.hold)

    def offer_probe(self, probe: Any, loss_fn: LossFunction | None) -> None:
        """Examples that were found and not given, before the first step. They are used only if they fit."""
        self._guarded(lambda loop: loop.recording.start.offer(probe, loss_fn))

    def discard(self) -> None:
        """Close, and leave the path as it was found."""
        self._discarded = True
        self.close()

    def _close(self, interrupted: bool) -> None:
        loop = self._loop
        if loop is None or in_isolation():
            return
        try:
            self._guarded(Loop.end)
        finally:
            self._loop, self._steps, self._warn_of_late_calls = None, loop.step, True
            del _open[self._lock.files.run]
            watching.remove(self._watcher)
            del self._watcher
            self._finish(loop, interrupted)

    def __repr__(self) -> str:
        return f"<Recorder {str(self.path)!r} at step {self.steps:,}{'' if self._loop else ', closed'}>"

    def _guarded(self, action: Callable[..., object], *args: Any) -> Loop | None:
        """Whatever goes wrong in here must not end the training. Returns the loop if it is followed."""
        loop = self._loop
        if in_isolation():  # the model or one of its hooks logs, and the probe has run it
            return None
        if loop is None or self._failed:
            if self._warn_of_late_calls:
                self._warn_of_late_calls = False
                warn(f"The recorder of {self.path} is closed, and records nothing more.")
            return None
        try:
            if loop.recording.writer.error:
                raise loop.recording.writer.error
            uncompiled(action, loop, *args)
        except Exception as error:
            self._fail(error)
            return None
        return loop

    def _fail(self, error: Exception) -> None:
        if not self._failed:
            self._failed = True
            if self._loop:
                self._loop.steady = None
            reason = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
            warn(f"netviz has stopped recording: {reason}. What it has so far can be read as {self.path}.")

    def _finish(self, loop: Loop, interrupted: bool) -> None:
        try:
            loop.finish(interrupted or self._failed)
        except Exception as error:
            self._fail(error)
        finally:
            if self._discarded:
                self._lock.undo()
            self._lock.close(succeeded=not self._failed and (loop.has_stepped or not interrupted))


def _check(model: Model, given: Arguments) -> None:
    probe, loss_fn, tokenizer = given.probe, given.loss_fn, given.tokenizer
    if given.activations is not None or given.layout is not None:
        raise NetvizError("activations and layout are for a model of arrays. A torch model's are traced.")
    if loss_fn is not None and (not callable(loss_fn) or isinstance(loss_fn, type)):
        raise NetvizError("loss_fn must be a function of outputs and targets, such as nn.CrossEntropyLoss().")
    if probe is not None and not isinstance(model, nn.Module):
        raise NetvizError("A probe needs a model to run. Wrap the tensors in a torch.nn.Module.")
    if tokenizer is not None and not any(
        hasattr(tokenizer, name) for name in ("decode", "__getitem__", "__call__")
    ):
        raise NetvizError("tokenizer must have a decode method, or be a list or dict of each token's text.")


_open: dict[Path, TorchRecorder] = {}


def _make_way(path: Path) -> None:
    """A new recorder may mean that earlier ones of this thread are done with, though nobody closed them."""
    for recorder in list(_open.values())[-RECENT:]:
        if recorder._loop and recorder._loop.thread is threading.current_thread():
            recorder._guarded(Loop.publish)
    earlier = _open.get(Path(os.path.realpath(path)))
    # A notebook cell takes over from an earlier one's recorder, unless that trains on in a thread.
    if earlier and earlier._loop and earlier._cell != process.notebook_cell():
        thread = earlier._loop.thread
        if thread is threading.current_thread() or not thread.is_alive():
            earlier.close(interrupted=True)
            earlier._warn_of_late_calls = False


@atexit.register
def _close_all() -> None:
    for recorder in list(_open.values()):
        if recorder.closes_at_exit:
            recorder.close(interrupted=process.died_of_exception())


def _disown_all() -> None:
    """A forked child, such as a DataLoader's worker, leaves its parent's runs alone."""
    while _open:
        recorder = _open.popitem()[1]
        recorder._loop = None
        watching.remove(recorder._watcher)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
