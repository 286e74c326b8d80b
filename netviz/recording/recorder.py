"""The few lines that a training loop gains."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from torch import nn
from torch.optim import Optimizer

from netviz.console import warn
from netviz.errors import NetvizError
from netviz.recording import process, watching
from netviz.recording.capture.features import feature_source
from netviz.recording.capture.optimizers import StepHooks, find_optimizers
from netviz.recording.config import LossFunction, RecorderConfig, first_header
from netviz.recording.loop import Loop
from netviz.recording.model.isolation import in_isolation
from netviz.recording.model.models import Model, checked
from netviz.recording.torch_private import uncompiled
from netviz.runfile.header import MAX_STEP
from netviz.runfile.layers import split_patterns
from netviz.runfile.writing.lock import RunLock

RECENT = 16


class Recorder:
    """A recorder of a model while it trains. It changes nothing about the training.

        rec = netviz.Recorder(model, probe=val_loader, loss_fn=criterion)
        for x, y in loader:
            ...
            optimizer.step()
            rec.log(loss=loss)
        rec.close()

    Args:
        model: A module, or a dict of tensors by name.
        optimizer: One optimizer or a list. Those that move the model are found without this.
        path: Where the run goes. A run that is already there is moved to a numbered name.
        every: Steps between snapshots. By default a few hundred are kept, denser early.
        probe: Examples to evaluate along the way: `(x, y)`, a Dataset, a DataLoader or a `Probe`.
        loss_fn: Called as `loss_fn(outputs, targets)` for the probe's loss.
        probe_every: Steps between evaluations of the probe. By default they cost a few percent of the time.
        features: The module whose outputs the `space` panel shows, or an embedding. By default the last
            hidden layer.
        tokenizer: Gives tokens their text: a tokenizer with `decode`, or a list or dict of texts by id.
        title: Shown in the film. By default the model's class.
        config: Settings to keep with the run. `seed` and `command` say how to reproduce it.
        overwrite: Replace a run that is already at `path`.
        layers: Name patterns, such as "encoder.*", of the layers to record. By default all.
        start_step: The steps already done, when resuming from a checkpoint. The run at `path` is continued.
        steps_per_epoch: Puts epochs on the film's axis.
    """

    def __init__(
        self,
        model: Model,
        optimizer: Optimizer | Iterable[Optimizer] | None = None,
        path: str | os.PathLike[str] = "run.npz",
        *,
        every: int | None = None,
        probe: Any = None,
        loss_fn: LossFunction | None = None,
        probe_every: int | None = None,
        features: str | nn.Module | None = None,
        tokenizer: Any = None,
        title: str | None = None,
        config: Any = None,
        overwrite: bool = False,
        layers: str | Iterable[str] | None = None,
        start_step: int = 0,
        steps_per_epoch: float | None = None,
    ) -> None:
        patterns = split_patterns(layers or ())
        model, optimizers = checked(model), find_optimizers(optimizer)
        _check_counts(
            every=every, probe_every=probe_every, start_step=start_step, steps_per_epoch=steps_per_epoch
        )
        _check(model, probe, loss_fn, probe_every, tokenizer)
        source = None if features is None else feature_source(model, features, probed=probe is not None)
        wanted = RecorderConfig(
            model,
            probe,
            loss_fn,
            patterns,
            every and int(every),
            probe_every and int(probe_every),
            source,
            tokenizer,
        )
        self.path = Path(path).expanduser()
        self.moved_to: Path | None = None
        """Where the run that was at `path` has gone."""
        self._steps = int(start_step)
        self._loop: Loop | None = None
        self._failed = self._warn_of_late_calls = False
        if not process.is_first_rank():
            return

        self._cell = process.notebook_cell()
        _make_way(self.path)
        header = first_header(model, title, config, optimizers, steps_per_epoch)
        self._lock = RunLock(self.path)
        try:
            self._loop = loop = Loop(wanted, optimizers, self._lock, header, self._steps, overwrite)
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
        """The steps completed so far."""
        return self._loop.step if self._loop else self._steps

    def log(
        self, values: Mapping[str, Any] | None = None, /, *, step: int | None = None, **named: Any
    ) -> None:
        """Note numbers, `Images`, `Points` or `Text` under any names, at `step` or the steps completed."""
        if values is not None and not isinstance(values, Mapping):
            raise NetvizError(
                "Logged values need names: write rec.log(loss=loss) or rec.log({'loss': loss})."
            )
        step = None if step is None else _whole_step(step)
        named = {**values, **named} if values else named
        loop = self._loop
        if loop and loop.expects_log and not in_isolation():
            loop.rounds.logs, loop.expects_log = 1, False
        elif not (loop := self._guarded(Loop.before_log, named, step)):
            return
        try:
            loop.recording.logbook.add(loop.step if step is None else step, named, step is not None)
        except RuntimeError as error:  # the device's, where a value that cannot be logged is the user's
            self._fail(error)

    def mark(self, text: str) -> None:
        """Make the present step a milestone, with this caption."""
        if not isinstance(text, str) or not text.strip():
            raise NetvizError(f"A mark is a few words, such as rec.mark('unfroze the trunk'), not {text!r}.")
        self._guarded(lambda loop: loop.recording.logbook.media.mark(loop.step, text))

    def step(self) -> None:
        """Count one step yourself. If no optimizer was given, nothing else counts from then on."""
        self._guarded(Loop.announce, self._loop is not None and self._watcher.hooks.has_stepped())

    def snapshot(self) -> None:
        """Store the weights as they are now, as those of the latest step, whether or not that is due."""
        self._guarded(Loop.snapshot)

    def hold(self) -> None:
        """Set the latest step aside in case it is the last. For callbacks, whose trainers swap weights."""
        self._guarded(Loop.hold)

    def close(self, *, interrupted: bool = False) -> None:
        """Take the last snapshot and finish the file. This also happens after `with`, and at exit."""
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self.close(interrupted=kind is not None and not (isinstance(error, SystemExit) and not error.code))

    def __repr__(self) -> str:
        return f"<Recorder {str(self.path)!r} at step {self.steps:,}{'' if self._loop else ', closed'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A recorder kept on a model, a trainer or a data set is None in their copies and checkpoints."""
        return type(None), ()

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
            self._lock.close()


