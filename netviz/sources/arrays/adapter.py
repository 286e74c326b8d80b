"""A network that is written in NumPy, or in anything that converts to it, as the recorder has it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from netviz.basics.console import tell, warn
from netviz.errors import NetvizError
from netviz.maths.activations import THRESHOLDS
from netviz.maths.losses import LOSSES
from netviz.recording.adapter import Arguments, Failsafe
from netviz.recording.logbook import Logbook
from netviz.recording.probe.probe import as_probe
from netviz.runfile.series import BATCH_INPUTS, BATCH_TARGETS
from netviz.runfile.writing.lock import RunLock
from netviz.runfile.writing.records import Record
from netviz.runfile.writing.schedule import default_gap, next_snapshot
from netviz.runfile.writing.subset import choose
from netviz.runfile.writing.writer import RunWriter
from netviz.sources.arrays.chain import possible_chains
from netviz.sources.arrays.evidence import FirstStep, batch_rows, supported, with_own_loss
from netviz.sources.arrays.examples import ArrayExamples, given_batch, given_examples
from netviz.sources.arrays.naming import Arrays, as_array, matched_gradients, named_arrays
from netviz.sources.arrays.probe import ArrayProbe
from netviz.sources.arrays.reading import ArrayReading, fitting_readings, likeliest, the_reading
from netviz.sources.snapshots import array_statistics, snapshot_record

PROBE_GROWTH = 8
"""A costly probe is evaluated whenever the run has grown by one part in so many."""
FOR_MODULES = ("optimizer", "features", "tokenizer", "layers", "start_step")
SCIKIT_LOSSES = {"softmax": "cross_entropy", "logistic": "bce", "identity": "mse"}


class ArrayAdapter:
    """The adapter of a function that returns arrays, of a dict of tensors, or of a scikit-learn MLP.

    Nothing is stored until the first step is over, as that step may show how the arrays are to be read.
    """

    def __init__(self, given: Arguments) -> None:
        _check(given)
        self._given, self._is_scikit = given, hasattr(given.model, "partial_fit")
        self._probe = None if given.probe is None else as_probe(given.probe)
        self._readings: list[ArrayReading] = []
        self._first: FirstStep | None = None
        """Until the reading is settled."""
        self._reading: ArrayReading | None = None
        self.step = self._due = 0
        self._stored = self._evaluated = -1
        self._weights: Arrays = {}
        self._gradients: Arrays | None = None
        self._first_loss: list[float] = []
        self._announced = self._placed = self._counted_by_log = self._has_gradients = False

    def look(self) -> None:
        """Read the model, if it has weights yet. scikit-learn makes them in the first partial_fit."""
        if not self._is_scikit or hasattr(self._given.model, "coefs_"):
            self._read_model()

    def open(self, lock: RunLock, earlier: Path | None, failsafe: Failsafe) -> None:
        self._writer = RunWriter(lock, self._given.header)
        self.logbook = Logbook(self._writer)

    def _model(self) -> Any:
        """The model's arrays, as the user holds them."""
        model = self._given.model
        if self._is_scikit:
            return list(zip(model.coefs_, model.intercepts_, strict=True))
        return model if isinstance(model, Mapping) else model()

    def _read_model(self) -> None:
        given, model, self._classes = self._given, self._given.model, None
        activations, loss, layout = given.activations, given.loss_fn, given.layout
        if self._is_scikit:
            activations = [*[model.activation] * (len(model.coefs_) - 1), model.out_activation_]
            loss, layout = SCIKIT_LOSSES.get(model.out_activation_), "inputs-first"
            self._classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        self._weights, self._knows_activations = named_arrays(self._model()), activations is not None
        chains = possible_chains(self._weights, activations, layout, given.bias)
        examples = given_examples(self._probe.inputs, self._probe.targets) if self._probe else None
        readings = fitting_readings(chains, loss, examples, self._classes)
        # Without activations no step can be recomputed, so any question is asked at once.
        self._readings = readings if self._knows_activations else [the_reading(readings)]
        self._evaluator_for(likeliest(self._readings)[0])  # which names a probe's mistakes
        self._first, self._first_step = FirstStep(self._weights), self.step

    def _evaluator_for(self, reading: ArrayReading) -> ArrayProbe | None:
        return (
            ArrayProbe(self._probe, reading, self._classes, self._knows_activations) if self._probe else None
        )

    def _settle(self, first: FirstStep) -> None:
        """Choose the reading, and store what has waited for it."""
        self._first = None
        named = the_reading(supported(self._readings, first))
        self._reading = reading = with_own_loss(named, first)
        if reading.loss and (reading.loss, reading.loss_scale) != (named.loss, 1):
            summed = f", times {reading.loss_scale:,}" if reading.loss_scale > 1 else ""
            tell(f"The loop logs the {LOSSES[reading.loss].title}{summed}, so netviz uses that loss too.")
        self._readings, self._evaluator = [], self._evaluator_for(reading)
        chain = reading.chain
        self._infos = choose({name: array.shape for name, array in chain.named(first.before).items()}, chain)
        self._double = any(array.dtype == np.float64 for array in first.before.values())
        fields = {
            "parameters": self._infos,
            "nodes": chain.nodes,
            "edges": chain.edges,
            "parameter_count": sum(array.size for array in first.before.values()),
            "loss": None if chain.activations[-1] in THRESHOLDS else reading.loss,
            "model_class": type(self._given.model).__name__ if self._is_scikit else None,
            "neurons_first": chain.layout == "neurons-first",
        }
        self._writer.write(Record(changes=fields))
        if probe := self._evaluator:
            changes = {"probe": probe.scorer.info, "features": probe.features}
            self._writer.write(Record(probe.constants, changes=changes))
        self._store(self._first_step, first.before, None)
        if first.gradients:
            self._note_derivation(first.batch)

    def announce(self, gradients: Any, batch: Any) -> None:
        counted, self._counted_by_log, self._announced = self._counted_by_log, False, True
        if not counted:
            self._advance(self.step + 1)
        if gradients is not None:
            self._gradients = matched_gradients(gradients, self._model(), self._weights)
        if self._first:
            self._first.gradients, self._first.batch = self._gradients, given_batch(batch)
        elif gradients is not None and not self._has_gradients:
            self._note_derivation(given_batch(batch))
        if self._is_scikit:  # its squared error is halved
            model = self._given.model
            self.logbook.add(
                self.step, {"loss": model.loss_ * (2 if model.out_activation_ == "identity" else 1)}
            )

    def _note_derivation(self, batch: ArrayExamples | None) -> None:
        """Store the step and the examples of the first gradients, for gradcheck."""
        assert self._reading
        record, self._has_gradients = Record(changes={"derived_at": self.step}), True
        rows = batch_rows(self._reading, batch) if batch else None
        if rows and rows.y is not None:
            record.tables = {BATCH_INPUTS: rows.flat, BATCH_TARGETS: rows.y}
        self._writer.write(record)
        self._due = self.step

    def _advance(self, step: int) -> None:
        """Begin a step and store the one before, whose gradients may have come after it was counted."""
        if not self._weights:
            if not hasattr(self._given.model, "coefs_"):
                raise NetvizError("The model has no weights yet. Call rec.step() after partial_fit.")
            self.step = step
            self._read_model()
            return
        if self._first and self._first.after:
            self._settle(self._first)
        if self._reading and self.step >= self._due:
            self._store(self.step, self._weights, self._gradients)
        self.step, self._gradients, self._weights = step, None, named_arrays(self._model())
        if self._first:
            self._first.after = self._weights

    def _store(self, step: int, weights: Arrays, gradients: Arrays | None, *, last: bool = False) -> None:
        assert self._reading
        given, probe, chain = self._given, self._evaluator, self._reading.chain
        if step > self._stored:
            slopes = gradients and chain.named(gradients)
            record = snapshot_record(
                step, self._infos, chain.named(weights), slopes, array_statistics, self._double
            )
            self._writer.write(record)
            gap = given.every or default_gap(step, record.size)
            self._stored, self._due = step, next_snapshot(step, gap, given.probe_every)
        if probe and step > self._evaluated and (last or self._owes_evaluation(step, probe)):
            self._evaluated = step
            self._writer.write(probe.evaluate(step, chain.layers(weights)))

    def _owes_evaluation(self, step: int, probe: ArrayProbe) -> bool:
        if every := self._given.probe_every:
            return step // every > self._evaluated // every
        return probe.is_cheap or step > self._evaluated * (1 + 1 / PROBE_GROWTH)

    def before_log(self, values: Mapping[str, Any], step: int | None) -> None:
        if not self._announced and self._has_moved():
            self._advance(max(self.step + 1, step or 0))
            self._counted_by_log, self._placed = True, step is not None
        if self._first:
            self._first.logged += _numbers(values.values())
        if not self._first_loss:
            self._first_loss = _numbers([values.get("loss")])

    def _has_moved(self) -> bool:
        if not self._weights:
            return hasattr(self._given.model, "coefs_")
        now = named_arrays(self._model())
        return not all(np.array_equal(now[name], old, equal_nan=True) for name, old in self._weights.items())

    def snapshot(self) -> None:
        if self._weights:
            self._weights, self._due = named_arrays(self._model()), self.step

    def hold(self) -> None:
        """Do nothing: each step's weights are copied anyway, and only the loop's own calls lead here."""

    rest = stop = hold

    def is_busy_elsewhere(self) -> bool:
        return False

    def end(self) -> None:
        if not self._announced and self._has_moved():
            if not self.step:
                call = "after each partial_fit, in place of fit" if self._is_scikit else "after each update"
                warn(f"netviz saw no step, so it has only the ends of the training. Call rec.step() {call}.")
            self._advance(self.step + 1)
        if not (self._announced or self._placed) and self.step:
            self._writer.write(Record(changes={"steps_are_logs": True}))
        if self._first:
            self._settle(self._first)
        if self._reading:
            self._store(self.step, self._weights, self._gradients, last=True)
            if self._evaluator and self._first_loss:
                self._evaluator.check_scale(self._first_loss[0])

    def finish(self, interrupted: bool) -> None:
        self.logbook.flush()
        self._writer.finish(interrupted=interrupted, thin=not self._given.every)


