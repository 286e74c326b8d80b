"""The few lines that a training loop gains. Torch is imported only for a model that needs it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Self

from netviz.errors import NetvizError
from netviz.live import LivePicture
from netviz.recording.provenance import first_header
from netviz.runfile.header import MAX_STEP, Header

Layout = Literal["inputs-first", "neurons-first"]


@dataclass(frozen=True)
class Arguments:
    """What a recorder was given, as `Recorder` describes it."""

    header: Header
    model: Any
    optimizer: Any
    every: int | None
    probe: Any
    loss_fn: Any
    probe_every: int | None
    features: Any
    tokenizer: Any
    overwrite: bool
    layers: str | Iterable[str] | None
    start_step: int
    activations: Sequence[str | None] | str | None
    layout: Layout | None


class Recorder:
    """A recorder of a model while it trains. It changes nothing about the training.

        rec = netviz.Recorder(model, probe=val_loader, loss_fn=criterion)
        for x, y in loader:
            ...
            optimizer.step()
            rec.log(loss=loss)
        rec.close()

    Args:
        model: A module, a dict of tensors by name, a function that returns a chain of dense layers' weights
            and biases as arrays, or scikit-learn's MLPClassifier or MLPRegressor.
        optimizer: One optimizer or a list. Those that move the model are found without this.
        path: Where the run goes. A run that is already there is moved to a numbered name.
        every: Steps between snapshots. By default a few hundred are kept, denser early.
        probe: Examples to evaluate along the way: `(x, y)`, a Dataset, a DataLoader or a `Probe`.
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
        steps_per_epoch: Puts epochs on the film's axis.
        activations: For arrays, each layer's activation, such as ["relu", None].
        layout: For arrays whose shapes do not tell, whether a matrix is "inputs-first", the default, or
            "neurons-first".
        live: In a notebook, keep one picture of the training up to date.
    """

    def __new__(cls, model: Any = None, *args: Any, **keywords: Any) -> Recorder:
        """Each kind of model has its own kind of recorder, as each system has its kind of Path."""
        kind = _kind_for(model)
        if not issubclass(kind, cls):  # a class of the user's own
            kind = type(cls.__name__, (cls, kind), {})
        return super().__new__(kind)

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
        live: bool = False,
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
        self._begin(Arguments(header, *(given[field.name] for field in fields(Arguments)[1:])))
        if self._live:
            self._live.start()

    @property
    def steps(self) -> int:
        """The steps completed so far."""
        raise NotImplementedError

    def log(
        self, values: Mapping[str, Any] | None = None, /, *, step: int | None = None, **named: Any
    ) -> None:
        """Note numbers, `Images`, `Points` or `Text` under any names, at `step` or the steps completed."""
        if values is not None and not isinstance(values, Mapping):
            raise NetvizError(
                "Logged values need names: write rec.log(loss=loss) or rec.log({'loss': loss})."
            )
        self._log({**values, **named} if values else named, None if step is None else _whole_step(step))

    def mark(self, text: str) -> None:
        """Make the present step a milestone, with this caption."""
        if not isinstance(text, str) or not text.strip():
            raise NetvizError(f"A mark is a few words, such as rec.mark('unfroze the trunk'), not {text!r}.")
        self._mark(text)

    def step(self, gradients: Any = None, batch: Any = None) -> None:
        """Count one step yourself. If no optimizer was given, nothing else counts from then on.

        For a model of arrays, `gradients` are those of this step's update, laid out as the weights are.
        `batch` is the `(x, y)` that they come from, which `netviz gradcheck` needs unless that is the probe.
        """
        raise NotImplementedError

    def snapshot(self) -> None:
        """Store the weights as they are now, as those of the latest step, whether or not that is due."""
        raise NotImplementedError

    def close(self, *, interrupted: bool = False) -> None:
        """Take the last snapshot and finish the file. This also happens after `with`, and at exit."""
        self._close(interrupted)
        if self._live:
            self._live.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self.close(interrupted=kind is not None and not (isinstance(error, SystemExit) and not error.code))

    def __reduce__(self) -> tuple[Any, ...]:
        """A recorder kept on a model, a trainer or a data set is None in their copies and checkpoints."""
        return type(None), ()

    def _begin(self, given: Arguments) -> None:
        raise NotImplementedError

    def _log(self, named: Mapping[str, Any], step: int | None) -> None:
        raise NotImplementedError

    def _mark(self, text: str) -> None:
        raise NotImplementedError

    def _close(self, interrupted: bool) -> None:
        raise NotImplementedError


def _kind_for(model: object) -> type[Recorder]:
    of_torch = any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)
    if not (of_torch or isinstance(model, type)) and (callable(model) or hasattr(model, "partial_fit")):
        from netviz.sources.arrays import ArrayRecorder

        return ArrayRecorder
    from netviz.recording.recorder import TorchRecorder

    return TorchRecorder


def _check_counts(**counts: object) -> None:
    for name, value in counts.items():
        kind, least = (Real, 1e-9) if name == "steps_per_epoch" else (Integral, int(name != "start_step"))
        given = value is not None or name == "start_step"
        if given and not (isinstance(value, kind) and least <= float(value) < MAX_STEP):
            wanted = f"a whole number from {least} up" if kind is Integral else "a number above 0"
            raise NetvizError(f"{name} must be {wanted}, not {value!r}.")


def _whole_step(step: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(step, str) and 0 <= int(step) == step < MAX_STEP:
            return int(step)
    raise NetvizError(
        f"step places the values, so it must be a whole number from 0 up, not {step!r}. "
        "For a curve of that name, write rec.log({'step': value})."
    )
