"""Recording under Lightning: `Trainer(callbacks=[netviz.LightningCallback()])`."""

import os
import sys
from collections.abc import Mapping
from math import ceil, isfinite
from typing import TYPE_CHECKING, Any

from netviz.recording.recorder import TorchRecorder

# Lightning comes under two names, and a trainer takes only the callbacks of its own.
if TYPE_CHECKING or "lightning.pytorch" in sys.modules or "pytorch_lightning" not in sys.modules:
    from lightning.pytorch import Callback, LightningModule, Trainer
else:
    from pytorch_lightning import Callback, LightningModule, Trainer

TRAINING_LOSSES = {"loss", "train_loss", "train/loss"}


class _Ahead(Callback):
    """A callback that runs before all others, as those that average weights swap them in at the end."""

    def __init__(self, recorder: TorchRecorder) -> None:
        self._recorder = recorder

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs:
            self._recorder.hold()

    on_train_epoch_end = on_train_epoch_start

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._recorder.hold()


class LightningCallback(Callback):
    """A callback that records each `fit`, with all that the module logs. Its keywords are `Recorder`'s."""

    def __init__(self, path: str | os.PathLike[str] = "run.npz", **options: Any) -> None:
        self._path, self._options = path, options
        self._recorder: TorchRecorder | None = None
        self._steps: int | None = None
        self._logged: dict[str, object] = {}
        self._by_batch: set[str] = set()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        batches = trainer.num_training_batches / trainer.accumulate_grad_batches
        known: dict[str, Any] = {
            "config": dict(pl_module.hparams),
            "start_step": trainer.global_step and (self._steps or trainer.global_step),
            "steps_per_epoch": ceil(batches) if isfinite(batches) and batches else None,
        }
        self._logged = dict(trainer.callback_metrics)
        self._recorder = TorchRecorder(pl_module, trainer.optimizers, self._path, **known | self._options)
        self._ahead = _Ahead(self._recorder)
        _set_callbacks(trainer, [self._ahead, *_callbacks(trainer)])

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        """SWA adds an epoch that only refreshes the statistics of its averaged model."""
        if getattr(trainer.fit_loop, "_skip_backward", False):
            self._close(trainer, interrupted=False)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self._log_news(trainer, after_batch=True)
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if self._recorder and loss is not None and not TRAINING_LOSSES & self._by_batch:
            self._recorder.log(loss=loss * trainer.accumulate_grad_batches)  # Lightning has divided it

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_news(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_news(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._log_news(trainer)
        self._close(trainer, interrupted=False)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close(trainer, interrupted=True)

    def state_dict(self) -> dict[str, Any]:
        """Lightning's own count runs faster than the recorder's where there are several optimizers."""
        return {"steps": self._recorder.steps if self._recorder else self._steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._steps = state_dict["steps"]

    def _log_news(self, trainer: Trainer, after_batch: bool = False) -> None:
        """Lightning keeps each metric's last value. All ranks ask for them, as that may be a reduction."""
        if self._recorder:
            metrics = dict(trainer.callback_metrics)
            news = {name: value for name, value in metrics.items() if self._logged.get(name) is not value}
            self._logged = dict(metrics)
            if after_batch:
                self._by_batch |= news.keys()
            else:  # between epochs, the last batch's values come once more as copies
                news = {name: value for name, value in news.items() if name not in self._by_batch}
            # A metric logged both by step and by epoch comes as name, name_step and name_epoch.
            twice = {name for name in metrics if f"{name}_step" in metrics}
            kept = {name: value for name, value in news.items() if name not in twice and value.numel() == 1}
            if "loss" in kept and "loss" not in self._by_batch:  # that name is taken by the steps' own
                kept["loss_epoch"] = kept.pop("loss")
            if kept:
                self._recorder.log(
                    {
                        name.removesuffix("_step") if name[:-5] in twice else name: v
                        for name, v in kept.items()
                    }
                )

    def _close(self, trainer: Trainer, interrupted: bool) -> None:
        if self._recorder:
            _set_callbacks(trainer, [each for each in _callbacks(trainer) if each is not self._ahead])
            self._steps = self._recorder.steps
            self._recorder.close(interrupted=interrupted)
            self._recorder = None


def _callbacks(trainer: Any) -> list[Callback]:
    return list(trainer.callbacks)


def _set_callbacks(trainer: Any, callbacks: list[Callback]) -> None:
    """A new list, as the trainer is going through the old one."""
    trainer.callbacks = callbacks
