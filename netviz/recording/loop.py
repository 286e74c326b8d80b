"""Following a training loop: what counts as a step, and which weights are that step's."""

import sys
import threading
from collections.abc import Callable, KeysView, Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from torch import nn
from torch.optim import Optimizer

from netviz.recording.capture.by_hand import SilentUpdates
from netviz.recording.capture.edits import Habit, changes
from netviz.recording.capture.opening import Opening
from netviz.recording.capture.steps import Rounds
from netviz.recording.config import RecorderConfig
from netviz.recording.model.models import parameters
from netviz.recording.provenance import optimizer_settings
from netviz.recording.recording import Recording
from netviz.recording.tensors import capturing
from netviz.recording.tracing.calls import Listener
from netviz.recording.warning import warn
from netviz.runfile.claim import Claim
from netviz.runfile.header import Header
from netviz.runfile.writing.writer import Record

FIRST_STEPS = 2
"""Those that are watched closely, to learn the habits of the loop and of the model."""
LOADS_APART = 10
"""Before a state dict is loaded the step is set aside, unless that was done fewer steps ago than this."""
MOST_OPTIMIZERS = 16
"""Those whose settings are kept."""


class Loop:
    """Turns what a loop does into steps. A step stays open to the loop's own edits until the next begins."""

    def __init__(
        self,
        config: RecorderConfig,
        optimizers: list[Optimizer],
        claim: Claim,
        header: Header,
        step: int,
        overwrite: bool,
    ) -> None:
        self._config, self._claim, self._header = config, claim, header
        self.step = self._first_step = step
        self.tensor_ids(afresh=True)
        self.thread = threading.current_thread()
        """The one that trains."""
        self.steady: Optimizer | None = None
        """While nothing is expected but more steps of one optimizer, that one. They take a short cut."""
        self.expects_log = False
        """The next `log` call follows such a step, and needs no more than counting."""
        self.rounds, self._silent, self._habit = Rounds(optimizers), SilentUpdates(), Habit()
        self._given, self._announced = bool(optimizers), False
        self._open = self._updating = self._looking = self._counted_by_log = False
        self._last_load = self._last_hold = self._amended_at_log = -LOADS_APART
        self._wired = isinstance(config.model, nn.Module)
        self._waiting: Listener | None = None

        opening = Opening(config, step)
        if not opening.is_lazy:
            self._silent.reset(opening.look(strict=True).watched)
        # A run that is resumed is read before it is overwritten.
        moved_to = claim.clear(overwrite and not step)
        self.moved_to = None if overwrite else moved_to
        if self.moved_to:
            print(f"Moved the earlier {claim.given} to {self.moved_to}.", file=sys.stderr)
        self.recording = Recording(opening, claim, header, config.every)
        if moved_to and step:
            self.recording.continues(moved_to, remove=overwrite)
        opening.listen(self._silent.reset)

    @property
    def has_stepped(self) -> bool:
        return self.step > self._first_step

    def tensor_ids(self, *, afresh: bool = False) -> KeysView[int]:
        if afresh:
            self._tensors = {id(tensor): tensor for tensor in parameters(self._config.model)}
        return self._tensors.keys()

    # Steps that optimizers make.

    def begin_quickly(self, optimizer: Optimizer) -> bool:
        """`before_update` for the steady optimizer. False if this step needs more than that."""
        recording, model = self.recording, self.recording.model
        if model is None or self._updating or model.structure.has_changed():
            return False
        if self._looking:
            if not model.sample.is_certainly_as_noted():
                return False
            self._looking = False
            recording.commit()
        self._updating = True
        if self.step + 1 < recording.due:
            model.stage.hold_gradients(optimizer, self.rounds)
        else:
            model.stage.clear()
            model.stage.follow()
            model.stage.take_gradients(optimizer, self.rounds, copy=True)
        return True

    def end_quickly(self) -> None:
        recording, self._updating = self.recording, False
        assert recording.model
        self.rounds.repeat()
        self.step, self.expects_log = self.step + 1, self._wired
        if self.step < recording.due and monotonic() < recording.stale:
            recording.model.note(self.step)
        elif recording.capture(self.step):
            self._looking = True
            if recording.owes_evaluation:
                recording.evaluate()

    def before_update(self, optimizer: Optimizer, untouched: bool) -> None:
        self.steady = None
        if self._announced and not self._given:
            return
        if self._silent.count == 1 and not self.rounds.count:
            self._rewind()  # the weights were only being set up
        joins = self.rounds.joins(optimizer)
        if not (joins or self._updating):
            self._end_step(untouched)
        self._updating = True
        model, step = self.recording.model, self.step + (not joins)
        assert model
        model.stage.take_gradients(optimizer, self.rounds, copy=self.recording.is_due(step))

    def after_update(self, optimizer: Optimizer) -> None:
        if self._announced and not self._given:
            return
        rounds, recording, habit = self.rounds, self.recording, self._habit
        if optimizer not in rounds.known:
            self._note_optimizer(optimizer)
        if rounds.logs > rounds.most_logs:
            self._silent.reset()
        self.step += rounds.add(optimizer)
        self._updating, self._open, self.expects_log = False, True, False
        due, early = recording.capture(self.step), rounds.count <= FIRST_STEPS
        # The habit is learnt at the start, at each snapshot, and at the step after an edit was seen.
        self._looking = due or early or habit.wants_look_after(self.step - 1)
        owed = due and recording.owes_evaluation and rounds.is_complete
        if owed and not habit.is_known:
            recording.evaluate()
        if early or (owed and habit.is_known):
            self._await_forward()
        elif not habit.is_known:
            self.steady = optimizer if rounds.is_alone(optimizer) else None

    def regroup(self) -> None:
        """An optimizer is new, or holds more tensors than it did."""
        if self.recording.model:
            self.recording.model.stage.regroup()

    def _note_optimizer(self, optimizer: Optimizer) -> None:
        self.regroup()
        known, settings = self._header.optimizers, optimizer_settings(optimizer)
        if settings not in known and len(known) < MOST_OPTIMIZERS:
            self._change_header(optimizers=(*known, settings))

    # Steps that the loop announces, or that only its logging gives away.

    def announce(self, optimizer_has_stepped: bool) -> None:
        """The loop has called `step()`."""
        counted, self._counted_by_log = optimizer_has_stepped or self._counted_by_log, False
        if not (self._given or self._announced) and self.recording.model:
            self._rewind()
        self._announced = True
        if not (self._given and counted):
            self._count(self.step + 1)

    def before_log(self, values: Mapping[str, Any], placed_at: int | None) -> None:
        if capturing():
            return
        rounds = self.rounds
        rounds.logs += 1
        if not self._wired:
            self._wired = self.recording.learn_wiring(values)
        if rounds.count and rounds.logs == 1:
            if self._habit.is_known:
                self._amend()
                self._amended_at_log = self.step
        elif not self._announced and (not rounds.count or rounds.logs > rounds.most_logs):
            self._count_silent_updates(placed_at)

    def _count_silent_updates(self, placed_at: int | None) -> None:
        silent, opening, self.steady = self._silent, self.recording.opening, None
        if silent.count == 1 and opening.is_listening and opening.has_seen_training:
            self._rewind()  # the first change came before any training, so it only set the weights up
        model = self.recording.model or opening.model
        tensors = model.watched if model and model.follow() else opening.tensors
        if steps := silent.look(tensors, after_optimizer=self.rounds.count > 0):
            if silent.count == steps and placed_at is None:
                self._change_header(steps_are_logs=True)
            self._count(max(self.step + steps, placed_at or 0), gradients=not silent.logs_first)
            self._counted_by_log = True

    def _count_trailing_step(self) -> None:
        model, silent = self.recording.model or self.recording.opening.model, self._silent
        if self._announced or self.rounds.count or not (model and model.follow()):
            return
        if silent.has_trailing_step(model.watched):
            if not silent.count:
                self._change_header(steps_are_logs=True)
            silent.reset(model.watched)
            self._count(self.step + 1, gradients=not silent.logs_first)

    def _count(self, step: int, *, gradients: bool = True) -> None:
        """Count an update that has happened already."""
        self._updating, self.steady = False, None
        self._end_step(untouched=False)
        recording, self.step = self.recording, step
        assert recording.model
        if gradients:
            recording.model.stage.take_gradients(None, self.rounds, copy=recording.is_due(step))
        if recording.capture(step) and recording.owes_evaluation:
            recording.evaluate()

    def _rewind(self) -> None:
        self._stop_waiting()
        self.recording.rewind()
        self.step, self.steady = self.recording.opening.step, None
        self._open = self._updating = False
        self._silent.count = 0
        self._change_header(steps_are_logs=False, optimizers=self._header.optimizers)

    # The end of a step.

    def _await_forward(self) -> None:
        if self._waiting is None and isinstance(self._config.model, nn.Module):
            self._waiting = Listener(self._config.model, self._before_forward)

    def _before_forward(self) -> Callable[[], None]:
        """The loop's edits are over. What this pass changes, be it a statistic or a weight, is not one."""
        if self.rounds.is_complete:
            self._settle()
        model = self.recording.model
        moved = changes(model.watched if model and self.rounds.count <= FIRST_STEPS else [])

        def afterwards() -> None:
            self._stop_waiting()
            if model:
                model.ignore(moved())

        return afterwards

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting.stop()
            self._waiting = None

    def _amend(self, *, at_the_end: bool = False) -> None:
        """Take the step's weights again if the loop has edited them as it always does."""
        model, habit, looks = self.recording.model, self._habit, self._looking or at_the_end
        if model is None or not self._open or not (looks or habit.is_known):
            return
        after_log = self._amended_at_log == self.step
        if after_log and at_the_end and habit.outlasts_log is False:
            return
        first = self.rounds.count == 1 and not at_the_end
        belongs = not looks or habit.explains(model.sample, self.step, first=first)
        if after_log and looks:
            habit.outlasts_log = habit.outlasts_log or belongs
        if belongs and not model.structure.has_changed():
            self.recording.capture(self.step)

    def _settle(self) -> None:
        """Take the loop's edits in, and run a probe that has waited for them or for another optimizer."""
        self._amend()
        model = self.recording.model
        if self._open and model and self.recording.owes_evaluation and model.is_as_noted():
            self.recording.evaluate()

    def _end_step(self, untouched: bool) -> None:
        """The next update is about to begin or, unless `untouched`, has happened already."""
        self.thread = threading.current_thread()
        self._stop_waiting()
        if model := self.recording.model:
            if untouched:
                self._settle()
            if not model.follow():
                self._move_aside(untouched)
        recording, self._open = self.recording, False
        recording.commit()
        model = recording.model or recording.start(untouched)
        # One change before any training may be no step, and then the first forward pass is yet to come.
        if recording.opening.is_listening and (
            self._silent.count != 1 or recording.opening.has_seen_training
        ):
            recording.opening.stop_listening()
        model.stage.clear()
        if recording.is_due(self.step + 1):
            model.stage.follow()

    def before_load(self) -> None:
        """A state dict is about to be loaded, which is a one-off unless it happens after every step."""
        self._silent.loaded, self.steady = True, None
        habitual, self._last_load = self._last_load == self.step - 1, self.step
        if self._updating or habitual:
            return
        if self.step >= self._last_hold + LOADS_APART:
            self._last_hold = self.step
            self.hold()
        self._open = False

    def hold(self) -> None:
        """Set the latest step aside, in case it is the last."""
        recording, model, self.steady = self.recording, self.recording.model, None
        self._amend(at_the_end=True)
        self._open = False
        if model and model.can_snapshot(self.step):
            recording.hold(self.step)
            if model.is_as_noted():
                recording.evaluate()

    def snapshot(self) -> None:
        """Store the weights as they are now."""
        self.steady = None
        self._count_trailing_step()
        recording = self.recording
        if recording.model and not recording.model.follow():
            self._move_aside(untouched=True)
        elif self.step > recording.opening.step:
            recording.capture(self.step)
            recording.hold(self.step, wanted=True)
            recording.evaluate()
        elif not (recording.model or recording.opening.is_lazy):
            self._silent.reset(recording.opening.look().watched)

    def publish(self) -> None:
        """Make the latest step readable, as this loop may be over."""
        model = self.recording.model
        if model and not self._updating and model.can_snapshot(self.step):
            self.recording.publish(self.step)

    def end(self) -> None:
        self._count_trailing_step()
        model = self.recording.model or self.recording.start(untouched=True)
        if self._updating:  # an update was cut short, and the gradients are its own
            model.stage.clear()
        self.hold()
        if not (self.recording.has(self.step) or self._updating):
            warn(
                f"The weights were overwritten after step {self.step:,}, so {self._claim.given} ends a "
                "little earlier. Close the recorder first, or use load_state_dict."
            )

    def finish(self, interrupted: bool) -> None:
        self.steady = None
        self._stop_waiting()
        self.recording.finish(interrupted)

    def _move_aside(self, untouched: bool) -> None:
        """The model has another shape now, so it needs another file."""
        old = self.recording
        with suppress(RuntimeError):  # a tensor that was resized in place has taken its values along
            self.hold()
        old.finish(interrupted=False)
        moved_to = self._claim.clear(overwrite=False)
        print(
            f"netviz: the model's layers changed after step {self.step:,}. The run so far is now "
            f"{moved_to}, and {self._claim.given} goes on from here.",
            file=sys.stderr,
        )
        opening = Opening(self._config, self.step)
        opening.calls = old.opening.calls
        if untouched:
            opening.look()
        self._wired = isinstance(self._config.model, nn.Module)
        self.recording = Recording(opening, self._claim, self._header, self._config.every)

    def _change_header(self, **changes: Any) -> None:
        self._header = replace(self._header, **changes)
        self.recording.writer.write(Record(changes=changes))
