"""One recording from its first snapshot to its finished file."""

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from torch import nn
from torch.optim import Optimizer

from netviz.files import writing
from netviz.recording.logbook import Logbook
from netviz.recording.opening import Opening
from netviz.recording.subject import Subject, Wishes
from netviz.recording.warning import warn
from netviz.runfile.claim import Claim
from netviz.runfile.header import Header
from netviz.runfile.journal import Journal, Mode
from netviz.runfile.paths import files_of
from netviz.runfile.writing.closing import finish_file
from netviz.runfile.writing.schedule import default_gap
from netviz.runfile.writing.writer import Record, Scribe

FRESH = 1.0
"""Seconds after which a provisional snapshot is taken, if none was due."""
PROVISIONAL_SHARE = 0.03
"""For a large model they are rarer: they take at most this part of the time."""
LARGE_FILE = 1_000_000_000


class Recording:
    def __init__(
        self, wishes: Wishes, claim: Claim, header: Header, every: int | None, step: int, overwrite: bool
    ) -> None:
        self.step = self._stored = self._evaluated = step
        self.thread = threading.current_thread()
        """The one that trains."""
        self.wired = isinstance(wishes.model, nn.Module)
        """False while bare tensors wait for a loss that shows how they are connected."""
        self._claim, self._every = claim, every
        self._optimizers = len(header.optimizers)
        self._moved: list[Optimizer | None] = []
        self._updating = self._warned = False
        self._subject: Subject | None = None
        self._opening = Opening(wishes, step)

        # A run that is resumed is read before it is overwritten.
        moved_to = claim.clear(overwrite and not step)
        self.moved_to = None if overwrite else moved_to
        if self.moved_to:
            print(f"Moved the earlier {claim.given} to {self.moved_to}.", file=sys.stderr)
        metrics = self._opening.resume(moved_to) if moved_to and step else ()
        with writing(claim.given):
            self.scribe = Scribe(Journal(claim.files), replace(header, metrics=metrics))
            self._opening.write_provisionally(self.scribe)
            self.scribe.flush()
            if self.scribe.error:
                claim.files.remove()
                raise self.scribe.error
        if overwrite and moved_to:
            with suppress(PermissionError):  # Windows removes no file that is still being read
                files_of(moved_to).remove()
        self.logbook = Logbook(self.scribe)
        self._opening.listen()

    def _start(self, untouched: bool) -> Subject:
        subject = self._opening.write_for_good(self.scribe, untouched)
        subject.witness.note()
        self._plan(subject, monotonic())
        self._subject = subject
        return subject

    def before_update(self, optimizer: Optimizer | None, untouched: bool) -> None:
        """With several optimizers, a step ends when all have moved or when one is about to move again."""
        if optimizer in self._moved:
            self._complete_step()
        subject = self._subject or self._start(untouched)
        stage, due = subject.stage, self.step + 1 == self._due
        if not self._moved:
            stage.clear()
            if due:
                stage.follow()
            if due and untouched and subject.is_needed_at_close:
                subject.witness.note_pause()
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
        subject, now = self._subject, monotonic()
        assert subject
        self._moved.clear()
        self.step += 1
        due = self.step == self._due
        if subject.stage.small:
            subject.stage.copy_values(self.step)
        if subject.is_needed_at_close:
            subject.witness.note()
        if due or now > self._stale:
            self._snapshot(subject, "append" if due else "provisional")
            self._plan(subject, now)
        if due and subject.evaluator:
            gap = subject.evaluator.gap(self._opening.batch, self._evaluated - self._opening.origin)
            if self.step >= self._evaluated + gap:
                self._evaluate(subject)

    def _plan(self, subject: Subject, began: float) -> None:
        gap = self._every or default_gap(self.step - self._opening.origin, subject.stage.snapshot_bytes)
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
        if loss is not None and self._subject:
            self.wired = True
            self._subject.retrace(loss)
            self.scribe.write(Record(changes=self._subject.header_fields()))
        elif loss is not None:
            self.wired, self._opening.loss = True, loss

    def take_last(self) -> None:
        """Snapshot and evaluate the last step, as far as what it left is still there."""
        subject = self._subject or self._start(untouched=True)
        if self._updating:  # an update was cut short, and the gradients are its own
            subject.stage.clear()
        elif self._moved:
            self._complete_step()
        untouched = subject.witness.agrees()
        if self._stored < self.step and (untouched or subject.stage.step == self.step):
            self._snapshot(subject, "append")
        elif self._stored < self.step and not self._updating:
            warn(
                f"The weights changed after step {self.step:,}, so {self._claim.given} ends a little "
                "earlier. Close the recorder before loading other weights."
            )
        if subject.evaluator and untouched and self._evaluated < self.step:
            self._evaluate(subject)

    def finish(self, interrupted: bool) -> None:
        """Write what is waiting, and make the file from all that could be written."""
        self._opening.stop_listening()
        try:
            self.logbook.send()
        finally:
            self.scribe.write(Record(changes={"state": "interrupted" if interrupted else "finished"}))
            self.scribe.stop()
            draft = None if self.scribe.error else self.scribe.journal.draft
            finish_file(self._claim.files, draft, thin=not self._every)
        if self.scribe.error:
            raise self.scribe.error
