"""What each training pass is fed, and how it scores. Unlike a Pass, this is cheap enough for every step."""

from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from torch import Tensor, nn

from netviz.maths.scoring import IGNORED
from netviz.recording.listening.events import Batch
from netviz.recording.listening.losses import ON_CLASSES, STOCK, THRESHOLDS


class Scored(NamedTuple):
    """What a loss for classes has got, with one row for each example."""

    scores: Tensor
    labels: Tensor
    threshold: float | None = None
    """Of a single bit."""
    ignored: int = IGNORED


@dataclass(slots=True)
class Feed:
    """One training pass, until its backward pass is over."""

    module: nn.Module
    arguments: tuple[Any, Any]
    inputs: Tensor
    batch: Batch | None
    targets: list[Tensor] = field(default_factory=list)
    """Of torch's own losses."""
    scored: list[Scored] = field(default_factory=list)

    def add_stock_loss(self, frame: FrameType, *, is_the_loss: bool) -> None:
        variables, loss = frame.f_locals, STOCK[id(frame.f_code)]
        scores, targets = variables["input"], variables["target"]
        self.targets = [*self.targets[-3:], targets]
        # Losses for each example may be masked or weighted afterwards, as an agent's are.
        if variables["reduction"] == "none" and not is_the_loss:
            return
        if loss in ON_CLASSES:
            self.add_scores(scores, targets, variables.get("ignore_index", IGNORED))
        elif loss in THRESHOLDS and scores.numel() == targets.numel() == self.inputs.shape[0]:
            self.scored.append(
                Scored(scores.detach().reshape(-1), targets.detach().reshape(-1), THRESHOLDS[loss])
            )

    def add_scores(self, scores: Tensor, labels: Tensor, ignored: int = IGNORED) -> None:
        shape = scores.shape
        if len(shape) == 2 and shape[0] == self.inputs.shape[0] and shape[1] > 1:
            labels = labels.detach() if labels.requires_grad else labels
            self.scored.append(Scored(scores.detach(), labels, None, ignored))
