"""The few lines that a training loop gains."""

import atexit
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from torch import nn
from torch.optim import Optimizer

from netviz.errors import NetvizError
from netviz.recording import process
from netviz.recording.capture.hooks import Hooks, find_optimizers
from netviz.recording.model.models import Model, checked
from netviz.recording.probe.losses import LossFunction
from netviz.recording.provenance import first_header
from netviz.recording.recording import Recording
from netviz.recording.subject import Wishes
from netviz.recording.warning import warn
from netviz.runfile.claim import Claim
from netviz.runfile.limits import MAX_STEP
from netviz.runfile.patterns import split_patterns


class Recorder:
    """Records a model while it trains, and changes nothing about the training.

        rec = netviz.Recorder(model, optimizer, probe=val_loader, loss_fn=criterion)
        for x, y in loader:
            ...
            optimizer.step()
            rec.log(loss=loss)
        rec.close()

    Args:
        model: A module, or a dict of tensors by name.
        optimizer: One optimizer or a list. Without any, call `step()` after each update.
        path: Where the run goes. A run that is already there is moved to a numbered name.
        every: Steps between snapshots. By default a few hundred are kept, denser early.
        probe: Examples to evaluate along the way: `(x, y)`, a Dataset, a DataLoader or a `Probe`.
        loss_fn: Called as `loss_fn(outputs, targets)` for the probe's loss.
        title: Shown in the film.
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
        title: str | None = None,
        config: Any = None,
        overwrite: bool = False,
        layers: str | Iterable[str] | None = None,
        start_step: int = 0,
        steps_per_epoch: float | None = None,
    ) -> None:
        wishes = Wishes(checked(model), probe, loss_fn, split_patterns(layers or ()))
        optimizers = find_optimizers(optimizer)
        _check(wishes, every, start_step, steps_per_epoch)
        self.path = Path(path).expanduser()
        self.moved_to: Path | None = None
        """Where the run that was at `path` has gone."""
        self._steps = int(start_step)
        self._hooks: list[Hooks] = []
        self._recording: Recording | None = None
        self._failed = self._warn_of_late_calls = False
        if not process.is_first_rank():
            return

        self._cell = process.notebook_cell()
        _close_abandoned(self.path)
        header = first_header(title, config, optimizers, steps_per_epoch)
        self._claim = Claim(self.path)
        try:
            self._recording = Recording(
                wishes, self._claim, header, every and int(every), int(start_step), overwrite
            )
        except BaseException:
            self._claim.release()
            raise
        self.moved_to = self._recording.moved_to
        before, after = (
            partial(self._guarded, part) for part in (Recording.before_update, Recording.after_update)
        )
        self._hooks = [Hooks(each, before, after) for each in optimizers]
        _open.append(self)

    @property
    def steps(self) -> int:
        """The steps completed so far."""
        return self._recording.step if self._recording else self._steps

    def log(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Note numbers or one-element tensors under any names, at the count of steps completed so far."""
        if values is not None and not isinstance(values, Mapping):
            raise NetvizError(
                "Logged values need names: write rec.log(loss=loss) or rec.log({'loss': loss})."
            )
        recording = self._recording
        if recording is None or self._failed or recording.scribe.error:
            self._stand_by()
            return
        named = {**values, **named} if values else named
        if not recording.wired:
            self._guarded(Recording.learn_wiring, named)
        try:
            recording.logbook.add(recording.step, named)
        except RuntimeError as error:  # the device's, where a value that cannot be logged is the user's
            self._fail(error)

    def step(self) -> None:
        """Count one update of the weights. A step of a given optimizer is counted without this, and once."""
        if self._hooks and [hooks for hooks in self._hooks if hooks.has_counted()]:
            return
        self._guarded(Recording.before_update, None, False)
        self._guarded(Recording.after_update, None)

    def snapshot(self) -> None:
        """Take a snapshot of the step just completed, whether or not one is due."""
        self._guarded(Recording.take_last)

    def close(self, *, interrupted: bool = False) -> None:
        """Take the last snapshot and finish the file. This also happens after `with`, and at exit."""
        recording = self._recording
        if recording is None:
            return
        try:
            self.snapshot()
        finally:
            self._recording, self._steps, self._warn_of_late_calls = None, recording.step, True
            _open.remove(self)
            for hooks in self._hooks:
                hooks.remove()
            self._finish(recording, interrupted)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self.close(interrupted=kind is not None and not (isinstance(error, SystemExit) and not error.code))

    def __repr__(self) -> str:
        return f"<Recorder {str(self.path)!r} at step {self.steps:,}{'' if self._recording else ', closed'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A recorder kept on a model, a trainer or a data set is None in their copies and checkpoints."""
        return type(None), ()

    def _guarded(self, action: Callable[..., None], *args: Any) -> None:
        """Whatever goes wrong in here must not end the training."""
        recording = self._recording
        if recording is None or self._failed or recording.scribe.error:
            self._stand_by()
            return
        try:
            action(recording, *args)
        except Exception as error:
            self._fail(error)

    def _stand_by(self) -> None:
        if self._recording and self._recording.scribe.error:
            self._fail(self._recording.scribe.error)
        if self._warn_of_late_calls:
            self._warn_of_late_calls = False
            warn(f"The recorder of {self.path} is closed, and records nothing more.")

    def _fail(self, error: Exception) -> None:
        if not self._failed:
            self._failed = True
            reason = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
            warn(f"netviz has stopped recording: {reason}. What it has so far can be read as {self.path}.")

    def _finish(self, recording: Recording, interrupted: bool) -> None:
        try:
            recording.finish(interrupted or self._failed)
        except Exception as error:
            self._fail(error)
        finally:
            self._claim.release()


def _check(wishes: Wishes, every: object, start_step: object, steps_per_epoch: object) -> None:
    for name, value, kind, least in (
        ("every", every, Integral, 1),
        ("start_step", start_step, Integral, 0),
        ("steps_per_epoch", steps_per_epoch, Real, 1e-9),
    ):
        given = value is not None or name == "start_step"
        if given and not (isinstance(value, kind) and least <= float(value) < MAX_STEP):
            wanted = f"a whole number from {least} up" if kind is Integral else "a number above 0"
            raise NetvizError(f"{name} must be {wanted}, not {value!r}.")
    if wishes.loss_fn is not None and (not callable(wishes.loss_fn) or isinstance(wishes.loss_fn, type)):
        raise NetvizError("loss_fn must be a function of outputs and targets, such as nn.CrossEntropyLoss().")
    if wishes.probe is not None and not isinstance(wishes.model, nn.Module):
        raise NetvizError("A probe needs a model to run. Wrap the tensors in a torch.nn.Module.")


_open: list[Recorder] = []


def _close_abandoned(path: Path) -> None:
    """A notebook cell takes over from an earlier one's recorder, unless that trains on in a thread."""
    for recorder in _open[:]:
        thread = recorder._recording and recorder._recording.thread
        idle = thread is threading.current_thread() or thread not in threading.enumerate()
        if (
            recorder._claim.files.run == Path(os.path.realpath(path))
            and recorder._cell != process.notebook_cell()
            and idle
        ):
            recorder.close(interrupted=True)
            recorder._warn_of_late_calls = False


@atexit.register
def _close_all() -> None:
    for recorder in _open[:]:
        recorder.close(interrupted=process.died_of_exception())


def _disown_all() -> None:
    """A forked child, such as a DataLoader's worker, leaves its parent's runs alone."""
    while _open:
        _open.pop()._recording = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
