"""The few lines that a training loop gains. Torch is imported only for a model that needs it."""

import atexit
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from netviz.basics.console import warn
from netviz.errors import NetvizError
from netviz.recording import process
from netviz.recording.adapter import Adapter, Arguments, BiasPlace, Failsafe, Layout
from netviz.recording.live import LivePicture
from netviz.recording.process import in_isolation
from netviz.recording.provenance import first_header
from netviz.runfile.header import MAX_STEP
from netviz.runfile.writing.lock import RunLock

RECENT = 16


class Recorder:
    """A recorder of a model while it trains. It changes nothing about the training.

        with netviz.Recorder(model):
            for x, y in loader:
                ...
                optimizer.step()

    Args:
        model: A module, a dict of tensors by name, a function that returns a chain of dense layers' weights
            and biases as arrays, or scikit-learn's MLPClassifier or MLPRegressor.
        optimizer: One optimizer or a list. Those that move the model are found without this.
        path: Where the run goes. A run that is already there is moved to a numbered name.
        every: Steps between snapshots. By default a few hundred are kept, denser early.
        probe: Examples to evaluate along the way: `(x, y)`, a Dataset, a DataLoader or a `Probe`.
            "training" takes the loop's first batches.
        loss_fn: Called as `loss_fn(outputs, targets)` for the probe's loss. For arrays, a name such as "mse".
        probe_every: Steps between evaluations of the probe. By default they cost a few percent of the time.
        features: The module whose outputs the `space` panel shows, or an embedding. By default the last
            hidden layer.
        tokenizer: Gives tokens their text: a tokenizer with `decode`, or a list or dict of texts by id.
        title: Shown in the film. By default the model's class.
        config: Settings to keep with the run. `seed` and `command` say how to reproduce it.
        overwrite: Replace a run that is already at `path`.
        layers: Name patterns, such as "encoder.*", of the layers to record. By default all.
        start_step: The steps already done, when resuming from a checkpoint. The run at `path` is continued.
        steps_per_epoch: Puts epochs on the film's axis, where no DataLoader shows them.
        activations: For arrays, each layer's activation, such as ["relu", None].
        layout: For arrays, if netviz asks: "inputs-first" for x @ W, or "neurons-first" for W @ x.
        bias: For matrices that hold their biases, if netviz asks: whether those come "first" or "last".
        live: In a notebook, keep one picture of the training up to date.
        listen: Chart the loss, accuracy, evaluations and other curves that a torch loop computes anyway.
    """

    closes_at_exit = True

    def __init__(
        self,
        model: Any,
        optimizer: Any = None,
        path: str | os.PathLike[str] = "run.npz",
        *,
        every: int | None = None,
        probe: Any = None,
        loss_fn: Callable[[Any, Any], Any] | str | None = None,
        probe_every: int | None = None,
        features: Any = None,
        tokenizer: Any = None,
        title: str | None = None,
        config: Any = None,
        overwrite: bool = False,
        layers: str | Iterable[str] | None = None,
        start_step: int = 0,
        steps_per_epoch: float | None = None,
        activations: Sequence[str | None] | str | None = None,
        layout: Layout | None = None,
        bias: BiasPlace | None = None,
        live: bool = False,
        listen: bool = True,
    ) -> None:
        given = locals()
        _check_counts(
            every=every, probe_every=probe_every, start_step=start_step, steps_per_epoch=steps_per_epoch
        )
        if probe is None and probe_every is not None:
            raise NetvizError("probe_every needs examples to evaluate. Give probe= as well.")
        self.path = Path(path).expanduser()
        self.moved_to: Path | None = None
        """Where the run that was at `path` has gone."""
        self._live = LivePicture(self.path) if live else None
        header = first_header(title, config, steps_per_epoch)
        arguments = Arguments(header, *(given[field.name] for field in fields(Arguments)[1:]))
        self._of_arrays = _is_of_arrays(arguments)
        adapter = self._adapter_for(arguments)
        self._adapter: Adapter | None = None
        """None once it is closed, and on all ranks but the first."""
        self._steps = self._first_step = int(start_step)
        self._failed = self._discarded = self._warns_of_late_calls = False
        if process.is_first_rank():
            self._begin(adapter, overwrite)
        if self._live:
            self._live.start()

    def _adapter_for(self, given: Arguments) -> Adapter:
        if self._of_arrays:
            from netviz.sources.arrays.adapter import ArrayAdapter

            return ArrayAdapter(given)
        from netviz.recording.torch_adapter import TorchAdapter

        return TorchAdapter(given)

    def _begin(self, adapter: Adapter, overwrite: bool) -> None:
        self._cell = process.notebook_cell()
        self._make_way()
        self._lock = lock = RunLock(self.path)
        try:
            adapter.look()
            earlier = lock.clear(overwrite)
            self.moved_to = None if overwrite else earlier
            lock.tell_of(self.moved_to)
            adapter.open(lock, earlier, Failsafe(self._guarded, self._fail))
        except BaseException:
            lock.close()
            raise
        self._adapter = adapter
        _open[lock.files.run] = self

    def _make_way(self) -> None:
        """Let earlier recorders rest or close, as a new one may mean that they are done with."""
        for other in list(_open.values())[-RECENT:]:
            if other._adapter:
                other._guarded(other._adapter.rest)
        # A notebook cell takes over from an earlier one's recorder, unless that trains on in a thread.
        earlier = _open.get(Path(os.path.realpath(self.path)))
        if (
            earlier
            and earlier._adapter
            and earlier._cell != self._cell
            and not earlier._adapter.is_busy_elsewhere()
        ):
            earlier.close(interrupted=True)
            earlier._warns_of_late_calls = False

    @property
    def steps(self) -> int:
        """The steps completed so far."""
        return self._adapter.step if self._adapter else self._steps

    def log(
        self, values: Mapping[str, Any] | None = None, /, *, step: int | None = None, **named: Any
    ) -> None:
        """Note numbers, `Images`, `Points` or `Text` under any names, at `step` or the steps completed."""
        if values is not None and not isinstance(values, Mapping):
            raise NetvizError(
                "Logged values need names: write rec.log(loss=loss) or rec.log({'loss': loss})."
            )
        if values:
            named = {**values, **named}
        if step is not None:
            step = _whole_step(step)
        if (adapter := self._if_open()) and self._guarded(adapter.before_log, named, step):
            try:
                adapter.logbook.add(adapter.step if step is None else step, named, step is not None)
            except RuntimeError as error:  # the device's, where a value that cannot be logged is the user's
                self._fail(error)

    def mark(self, text: str) -> None:
        """Make the present step a milestone, with this caption."""
        if not isinstance(text, str) or not text.strip():
            raise NetvizError(f"A mark is a few words, such as rec.mark('unfroze the trunk'), not {text!r}.")
        if adapter := self._if_open():
            self._guarded(adapter.logbook.media.mark, adapter.step, text)

    def step(self, gradients: Any = None, batch: Any = None) -> None:
        """Count one step yourself. If no optimizer was given, nothing else counts from then on.

        For a model of arrays, `gradients` are those of this step's update, laid out as the weights are.
        `batch` is the `(x, y)` that they come from, which `netviz gradcheck` needs unless that is the probe.
        """
        if not self._of_arrays and (gradients is not None or batch is not None):
            raise NetvizError("A torch model's gradients are read from its tensors. Call rec.step() alone.")
        if adapter := self._if_open():
            self._guarded(adapter.announce, gradients, batch)

    def snapshot(self) -> None:
        """Store the weights as they are now, as those of the latest step, whether or not that is due."""
        if adapter := self._if_open():
            self._guarded(adapter.snapshot)

    def hold(self) -> None:
        """Set the latest step aside in case it is the last. For callbacks, whose trainers swap weights."""
        if adapter := self._if_open():
            self._guarded(adapter.hold)

    def discard(self) -> None:
        """Close, and leave the path as it was found."""
        self._discarded = True
        self.close()

    def close(self, *, interrupted: bool = False) -> None:
        """Take the last snapshot and finish the file. This also happens after `with`, and at exit."""
        if (adapter := self._adapter) and not in_isolation():
            try:
                self._guarded(adapter.end)
            finally:
                self._adapter = None
                self._steps = adapter.step
                self._warns_of_late_calls = True
                del _open[self._lock.files.run]
                self._finish(adapter, interrupted)
        if self._live:
            self._live.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        self.close(interrupted=kind is not None and not is_clean_exit)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None, so that a model, trainer or data set that holds a recorder can be copied."""
        return type(None), ()

    def __repr__(self) -> str:
        return f"<Recorder {str(self.path)!r} at step {self.steps:,}{'' if self._adapter else ', closed'}>"

    def _if_open(self) -> Adapter | None:
        if self._warns_of_late_calls and not in_isolation():
            self._warns_of_late_calls = False
            warn(f"The recorder of {self.path} is closed, and records nothing more.")
        return self._adapter

    def _guarded(self, action: Callable[..., object], *args: Any) -> bool:
        """Call an action so that no failure of it ends the training. True if it was done."""
        # In a side pass, the model or one of its hooks logs because the probe has run it.
        if self._adapter is None or self._failed or in_isolation():
            return False
        try:
            if failure := self._adapter.logbook.writer.error:
                raise failure
            action(*args)
        except Exception as error:
            if self._of_arrays and isinstance(error, NetvizError):  # the arrays that the user has just given
                raise
            self._fail(error)
        return not self._failed

    def _fail(self, error: Exception) -> None:
        if not self._failed:
            self._failed = True
            if self._adapter:
                self._adapter.stop()
            reason = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
            warn(f"netviz has stopped recording: {reason}. What it has so far can be read as {self.path}.")

    def _finish(self, adapter: Adapter, interrupted: bool) -> None:
        try:
            adapter.stop()
            adapter.finish(interrupted or self._failed)
        except Exception as error:
            self._fail(error)
        finally:
            if self._discarded:
                self._lock.undo()
            is_worth_more = self._steps > self._first_step or not interrupted
            self._lock.close(succeeded=is_worth_more and not self._failed and self._lock.files.run.exists())


_open: dict[Path, Recorder] = {}


@atexit.register
def _close_all() -> None:
    for recorder in list(_open.values()):
        if recorder.closes_at_exit:
            recorder.close(interrupted=process.died_of_exception())


def _disown_all() -> None:
    """Drop all recorders in a forked child, such as a DataLoader's worker, which must leave them alone."""
    while _open:
        recorder = _open.popitem()[1]
        adapter, recorder._adapter = recorder._adapter, None
        if adapter:
            adapter.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)


def _is_of_arrays(given: Arguments) -> bool:
    model = given.model
    if isinstance(model, Mapping) and all(hasattr(value, "detach") for value in model.values()):
        from netviz.sources.arrays.adapter import are_tensors_arrays

        return are_tensors_arrays(given)
    of_torch = any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)
    return not (of_torch or isinstance(model, type)) and (callable(model) or hasattr(model, "partial_fit"))


def _check_counts(**counts: object) -> None:
    for name, value in counts.items():
        if value is None and name != "start_step":
            continue
        if name == "steps_per_epoch":
            wanted = "a number above 0"
            is_valid = isinstance(value, Real) and 1e-9 <= float(value) < MAX_STEP
        else:
            least = 0 if name == "start_step" else 1
            wanted = f"a whole number from {least} up"
            is_valid = isinstance(value, Integral) and least <= float(value) < MAX_STEP
        if not is_valid:
            raise NetvizError(f"{name} must be {wanted}, not {value!r}.")


def _whole_step(step: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(step, str) and 0 <= int(step) == step < MAX_STEP:
            return int(step)
    raise NetvizError(
        f"step places the values, so it must be a whole number from 0 up, not {step!r}. "
        "For a curve of that name, write rec.log({'step': value})."
    )
