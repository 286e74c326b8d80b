"""Recording under Hugging Face's Trainer: `Trainer(callbacks=[netviz.TrainerCallback()])`."""

import os
from numbers import Real
from typing import Any

import transformers

from netviz.recording.recorder import Recorder

NOT_OF_LEARNING = ("epoch", "runtime", "per_second", "total_flos", "tokens_seen", "preparation_time")


class TrainerCallback(transformers.TrainerCallback):
    """Records each `train`, with all that the Trainer logs. The keywords are those of `Recorder`."""

    def __init__(self, path: str | os.PathLike[str] = "run.npz", **options: Any) -> None:
        self._path, self._options = path, options
        self._recorder: Recorder | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._recorder:  # the Trainer does not tell its callbacks of an exception
            self._recorder.close(interrupted=True)
        loader = parts["train_dataloader"]
        batches = len(loader) if transformers.trainer_utils.has_length(loader) else 0
        known = {
            "config": {"seed": args.seed, "batch_size": args.train_batch_size, "lr": args.learning_rate},
            "start_step": state.global_step,
            "steps_per_epoch": -(-batches // args.gradient_accumulation_steps) or None,
        }
        self._recorder = Recorder(parts["model"], parts["optimizer"], self._path, **known | self._options)

    def on_log(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._recorder:
            self._recorder.log(
                {
                    f"val_{name.removeprefix('eval_')}" if name.startswith("eval_") else name: value
                    for name, value in parts["logs"].items()
                    # train_loss comes once, and is the mean over the whole run.
                    if isinstance(value, Real) and name != "train_loss" and not name.endswith(NOT_OF_LEARNING)
                }
            )

    def on_epoch_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        """The last step is taken now: `load_best_model_at_end` comes before `on_train_end`."""
        if self._recorder and control.should_training_stop:
            self._recorder.snapshot()

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._recorder:
            self._recorder.close()
            self._recorder = None
