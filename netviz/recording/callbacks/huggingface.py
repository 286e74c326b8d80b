"""Recording under Hugging Face's Trainer: `Trainer(callbacks=[netviz.TrainerCallback()])`."""

import os
import sys
from functools import wraps
from numbers import Real
from typing import Any

import transformers

from netviz.recording.recorder import TorchRecorder

NOT_OF_LEARNING = ("epoch", "runtime", "per_second", "total_flos", "tokens_seen", "preparation_time")


class LossTap:
    """A tap for each batch's loss, which a Trainer by default shows only as a mean of 500 steps."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._own = trainer, vars(trainer).get("training_step")
        self._total: Any = None
        training_step = trainer.training_step

        @wraps(training_step)
        def tapped(*args: Any, **kwargs: Any) -> Any:
            loss = training_step(*args, **kwargs)
            self._total = loss if self._total is None else self._total + loss
            return loss

        trainer.training_step = tapped

    def take(self) -> Any:
        """The loss of one step. Those of accumulated batches come divided already."""
        total, self._total = self._total, None
        return total

    def remove(self) -> None:
        del self._trainer.training_step
        if self._own:
            self._trainer.training_step = self._own


class TrainerCallback(transformers.TrainerCallback):
    """A callback that records each `train`, with all that the Trainer logs. Its keywords are `Recorder`'s."""

    def __init__(self, path: str | os.PathLike[str] = "run.npz", **options: Any) -> None:
        self._path, self._options = path, options
        self._recorder: TorchRecorder | None = None
        self._tap: LossTap | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._close(interrupted=True)  # the Trainer does not tell its callbacks of an exception
        loader, tokenizer = parts["train_dataloader"], parts.get("processing_class")
        batches = len(loader) if transformers.trainer_utils.has_length(loader) else 0
        known = {
            "config": {"seed": args.seed, "batch_size": args.train_batch_size, "lr": args.learning_rate},
            "start_step": state.global_step,
            "tokenizer": tokenizer if hasattr(tokenizer, "decode") else None,
            "steps_per_epoch": -(-batches // args.gradient_accumulation_steps) or None,
        }
        self._recorder = TorchRecorder(
            parts["model"], parts["optimizer"], self._path, **known | self._options
        )
        if trainer := _running_trainer():
            self._tap = LossTap(trainer)

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._recorder and self._tap:
            self._recorder.log(loss=self._tap.take())
        self.on_epoch_end(args, state, control)

    def on_log(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        # train_loss comes once, and is the mean over the whole run. loss is the mean since the last log.
        repeats = ("train_loss", "loss") if self._tap else ("train_loss",)
        if self._recorder:
            self._recorder.log(
                {
                    f"val_{name.removeprefix('eval_')}" if name.startswith("eval_") else name: value
                    for name, value in parts["logs"].items()
                    if isinstance(value, Real) and name not in repeats and not name.endswith(NOT_OF_LEARNING)
                }
            )

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """An evaluation may stop the training, and other weights are swapped in for it or after it."""
        if self._recorder and (control.should_training_stop or control.should_evaluate):
            self._recorder.hold()

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._close(interrupted=False)

    def _close(self, interrupted: bool) -> None:
        if self._tap:
            self._tap.remove()
        if self._recorder:
            self._recorder.close(interrupted=interrupted)
        self._recorder = self._tap = None


def _running_trainer() -> Any:
    """Callbacks are not told which Trainer calls them."""
    frame: Any = sys._getframe(1)
    while frame and not isinstance(frame.f_locals.get("self"), transformers.Trainer):
        frame = frame.f_back
    return frame and frame.f_locals["self"]
