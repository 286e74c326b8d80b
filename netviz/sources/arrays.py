"""A network that is written in NumPy, or in anything that converts to it, as the recorder has it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.maths.losses import LOSSES
from netviz.recording.adapter import Arguments, Failsafe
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


class ArrayAdapter:
    """The adapter of a function that returns arrays, or of a scikit-learn MLP."""

    def __init__(self, given: Arguments) -> None:
        _check(given)
        self._given, self._is_scikit = given, hasattr(given.model, "partial_fit")
        self._probe = None if given.probe is None else as_probe(given.probe)
        self._chain: ArrayChain | None = None
        self.step = self._due = 0
        self._stored = self._evaluated = -1
        self._weights: dict[str, Array] = {}
        self._gradients: dict[str, Array] | None = None
        self._announced = self._counted_by_log = self._has_batch = False

    def look(self) -> None:
        """scikit-learn makes its weights in the first partial_fit."""
        if not self._is_scikit or hasattr(self._given.model, "coefs_"):
            self._read_model()

    def open(self, lock: RunLock, earlier: Path | None, failsafe: Failsafe) -> None:
        self._writer = RunWriter(lock, self._given.header)
        self.logbook = Logbook(self._writer)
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

    def announce(self, gradients: Any, batch: Any) -> None:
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
            self.logbook.add(
                self.step, {"loss": model.loss_ * (2 if model.out_activation_ == "identity" else 1)}
            )

    def _note_batch(self, batch: Any) -> None:
        """The examples behind the first gradients, for gradcheck."""
        assert self._chain
        record, self._has_batch = Record(changes={"derived_at": self.step}), True
        if batch is not None:
            x = examples(batch[0])
            x = x.reshape(-1, self._chain.widths[0])
            targets = np.reshape(batch[1], (1, -1)) if len(x) == 1 else batch[1]
            record.tables = {
                BATCH_INPUTS: x,
                BATCH_TARGETS: target_table(targets, len(x), self._chain.widths[-1], self._classes),
            }
        self._writer.write(record)
        self._due = self.step

    def _advance(self) -> None:
        """A step is stored when the next one begins, as its gradients may come after it was counted."""
        if self._chain is None:
            if not hasattr(self._given.model, "coefs_"):
                raise NetvizError("The model has no weights yet. Call rec.step() after partial_fit.")
            self._read_model()
            self._start()
        elif self.step >= self._due:
            self._store()
        assert self._chain
        self.step, self._gradients = self.step + 1, None
        self._weights = _copied(self._chain.named(self._arrays()))

    def _store(self, *, last: bool = False) -> None:
        step, given, probe = self.step, self._given, self._evaluator
        assert self._chain
        if step > self._stored:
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
            return self.step // every > self._evaluated // every
        return probe.is_cheap or self.step > self._evaluated * (1 + 1 / PROBE_GROWTH)

    def before_log(self, values: Mapping[str, Any], step: int | None) -> None:
        if not self._announced and self._has_moved():
            self._advance()
            self._counted_by_log = True

    def _has_moved(self) -> bool:
        if self._chain is None:
            return hasattr(self._given.model, "coefs_")
        now = self._chain.named(self._arrays())
        return not all(np.array_equal(now[name], old, equal_nan=True) for name, old in self._weights.items())

    def snapshot(self) -> None:
        if self._chain:
            self._weights, self._due = _copied(self._chain.named(self._arrays())), self.step

    def hold(self) -> None:
        """Each step's weights are copied anyway, and only the loop's own calls lead here."""

    rest = stop = hold

    def is_busy_elsewhere(self) -> bool:
        return False

    def end(self) -> None:
        if not self._announced and self.step:
            self._writer.write(Record(changes={"steps_are_logs": True}))
        if self._chain:
            self._store(last=True)

    def finish(self, interrupted: bool) -> None:
        self.logbook.flush()
        self._writer.finish(interrupted=interrupted, thin=not self._given.every)


def _copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {
        name: np.array(array, None if array.dtype == np.float64 else np.float32)
        for name, array in arrays.items()
    }


def _check(given: Arguments) -> None:
    for name in ("optimizer", "features", "tokenizer", "layers", "start_step"):
        if getattr(given, name):
            raise NetvizError(f"{name} is for a torch model, and not for one of arrays.")
    if isinstance(given.probe, str):
        raise NetvizError("Only a torch loop's batches can be heard. For arrays, give probe=(x, y).")
    if given.loss_fn is not None and not (isinstance(given.loss_fn, str) and given.loss_fn in LOSSES):
        raise NetvizError(
            f"For a model of arrays, loss_fn is one of {', '.join(LOSSES)}, not {given.loss_fn!r}."
        )
    if hasattr(given.model, "partial_fit"):
        if not hasattr(given.model, "hidden_layer_sizes"):
            raise NetvizError("Of scikit-learn's models, MLPClassifier and MLPRegressor can be recorded.")
    elif given.probe is not None and given.activations is None:
        raise NetvizError('To evaluate the probe, name each layer\'s function: activations=["relu", None].')
