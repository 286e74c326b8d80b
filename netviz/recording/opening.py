"""The start of a recording: its first snapshot, and the history that it continues."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from netviz.arrays import Array
from netviz.errors import NetvizError
from netviz.recording.model.models import parameters
from netviz.recording.subject import Subject, Wishes
from netviz.recording.tracing.calls import Call, Listener
from netviz.recording.warning import warn
from netviz.runfile.header import MetricInfo
from netviz.runfile.run import Run
from netviz.runfile.writing import resuming
from netviz.runfile.writing.writer import Record, Scribe

USUAL_BATCH = 32


class Opening:
    """The model is looked at twice: at once, so that mistakes show early and there is something on disk,
    and just before the first update, by when its inputs were heard and its lazy layers have a shape.
    """

    def __init__(self, wishes: Wishes, step: int) -> None:
        self._wishes, self._step = wishes, step
        self.origin = step
        """The first step of the run, with any history."""
        self.batch = USUAL_BATCH
        self.loss: Tensor | None = None
        """For bare tensors, one that was logged before the first step."""
        self._subject: Subject | None = None
        self._snapshot = Record()
        self._marks: Record | None = None
        self._fingerprint: object = None
        self._continued: Run | None = None
        self._listener: Listener | None = None
        if not any(map(is_lazy, parameters(wishes.model))):
            self._look([])

    def resume(self, path: Path) -> tuple[MetricInfo, ...]:
        """Continue the run at `path` if it is this model's, and return its metrics."""
        self._continued = resuming.continued_run(
            path, self._step, self._subject.shapes if self._subject else {}
        )
        if self._continued is None:
            return ()
        self.origin = int(self._continued.steps[0])
        self._look([])
        return self._continued.header.metrics

    def _look(self, calls: list[Call]) -> Subject:
        """Take the first snapshot, and evaluate the probe unless the weights are as they were last time."""
        evaluator = self._subject.evaluator if self._subject and self._wishes.probe is not None else None
        subject, old = Subject(self._wishes, calls, evaluator), self._continued
        if old:
            subject.store(old.header.parameters, double=old.tables["values"].dtype.itemsize == 8)
        subject.stage.copy_values(self._step)
        self._snapshot = Record(subject.stage.snapshot(self._step)())
        if subject.evaluator and (fingerprint := subject.fingerprint()) != self._fingerprint:
            if old and old.probe:
                subject.evaluator.marks.settle(old.probe.info.threshold)
            self._marks, self._fingerprint = subject.evaluator.evaluate(self._step)(), fingerprint
        self._subject = subject
        return subject

    def write_provisionally(self, scribe: Scribe) -> None:
        if self._subject:
            scribe.write(Record(changes=self._subject.header_fields()))
            if self._continued:
                _copy(resuming.snapshots_before(self._continued, self._step), scribe)
                _copy(resuming.metrics_until(self._continued, self._step), scribe)
            scribe.write(replace(self._snapshot, mode="provisional"))

    def listen(self) -> None:
        if isinstance(self._wishes.model, nn.Module):
            self._listener = Listener(self._wishes.model)

    def stop_listening(self) -> list[Call]:
        return self._listener.stop() if self._listener else []

    def write_for_good(self, scribe: Scribe, untouched: bool) -> Subject:
        """`untouched` says that no update has happened yet. After one, a lazy model's start is not known."""
        calls = self.stop_listening()
        self.batch = calls[0].rows if calls else USUAL_BATCH
        known = untouched or self._subject is not None
        if self._subject and not untouched:
            subject = self._subject
            subject.retrace(calls)
            subject.stage.follow()
        else:
            subject = self._look_again(calls)
        if self.loss is not None:
            subject.retrace(self.loss)

        scribe.write(Record(self._snapshot.tables if known else {}, changes=subject.header_fields()))
        if subject.evaluator and self._marks:
            constants = subject.evaluator.constants
            if self._continued and resuming.has_probe(self._continued, constants | self._marks.tables):
                _copy(resuming.evaluations_before(self._continued, self._step), scribe)
            scribe.write(Record(constants, changes={"probe": subject.evaluator.marks.info}))
            if known:
                scribe.write(self._marks)
        self._continued = self.loss = None
        return subject

    def _look_again(self, calls: list[Call]) -> Subject:
        try:
            return self._look(calls)
        except NetvizError as error:  # a lazy model's probe is first tried now
            self._wishes = replace(self._wishes, probe=None)
            subject = self._look(calls)
            warn(f"netviz goes on without the probe. {error}")
            return subject


def _copy(rows: Iterable[dict[str, Array]], scribe: Scribe) -> None:
    for tables in rows:
        scribe.write(Record(tables))
