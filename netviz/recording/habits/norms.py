"""BatchNorm's running statistics, held against those of the training's own batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from netviz.recording.habits.targets import Measured
from netviz.recording.heard.loss_function import relation
from netviz.recording.listening.events import LossCall, Pass, outputs_in
from netviz.recording.listening.losses import STOCK
from netviz.recording.model.copying import Copier
from netviz.recording.model.isolation import Isolation
from netviz.recording.tensors import map_tensors, tensors_in

ROWS, MOST_BYTES = 32, 32e6


@dataclass(frozen=True)
class KeptBatch:
    """A training pass that can be made again."""

    module: nn.Module
    arguments: Any
    place: int
    """Of the scores among the outputs."""
    loss: Any
    shape: tuple[int, ...]
    """Of the scores, as the loss got them."""
    targets: Tensor

    def score(self, copier: Copier) -> float:
        args, keywords = copier(self.arguments)
        output = outputs_in(self.module(*args, **keywords))[self.place]
        return float(self.loss(output.float().reshape(self.shape), self.targets))


class NormTrial:
    """The first few training rows, which are scored in both modes when the training is over."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._norms = [module for module in model.modules() if vars(module).get("track_running_stats")]
        self._batches: list[KeptBatch] = []
        self._rows = self._offers = 0

    @property
    def wants_more(self) -> bool:
        has_kept_all = self._offers == len(self._batches)
        return bool(self._norms) and has_kept_all and self._rows < ROWS and self._offers < ROWS

    def add(self, heard: Pass, call: LossCall | None) -> None:
        if not self.wants_more:
            return
        self._offers += 1
        output, norms = heard.output, [norm for norm in self._norms if norm.training]
        if not norms or heard.module is None or output is None:
            return
        if not (call and id(call.code) in STOCK and call.arguments):
            return
        (scores, targets), tensors = call.arguments, list(tensors_in(heard.arguments))
        is_plain = all(t.shape[:1] == (heard.rows,) for t in (*tensors, scores, targets))
        if is_plain and relation(scores, output) == "same":
            rows = min(ROWS, max(2, int(MOST_BYTES * heard.rows / sum(t.nbytes for t in tensors))))
            arguments, targets = map_tensors(lambda t: t[:rows].clone(), (heard.arguments, targets))
            shape = (len(targets), *scores.shape[1:])
            self._batches.append(KeptBatch(heard.module, arguments, heard.place, call.again, shape, targets))
            self._norms = norms
            self._rows += ROWS if rows < heard.rows else heard.rows

    def facts(self) -> Iterator[Measured]:
        if self._rows >= ROWS / 2:
            size = len(self._batches[0].targets)
            yield "norms", {"running": self._loss(False), "batch": self._loss(True), "batch_size": size}

    def _loss(self, by_batch: bool) -> float:
        def work(copier: Copier) -> float:
            for norm in self._norms:  # whose attributes are copies by now
                vars(norm).update(training=by_batch, track_running_stats=not by_batch)
            return sum(batch.score(copier) for batch in self._batches) / len(self._batches)

        return Isolation(self._model).run(work)
