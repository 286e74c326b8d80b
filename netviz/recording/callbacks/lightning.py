"""Recording under Lightning: `Trainer(callbacks=[netviz.LightningCallback()])`."""

import os
import sys
from math import ceil, isfinite
from typing import TYPE_CHECKING, Any

from netviz.recorder import Recorder

# Lightning comes under two names, and a trainer takes only the callbacks of its own.
if TYPE_CHECKING or "lightning.pytorch" in sys.modules or "pytorch_lightning" not in sys.modules:
    from lightning.pytorch import Callback, LightningModule, Trainer
else:
    from pytorch_lightning import Callback, LightningModule, Trainer


class _Ahead(Callback):
    """A callback that runs before all others, as those that average weights swap them in at the end."""

    def __init__(self, recorder: Recorder) -> None:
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
        self._recorder: Recorder | None = None
        self._steps: int | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        batches = trainer.num_training_batches / trainer.accumulate_grad_batches
        known: dict[str, Any] = {
            "config": dict(pl_module.hparams),
            "start_step": trainer.global_step and (self._steps or trainer.global_step),
            "steps_per_epoch": ceil(batches) if isfinite(batches) and batches else None,
        }
        self._recorder = Recorder(pl_module, trainer.optimizers, self._path, **known | self._options)
        self._ahead = _Ahead(self._recorder)
        _set_callbacks(trainer, [self._ahead, *_callbacks(trainer)])

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        """End the run before the epoch that SWA adds, which only refreshes its model's statistics."""
        if getattr(trainer.fit_loop, "_skip_backward", False):
            self._close(trainer, interrupted=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close(trainer, interrupted=False)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._close(trainer, interrupted=True)

    def state_dict(self) -> dict[str, Any]:
        """The recorder's count of steps. Lightning's own runs faster where there are several optimizers."""
        return {"steps": self._recorder.steps if self._recorder else self._steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._steps = state_dict["steps"]

    def _close(self, trainer: Trainer, interrupted: bool) -> None:
        if self._recorder:
            _set_callbacks(trainer, [each for each in _callbacks(trainer) if each is not self._ahead])
            self._steps = self._recorder.steps
            self._recorder.close(interrupted=interrupted)
            self._recorder = None


def _callbacks(trainer: Any) -> list[Callback]:
    return list(trainer.callbacks)


def _set_callbacks(trainer: Any, callbacks: list[Callback]) -> None:
    """Give the trainer a new list, as it is going through the old one."""
    trainer.callbacks = callbacks
