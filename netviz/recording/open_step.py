"""The latest step, which stays open to the loop's own edits until the next one begins."""

from collections.abc import Callable

from torch import nn

from netviz.recording.capture.edits import EditHabit, changes
from netviz.recording.capture.optimizers import OptimizerRounds
from netviz.recording.model.models import Model
from netviz.recording.recording import Recording
from netviz.recording.tracing.calls import CallListener

FIRST_STEPS = 2
"""Those that are watched closely, to learn the habits of the loop and of the model."""


class OpenStep:
    """The latest step, which is taken again if the loop has edited its weights as it always does.

    That habit is learnt at the start, at each snapshot, and at the step after an edit was seen.
    """

    def __init__(self, model: Model, recording: Recording, rounds: OptimizerRounds) -> None:
        self._model, self._rounds = model, rounds
        self.recording = recording
        self.step = 0
        self.is_open = False
        self.is_watched = False
        """Whether the weights are compared to see if there was an edit."""
        self.habit = EditHabit()
        self._amended_at_log: int | None = None
        self._listener: CallListener | None = None

    def begin(self, step: int) -> bool:
        """Open the step that an optimizer has just made. True if nothing more is expected of it."""
        recording, rounds, habit = self.recording, self._rounds, self.habit
        self.step = step
        self.is_open = True
        due = recording.capture(step)
        early = rounds.count <= FIRST_STEPS
        self.is_watched = due or early or habit.wants_look_after(step - 1)
        owed = due and recording.owes_evaluation and rounds.is_complete
        if owed and not habit.is_known:
            recording.evaluate()
        if (early or (owed and habit.is_known)) and isinstance(self._model, nn.Module):
            self._listener = self._listener or CallListener(self._model, self._before_forward)
        return not (early or habit.is_known)

    def at_log(self) -> None:
        if self.habit.is_known:
            self._amend()
            self._amended_at_log = self.step

    def settle(self) -> None:
        """Take the loop's edits in, and run a probe that has waited for them or for another optimizer."""
        self._amend()
        model = self.recording.model
        if self.is_open and model and self.recording.owes_evaluation and model.is_as_noted():
            self.recording.evaluate()

    def close_as_last(self) -> None:
        """Close the step as if it were the last, since other weights may be swapped in next."""
        if self._amended_at_log != self.step or self.habit.outlasts_log is not False:
            self.is_watched = True
            self._amend(trusting=False)
        self.close()

    def close(self) -> None:
        self.is_open = False
        self._stop_listening()

    def _amend(self, *, trusting: bool = True) -> None:
        model, habit = self.recording.model, self.habit
        if model is None or not self.is_open:
            return
        belongs = habit.is_known
        if self.is_watched:
            first = trusting and self._rounds.count == 1
            may_wait = self._rounds.count <= FIRST_STEPS
            aside = None if may_wait or not trusting else self.recording.writer.run_aside
            belongs = habit.explains(model.sample, self.step, first=first, aside=aside)
            if self._amended_at_log == self.step:
                habit.outlasts_log = habit.outlasts_log or belongs
        if belongs and not model.structure.has_changed():
            self.recording.capture(self.step)

    def _before_forward(self) -> Callable[[], None]:
        """Settle the step before a forward pass, and return what to call after the pass.

        The loop's edits are over. What the pass changes, be it a statistic or a weight, is not one.
        """
        if self._rounds.is_complete:
            self.settle()
        model = self.recording.model
        moved = changes(model.watched if model and self._rounds.count <= FIRST_STEPS else [])

        def afterwards() -> None:
            self._stop_listening()
            if model:
                model.ignore(moved())

        return afterwards

    def _stop_listening(self) -> None:
        if self._listener:
            self._listener.stop()
            self._listener = None