def _numbers(values: Iterable[Any]) -> list[float]:
    found = []
    for value in values:
        with suppress(TypeError, ValueError):
            found.append(float(as_array(value).item()))
    return found


def are_tensors_arrays(given: Arguments) -> bool:
    """Whether a dict of tensors is best read as a chain of arrays.

    A dict of tensors has no `forward` to run, and without gradients no graph to show its layers either.
    """
    if any(detail is not None for detail in (given.probe, given.activations, given.layout, given.bias)):
        return True
    is_state_dict = any("." in str(name) or tensor.requires_grad for name, tensor in given.model.items())
    if is_state_dict or any(getattr(given, name) for name in FOR_MODULES) or callable(given.loss_fn):
        return False
    try:
        chains = possible_chains(named_arrays(given.model), None, None, None)
    except NetvizError:
        return False
    first, *others = likeliest(fitting_readings(chains, None, None, None))
    return bool(first.chain.biases) and not others


def _check(given: Arguments) -> None:
    if isinstance(given.model, Mapping) and (given.optimizer or callable(given.loss_fn)):
        raise NetvizError(
            "A probe needs a model to run. Wrap the tensors in a torch.nn.Module, or if they are dense "
            'layers, give no optimizer and name their functions: activations=["relu", None], loss_fn="mse".'
        )
    for name in FOR_MODULES:
        if getattr(given, name):
            raise NetvizError(f"{name} is for a torch.nn.Module, and not for a model of arrays.")
    if isinstance(given.probe, str):
        raise NetvizError("Only a torch loop's batches can be heard. For arrays, give probe=(x, y).")
    if given.loss_fn is not None and not (isinstance(given.loss_fn, str) and given.loss_fn in LOSSES):
        raise NetvizError(
            f"For a model of arrays, loss_fn is one of {', '.join(LOSSES)}, not {given.loss_fn!r}."
        )
    if hasattr(given.model, "partial_fit") and not hasattr(given.model, "hidden_layer_sizes"):
        raise NetvizError("Of scikit-learn's models, MLPClassifier and MLPRegressor can be recorded.")
