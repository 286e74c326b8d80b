"""Which optimizers' updates make one step together."""

from weakref import WeakKeyDictionary, WeakSet

from torch.optim import Optimizer

from netviz.recording.capture.optimizers import tensor_ids


class Rounds:
    """Optimizers that take turns, as a GAN's do, share a step. It ends when one is about to move again."""

    def __init__(self, given: list[Optimizer]) -> None:
        self.known = WeakKeyDictionary({optimizer: tensor_ids(optimizer) for optimizer in given})
        """Each optimizer that was given or has moved the model, with the ids of its tensors."""
        self._partners = WeakSet(given)
        self._moved: dict[Optimizer, None] = {}
        self.count = 0
        self.logs = self.most_logs = self._earlier_logs = 0
        """The `log` calls since the last update, and the most that ever came between two."""

    @property
    def is_complete(self) -> bool:
        """Whether no further optimizer is expected in this step."""
        return len(self._moved) >= len(self._partners) or next(iter(self._moved)) not in self._partners

    def joins(self, optimizer: Optimizer) -> bool:
        """Whether this optimizer's update belongs to the step that others have begun."""
        if not self._moved or optimizer in self._moved:
            return False
        first, tensors = next(iter(self._moved)), self.known.get(optimizer)
        if tensors is not None:
            return optimizer in self._partners and first in self._partners and tensors != self.known[first]
        # A newcomer either takes over or joins in. It joins if two of three signs say so.
        tensors = tensor_ids(optimizer)
        at_the_start = self.count == 1
        mid_iteration = not self.logs and (at_the_start or self._earlier_logs > 0)
        apart = all(tensors.isdisjoint(self.known[other]) for other in self._moved)
        return tensors != self.known[first] and at_the_start + mid_iteration + apart >= 2

    def add(self, optimizer: Optimizer) -> bool:
        """Note an update, and return whether it began a new step."""
        begins = not self.joins(optimizer)
        if begins:
            self._moved.clear()
            self.count += 1
            self._earlier_logs = self.logs
        elif optimizer not in self._partners:
            self._partners |= {optimizer, *self._moved}
        if optimizer not in self.known:
            self.known[optimizer] = tensor_ids(optimizer)
        self._moved[optimizer] = None
        self.most_logs, self.logs = max(self.most_logs, self.logs), 0
        return begins

    def is_alone(self, optimizer: Optimizer) -> bool:
        return len(self._moved) == 1 and optimizer in self._moved and self.is_complete

    def repeat(self) -> None:
        """Note another step of the optimizer that made the last one alone."""
        self.count, self._earlier_logs, self.logs = self.count + 1, self.logs, 0

    def held_by_others(self, optimizer: Optimizer) -> frozenset[int]:
        """The ids of the tensors whose gradients are for another optimizer's update."""
        others = (tensor_ids(other) for other in self.known if other is not optimizer)
        return frozenset().union(*others) - tensor_ids(optimizer)
