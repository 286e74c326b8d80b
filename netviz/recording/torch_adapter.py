"""A torch model and its loop, as the recorder has them."""

import gc
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from netviz.errors import NetvizError
from netviz.recording import watching
from netviz.recording.adapter import Arguments, Failsafe
from netviz.recording.capture.features import feature_source
from netviz.recording.capture.optimizers import StepHooks, find_optimizers
from netviz.recording.capture.start import RunStart
from netviz.recording.config import RecorderConfig, torch_header
from netviz.recording.heard.first_batches import FirstBatches
from netviz.recording.heard.hearing import Hearing
from netviz.recording.logbook import Logbook
from netviz.recording.loop import Loop
from netviz.recording.model.models import checked
from netviz.recording.tensors import is_out_of_memory
from netviz.recording.torch_private import uncompiled
from netviz.runfile.layers import split_patterns
from netviz.runfile.writing.lock import RunLock

TRAINING = "training"


class TorchAdapter:
    """The adapter of a torch module or of tensors."""

    def __init__(self, given: Arguments) -> None:
        model = checked(given.model)
        self._optimizers = find_optimizers(given.optimizer)
        _check(given)
        self._given = given
        probed = given.probe is not None
        self._config = RecorderConfig(
            model,
            None if isinstance(given.probe, str) else given.probe,
            given.loss_fn,
            split_patterns(given.layers or ()),
            given.every and int(given.every),
            given.probe_every and int(given.probe_every),
            None if given.features is None else feature_source(model, given.features, probed=probed),
            given.tokenizer,
        )

    @property
    def step(self) -> int:
        return self._loop.step

    @property
    def logbook(self) -> Logbook:
        return self._loop.recording.logbook

    def look(self) -> None:
        self._start = RunStart(self._config, int(self._given.start_step))
        if self._start.is_lazy:
            return
        try:
            self._start.look(strict=True)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        if self._start.model is None:  # a probe that is too large is no mistake, so it only gets a warning
            self._start.look()
            gc.collect()  # the errors' frames hold tensors, whose room the training needs

    def open(self, lock: RunLock, earlier: Path | None, failsafe: Failsafe) -> None:
        given, model = self._given, self._config.model
        header = torch_header(given.header, model, self._optimizers)
        self._loop = loop = Loop(self._config, self._optimizers, lock, header, self._start)
        del self._start, self._optimizers
        if earlier and loop.step:
            loop.recording.continues(earlier)

        def guarded(method: Callable[..., object]) -> Callable[..., bool]:
            return partial(failsafe.call, uncompiled, method)

        hearing = given.listen if isinstance(given.listen, Hearing) else None
        if given.listen and not hearing:
            hearing = Hearing(model, FirstBatches() if isinstance(given.probe, str) else None)
        loop.listen(hearing, guarded(loop.count_by_hand))
        hooks = StepHooks(guarded(loop.before_update), guarded(loop.after_update))
        self._watcher = watching.Watcher(loop, hooks, guarded(loop.before_load), failsafe.fail)
        watching.add(self._watcher)

    def before_log(self, values: Mapping[str, Any], step: int | None) -> None:
        loop = self._loop
        if loop.expects_log:
            loop.rounds.logs = 1
            loop.expects_log = False
        else:
            uncompiled(loop.before_log, values, step)

    def announce(self, gradients: None, batch: None) -> None:
        uncompiled(self._loop.announce, self._watcher.hooks.has_stepped())

    def snapshot(self) -> None:
        uncompiled(self._loop.snapshot)

    def hold(self) -> None:
        uncompiled(self._loop.hold)

    def rest(self) -> None:
        if self._loop.thread is threading.current_thread():
            uncompiled(self._loop.rest)

    def is_busy_elsewhere(self) -> bool:
        return self._loop.thread is not threading.current_thread() and self._loop.thread.is_alive()

    def end(self) -> None:
        uncompiled(self._loop.end)

    def stop(self) -> None:
        self._loop.stop()

    def finish(self, interrupted: bool) -> None:
        watching.remove(self._watcher)  # not in `stop`, as a hook that removes itself breaks the step
        self._loop.recording.finish(interrupted)


def _check(given: Arguments) -> None:
    probe, loss_fn, tokenizer = given.probe, given.loss_fn, given.tokenizer
    if given.activations is not None or given.layout or given.bias:
        raise NetvizError(
            "activations, layout and bias are for a model of arrays. A torch model's are traced."
        )
    if loss_fn is not None and (not callable(loss_fn) or isinstance(loss_fn, type)):
        raise NetvizError("loss_fn must be a function of outputs and targets, such as nn.CrossEntropyLoss().")
    if isinstance(probe, str) and probe != TRAINING:
        raise NetvizError(f'probe takes examples, or "{TRAINING}" for the first batches, not {probe!r}.')
    if isinstance(probe, str) and not given.listen:
        raise NetvizError(f'probe="{TRAINING}" needs to hear the batches. Leave listen=False out.')
    ways_to_text = ("decode", "__getitem__", "__call__")
    if tokenizer is not None and not any(hasattr(tokenizer, name) for name in ways_to_text):
        raise NetvizError("tokenizer must have a decode method, or be a list or dict of each token's text.")
