"""The recorder of a network that is written in NumPy, or in anything that converts to it."""

import atexit
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netviz.arrays import Array
from netviz.console import warn
from netviz.errors import NetvizError
from netviz.maths.losses import LOSSES
from netviz.recorder import Arguments, Recorder
from netviz.recording import process
from netviz.recording.capture.subset import choose
from netviz.recording.logbook import Logbook
from netviz.recording.probe.probe import as_probe
from netviz.runfile.series import BATCH_INPUTS, BATCH_TARGETS
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.schedule import default_gap, next_snapshot
from netviz.runfile.writing.writer import RunWriter
from netviz.sources.array_chain import ArrayChain, find_chain
from netviz.sources.array_probe import ArrayProbe, examples, target_table
from netviz.sources.snapshots import array_statistics, snapshot_record

PROBE_GROWTH = 8
"""A costly probe is evaluated whenever the run has grown by one part in so many."""
SCIKIT_LOSSES = {"softmax": "cross_entropy", "logistic": "bce", "identity": "mse"}

_open: dict[str, ArrayRecorder] = {}


class ArrayRecorder(Recorder):
    """The recorder of a function that returns arrays, or of a scikit-learn MLP."""

    def _begin(self, given: Arguments) -> None:
        _check(given)
        self._given, self._is_scikit = given, hasattr(given.model, "partial_fit")
        self._probe = None if given.probe is None else as_probe(given.probe)
        self._chain: ArrayChain | None = None
        self._steps = self._due = 0
        self._stored = self._evaluated = -1
        self._weights: dict[str, Array] = {}
        self._gradients: dict[str, Array] | None = None
        self._announced = self._counted_by_log = self._has_batch = self._has_warned = self._closed = False
        self._cell = process.notebook_cell()
        # scikit-learn makes its weights in the first partial_fit.
        if not self._is_scikit or hasattr(given.model, "coefs_"):
            self._read_model()
        key = str(self.path.resolve())
        if key in _open and _open[key]._cell != self._cell:  # a notebook cell takes over from an earlier one
            _open[key].close(interrupted=True)
        self._lock, self._key = RunLock(self.path), key
        moved_to = self._lock.clear(given.overwrite)
        self.moved_to = None if given.overwrite else moved_to
        self._lock.tell_of(self.moved_to)
        self._writer = RunWriter(self._lock, given.header)
        self._logbook, _open[key] = Logbook(self._writer), self
        if self._chain:
            self._start()
            self._store()

    def _arrays(self) -> Any:
        model = self._given.model
        return list(zip(model.coefs_, model.intercepts_, strict=True)) if self._is_scikit else model()

    def _read_model(self) -> None:
        given, model = self._given, self._given.model
        activations, loss, self._classes = given.activations, given.loss_fn, None
        if self._is_scikit:
            activations = [*[model.activation] * (len(model.coefs_) - 1), model.out_activation_]
            loss = SCIKIT_LOSSES.get(model.out_activation_)
            self._classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        inputs = examples(self._probe.inputs)[0].size if self._probe else None
        chain = find_chain(self._arrays(), activations, given.layout, inputs)
        # A textbook's cross-entropy takes probabilities, and torch's, which netviz follows, takes logits.
        if loss == "cross_entropy" and chain.activations[-1] == "softmax":
            chain = replace(chain, activations=[*chain.activations[:-1], None])
        elif loss == "cross_entropy" and chain.activations[-1] == "sigmoid":
            loss = "bce"
        self._evaluator = self._probe and ArrayProbe(self._probe, chain, loss, self._classes)
        self._chain, self._weights = chain, _copied(chain.named(self._arrays()))
        self._infos = choose({name: array.shape for name, array in self._weights.items()}, chain)
        self._fields = {
            "parameters": self._infos,
            "nodes": chain.nodes,
            "edges": chain.edges,
            "parameter_count": sum(array.size for array in self._weights.values()),
            "loss": loss,
            "model_class": type(model).__name__ if self._is_scikit else None,
        }

    def _start(self) -> None:
        self._double = any(array.dtype == np.float64 for array in self._weights.values())
        self._writer.write(Record(changes=self._fields))
        if probe := self._evaluator:
            self._writer.write(
                Record(probe.constants, changes={"probe": probe.scorer.info, "features": probe.features})
            )

    @property
    def steps(self) -> int:
        return self._steps

    def step(self, gradients: Any = None, batch: Any = None) -> None:
        if self._closed:
            return
        counted, self._counted_by_log, self._announced = self._counted_by_log, False, True
        if not counted:
            self._advance()
        assert self._chain
        if gradients is not None:
            self._gradients = _copied(self._chain.named(gradients))
            if not self._has_batch:
                self._note_batch(batch)
        if self._is_scikit:  # its squared error is halved
            model = self._given.model
            self._logbook.add(
                self._steps, {"loss": model.loss_ * (2 if model.out_activation_ == "identity" else 1)}
            )

    def _note_batch(self, batch: Any) -> None:
        """The examples behind the first gradients, for gradcheck."""
        assert self._chain
        record, self._has_batch = Record(changes={"derived_at": self._steps}), True
        if batch is not None:
            x = examples(batch[0])
            x = x.reshape(-1, self._chain.widths[0])
            targets = np.reshape(batch[1], (1, -1)) if len(x) == 1 else batch[1]
            record.tables = {
                BATCH_INPUTS: x,
                BATCH_TARGETS: target_table(targets, len(x), self._chain.widths[-1], self._classes),
            }
        self._writer.write(record)
        self._due = self._steps

    def _advance(self) -> None:
        """A step is stored when the next one begins, as its gradients may come after it was counted."""
        if self._chain is None:
            if not hasattr(self._given.model, "coefs_"):
                raise NetvizError("The model has no weights yet. Call rec.step() after partial_fit.")
            self._read_model()
            self._start()
        elif self._steps >= self._due:
            self._store()
        assert self._chain
        self._steps, self._gradients = self._steps + 1, None
        self._weights = _copied(self._chain.named(self._arrays()))

    def _store(self, *, last: bool = False) -> None:
        step, given, probe = self._steps, self._given, self._evaluator
        assert self._chain
        if self._writer.error and not (self._has_warned or last):
            self._has_warned = True
            warn(f"netviz has stopped writing {self.path}: {self._writer.error}. The training goes on.")
        if step > self._stored and not self._writer.error:
            record = snapshot_record(
                step, self._infos, self._weights, self._gradients, array_statistics, self._double
            )
            self._writer.write(record)
            gap = given.every or default_gap(step, record.size)
            self._stored, self._due = step, next_snapshot(step, gap, given.probe_every)
        if probe and step > self._evaluated and (last or self._owes_evaluation(probe)):
            self._evaluated = step
            self._writer.write(probe.evaluate(step, self._chain.layers(self._weights)))

    def _owes_evaluation(self, probe: ArrayProbe) -> bool:
        if every := self._given.probe_every:
            return self._steps // every > self._evaluated // every
        return probe.is_cheap or self._steps > self._evaluated * (1 + 1 / PROBE_GROWTH)

    def _log(self, named: Mapping[str, Any], step: int | None) -> None:
        if self._closed:
            return
        if not self._announced and self._has_moved():
            self._advance()
            self._counted_by_log = True
        self._logbook.add(self._steps if step is None else step, named, step is not None)

    def _has_moved(self) -> bool:
        if self._chain is None:
            return hasattr(self._given.model, "coefs_")
        now = self._chain.named(self._arrays())
        return not all(np.array_equal(now[name], old, equal_nan=True) for name, old in self._weights.items())

    def _mark(self, text: str) -> None:
        self._logbook.media.mark(self._steps, text)

    def snapshot(self) -> None:
        if self._chain and not self._closed:
            self._weights, self._due = _copied(self._chain.named(self._arrays())), self._steps

    def _close(self, interrupted: bool) -> None:
        if self._closed:
            return
        self._closed = True
        del _open[self._key]
        succeeded = False
        try:
            if not self._announced and self._steps:
                self._writer.write(Record(changes={"steps_are_logs": True}))
            if self._chain:
                self._store(last=True)
            self._logbook.flush()
            self._writer.finish(interrupted=interrupted, thin=not self._given.every)
            succeeded = self._chain is not None and (self._steps > 0 or not interrupted)
        except OSError as error:
            warn(f"netviz could not finish {self.path}: {error.strerror}. What it has so far can be read.")
        finally:
            self._lock.close(succeeded=succeeded)


def _copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: np.array(array, None if array.dtype == np.float64 else np.float32)
        for name, array in arrays.items()
    }


def _check(given: Arguments) -> None:
    for name in ("optimizer", "features", "tokenizer", "layers", "start_step"):
        if getattr(given, name):
            raise NetvizError(f"{name} is for a torch model, and not for one of arrays.")
    if given.loss_fn is not None and not (isinstance(given.loss_fn, str) and given.loss_fn in LOSSES):
        raise NetvizError(
            f"For a model of arrays, loss_fn is one of {', '.join(LOSSES)}, not {given.loss_fn!r}."
        )
    if hasattr(given.model, "partial_fit"):
        if not hasattr(given.model, "hidden_layer_sizes"):
            raise NetvizError("Of scikit-learn's models, MLPClassifier and MLPRegressor can be recorded.")
    elif given.probe is not None and given.activations is None:
        raise NetvizError('To evaluate the probe, name each layer\'s function: activations=["relu", None].')


@atexit.register
def _close_all() -> None:
    for recorder in list(_open.values()):
        recorder.close(interrupted=process.died_of_exception())
