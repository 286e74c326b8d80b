"""One recording from its first snapshot to its finished file."""

import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any, Literal

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer

from netviz.errors import NetvizError
from netviz.files import writing
from netviz.recording import history
from netviz.recording.calls import Call, Listener
from netviz.recording.logbook import Logbook
from netviz.recording.schedule import default_gap, thinned
from netviz.recording.scribe import Record, Scribe
from netviz.recording.subject import Subject, Wishes
from netviz.recording.warning import warn
from netviz.recording.weights import parameters
from netviz.runfile.archive import save
from netviz.runfile.claim import Claim
from netviz.runfile.header import Header
from netviz.runfile.journal import Journal, Mode, journal_path, read_journal
from netviz.runfile.run import Run
from netviz.runfile.table import Array, Source

FRESH = 1.0
"""Seconds after which a provisional snapshot is taken, if none was due."""
PROVISIONAL_SHARE = 0.03
"""For a large model they are rarer: they take at most this part of the time."""
LARGE_FILE = 1_000_000_000
USUAL_BATCH = 32


class Recording:
    """The model is looked at twice: at once, so that mistakes show early and there is something on disk,
    and just before the first update, by when its inputs were heard and its lazy layers have a shape.
    """

    def __init__(
        self, wishes: Wishes, claim: Claim, header: Header, every: int | None, step: int, overwrite: bool
    ) -> None:
        self.step = step
        self._wishes, self._claim, self._every = wishes, claim, every
        self._optimizers = len(header.optimizers)
        self._moved: list[Optimizer | None] = []
        self._updating = self._warned = False
        self.thread = threading.current_thread()
        """The one that trains."""
        self._subject: Subject | None = None
        self._begun: Subject | None = None
        self._first: Record | None = None
        self._first_marks: Record | None = None
        self._continued: Run | None = None
        self._fingerprint: object = None
        self._stored = self._evaluated = -1
        self._batch = USUAL_BATCH
        self.wired = isinstance(wishes.model, nn.Module)
        self._heard: Tensor | None = None
        if not any(map(is_lazy, parameters(wishes.model))):
            self._look([])

        self.moved_to = claim.clear(overwrite and not step)
        if self.moved_to and not overwrite:
            print(f"Moved the earlier {claim.given} to {self.moved_to}.", file=sys.stderr)
        if self.moved_to and step and self._subject:
            self._continued = history.continued_run(self.moved_to, step, self._subject.shapes)
        if self._continued:
            header = replace(header, metrics=self._continued.header.metrics)
            self._look([])
        with writing(claim.given):
            self.scribe = Scribe(Journal(claim.journal), header)
            self._open()
        if overwrite and self.moved_to:
            self.moved_to.unlink(missing_ok=True)
            journal_path(self.moved_to).unlink(missing_ok=True)
            self.moved_to = None
        self.logbook = Logbook(self.scribe)
        self._listener = Listener(wishes.model) if isinstance(wishes.model, nn.Module) else None

    def _look(self, calls: list[Call]) -> None:
        """Take the first snapshot, and evaluate the probe unless the weights are as they were last time."""
        evaluator = self._subject.evaluator if self._subject and self._wishes.probe is not None else None
        subject = self._subject = Subject(self._wishes, calls, evaluator)
        if self._continued:
            subject.store(
                self._continued.header.parameters, self._continued.tables["values"].dtype.itemsize == 8
            )
        subject.stage.copy_values(self.step)
        self._first = Record(subject.stage.snapshot(self.step)(), changes=subject.header_fields())
        self._versions = subject.versions()
        if subject.evaluator and (fingerprint := subject.fingerprint()) != self._fingerprint:
            if self._continued and self._continued.probe:
                subject.evaluator.marks.settle(self._continued.probe.info.threshold)
            self._first_marks, self._fingerprint = subject.evaluator.evaluate(self.step)(), fingerprint

    def _open(self) -> None:
        if first := self._first:
            self._write(Record(changes=first.changes))
            if self._continued:
                self._copy(history.snapshots_before(self._continued, self.step))
                self._copy(history.metrics_until(self._continued, self.step))
            self._write(Record(first.tables, mode="provisional"))
        self.scribe.flush()
        if self.scribe.error:
            self._claim.journal.unlink()
            raise self.scribe.error

    def _start(self, untouched: bool) -> Subject:
        """Write the first snapshot for good. `untouched` says that no update has happened yet."""
        calls = self._listener.stop() if self._listener else []
        self._batch = calls[0].rows if calls else USUAL_BATCH
        if untouched or not self._subject:
            try:
                self._look(calls)
            except NetvizError as error:  # a lazy model's probe is first tried now
                warn(f"netviz goes on without the probe. {error}")
                self._wishes = replace(self._wishes, probe=None)
                self._look(calls)
        else:
            self._subject.retrace(calls)
            self._subject.stage.follow()
        subject, first, marks = self._subject, self._first, self._first_marks
        assert subject and first
        if self._heard is not None:
            subject.retrace(self._heard)
        known = untouched or self.scribe.header.parameters
        self._write(Record(first.tables if known else {}, changes=subject.header_fields()))
        if subject.evaluator and marks:
            constants = subject.evaluator.constants
            if self._continued and history.has_probe(self._continued, constants | marks.tables):
                self._copy(history.evaluations_before(self._continued, self.step))
            self._write(Record(constants, changes={"probe": subject.evaluator.marks.info}))
            if known:
                self._write(marks)
        self._origin = int(self._continued.steps[0]) if self._continued else self.step
        self._first = self._first_marks = self._continued = self._heard = None
        self._stored = self._evaluated = self.step
        self._plan(subject, monotonic())
        self._begun = subject
        return subject

    def _write(self, record: Record) -> None:
        self.scribe.add(lambda: record, sum(table.nbytes for table in record.tables.values()))

    def _copy(self, rows: Iterable[dict[str, Array]]) -> None:
        for tables in rows:
            self._write(Record(tables))

    def before_update(self, optimizer: Optimizer | None, untouched: bool) -> None:
        """With several optimizers, a step ends when all have moved or when one is about to move again."""
        if optimizer in self._moved:
            self._complete_step()
        stage = (self._begun or self._start(untouched)).stage
        due = self.step + 1 == self._due
        if not self._moved:
            stage.clear()
            if due:
                stage.follow()
        self._updating = True
        if due:
            stage.copy_gradients(optimizer)
        else:
            stage.hold_gradients(optimizer)

    def after_update(self, optimizer: Optimizer | None) -> None:
        self._updating = False
        self._moved.append(optimizer)
        if optimizer is None or len(self._moved) == self._optimizers:
            self._complete_step()

    def _complete_step(self) -> None:
        subject, now = self._begun, monotonic()
        assert subject
        self._moved.clear()
        self.step += 1
        due = self.step == self._due
        if subject.stage.small:
            subject.stage.copy_small(self.step)
        self._versions = subject.versions()
        if due or now > self._stale:
            self._snapshot(subject, "append" if due else "provisional")
            self._plan(subject, now)
            done = self._evaluated - self._origin
            if (
                due
                and subject.evaluator
                and self.step >= self._evaluated + subject.evaluator.gap(self._batch, done)
            ):
                self._evaluate(subject)

    def _plan(self, subject: Subject, began: float) -> None:
        gap = self._every or default_gap(self.step - self._origin, subject.stage.snapshot_bytes)
        self.thread = threading.current_thread()
        self._due = (self.step // gap + 1) * gap
        self._stale = began + max(FRESH, (monotonic() - began) / PROVISIONAL_SHARE)

    def _snapshot(self, subject: Subject, mode: Mode) -> None:
        if subject.stage.step != self.step:
            subject.stage.copy_values(self.step)
        collect = subject.stage.snapshot(self.step)
        self._stored = self.step if mode == "append" else self._stored
        self.scribe.add(lambda: Record(collect(), mode=mode), subject.stage.snapshot_bytes)
        if self._every and not self._warned and self.scribe.journal.size > LARGE_FILE:
            self._warned = True
            warn(f"{self._claim.given} has passed 1 GB. For a smaller file, raise `every` or leave it out.")

    def _evaluate(self, subject: Subject) -> None:
        assert subject.evaluator
        self._evaluated = self.step
        try:
            self.scribe.add(subject.evaluator.evaluate(self.step), subject.evaluator.evaluation_bytes)
        except Exception as error:
            subject.evaluator = None
            warn(f"netviz goes on without the probe, which failed at step {self.step:,}: {error}")

    def learn_wiring(self, logged: Mapping[str, Any]) -> None:
        """Bare tensors are connected as the first logged value with an autograd graph says."""
        loss = next((value for value in logged.values() if getattr(value, "grad_fn", None)), None)
        if loss is not None and self._begun:
            self.wired = True
            self._begun.retrace(loss)
            self._write(Record(changes=self._begun.header_fields()))
        elif loss is not None:
            self.wired, self._heard = True, loss

    def take_last(self) -> None:
        """Snapshot and evaluate the last step, as far as what it left is still there."""
        subject = self._begun or self._start(untouched=True)
        if self._updating:  # an update was cut short, and the gradients are its own
            subject.stage.clear()
        elif self._moved:
            self._complete_step()
        untouched = subject.versions() == self._versions
        if self._stored < self.step and (untouched or subject.stage.step == self.step):
            self._snapshot(subject, "append")
        elif self._stored < self.step and not self._updating:
            warn(
                f"The weights changed after step {self.step:,}, so {self._claim.given} ends a little "
                "earlier. Close the recorder before loading other weights."
            )
        if subject.evaluator and untouched and self._evaluated < self.step:
            self._evaluate(subject)

    def stop(self, state: Literal["finished", "interrupted"]) -> None:
        """Write what is waiting, and close the journal."""
        if self._listener:
            self._listener.stop()
        try:
            self.logbook.send()
        finally:
            self._write(Record(changes={"state": state}))
            self.scribe.stop()

    def archive(self, state: Literal["finished", "interrupted"]) -> None:
        """The journal is removed only once the run stands whole in its place."""
        source = Source(self._claim.journal.open("rb"), str(self._claim.journal))
        try:
            header, tables = read_journal(source, check=False)
            if "steps" in tables:
                save(
                    self._claim.path, replace(header, state=state), tables if self._every else thinned(tables)
                )
        finally:
            source.close()
        self._claim.journal.unlink()