def _check_counts(**counts: object) -> None:
    for name, value in counts.items():
        kind, least = (Real, 1e-9) if name == "steps_per_epoch" else (Integral, int(name != "start_step"))
        given = value is not None or name == "start_step"
        if given and not (isinstance(value, kind) and least <= float(value) < MAX_STEP):
            wanted = f"a whole number from {least} up" if kind is Integral else "a number above 0"
            raise NetvizError(f"{name} must be {wanted}, not {value!r}.")


def _check(model: Model, probe: object, loss_fn: object, probe_every: object, tokenizer: object) -> None:
    if loss_fn is not None and (not callable(loss_fn) or isinstance(loss_fn, type)):
        raise NetvizError("loss_fn must be a function of outputs and targets, such as nn.CrossEntropyLoss().")
    if probe is not None and not isinstance(model, nn.Module):
        raise NetvizError("A probe needs a model to run. Wrap the tensors in a torch.nn.Module.")
    if probe is None and probe_every is not None:
        raise NetvizError("probe_every needs examples to evaluate. Give probe= as well.")
    if tokenizer is not None and not any(
        hasattr(tokenizer, name) for name in ("decode", "__getitem__", "__call__")
    ):
        raise NetvizError("tokenizer must have a decode method, or be a list or dict of each token's text.")


def _whole_step(step: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(step, str) and 0 <= int(step) == step < MAX_STEP:
            return int(step)
    raise NetvizError(
        f"step places the values, so it must be a whole number from 0 up, not {step!r}. "
        "For a curve of that name, write rec.log({'step': value})."
    )


_open: dict[Path, Recorder] = {}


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
        recorder.close(interrupted=process.died_of_exception())


def _disown_all() -> None:
    """A forked child, such as a DataLoader's worker, leaves its parent's runs alone."""
    while _open:
        recorder = _open.popitem()[1]
        recorder._loop = None
        watching.remove(recorder._watcher)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
