"""Recording under Hugging Face's Trainer: `Trainer(callbacks=[netviz.TrainerCallback()])`."""

import os
from math import ceil
from typing import Any

import transformers

from netviz.recorder import Recorder


class TrainerCallback(transformers.TrainerCallback):
    """A callback that records each `train`, with all that the Trainer logs. Its keywords are `Recorder`'s."""

    def __init__(self, path: str | os.PathLike[str] = "run.npz", **options: Any) -> None:
        self._path, self._options = path, options
        self._recorder: Recorder | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._close(interrupted=True)  # the Trainer does not tell its callbacks of an exception
        loader, tokenizer = parts["train_dataloader"], parts.get("processing_class")
        batches = len(loader) if transformers.trainer_utils.has_length(loader) else 0
        known = {
            "config": {"seed": args.seed, "batch_size": args.train_batch_size, "lr": args.learning_rate},
            "start_step": state.global_step,
            "tokenizer": tokenizer if hasattr(tokenizer, "decode") else None,
            "steps_per_epoch": ceil(batches / args.gradient_accumulation_steps) or None,
        }
        self._recorder = Recorder(parts["model"], parts["optimizer"], self._path, **known | self._options)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """Keep the weights, as an evaluation may stop the training or swap in others."""
        if self._recorder and (control.should_training_stop or control.should_evaluate):
            self._recorder.hold()

    on_step_end = on_epoch_end

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._close(interrupted=False)

    def _close(self, interrupted: bool) -> None:
        if self._recorder:
            self._recorder.close(interrupted=interrupted)
        self._recorder = None
