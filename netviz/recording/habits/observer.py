"""The facts about a loop's data and loss that are heard, gathered as observations for the checks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from math import isfinite
from typing import TypeGuard

from torch import Tensor, nn

from netviz.basics.arrays import Array
from netviz.recording.habits.experiments import Experiments
from netviz.recording.habits.labels import LabelOrder
from netviz.recording.habits.modes import has_modes
from netviz.recording.habits.nans import finite_parts, first_nan
from netviz.recording.habits.norms import NormTrial
from netviz.recording.habits.sets import SeenBatch, SeenSets
from netviz.recording.habits.targets import Measured, loss_facts, range_facts
from netviz.recording.heard.ledger import Backward
from netviz.recording.heard.rows import TrainedRows, sample_of
from netviz.recording.listening.events import Number, Pass, Site, place_of
from netviz.recording.listening.feed import Feed
from netviz.recording.model.models import Model
from netviz.recording.tensors import fetch
from netviz.recording.torch_private import HOOK_TABLES
from netviz.runfile.header import Observation
from netviz.runfile.writing.records import Entry, Record

SAMPLED_BATCHES = 8
"""The training's inputs are sampled from so many batches, and then whenever their count has doubled."""


def _may_replay(model: Model) -> TypeGuard[nn.Module]:
    """Whether it is a module without forward hooks. One would fire again, and it may write somewhere."""
    return isinstance(model, nn.Module) and not any(
        vars(module).get(table) for module in model.modules() for table in HOOK_TABLES
    )


class Observer:
    """Measures a loop's data and loss, and leaves the judging to `netviz check`."""

    def __init__(self, trained: TrainedRows) -> None:
        self._sets = SeenSets(trained)
        self._found: dict[str, Observation] = {}
        self._norms: NormTrial | None = None
        self._samples: list[Callable[[], Array]] = []
        self._steps = self._batches = 0
        self._has_met_nan = False
        self._are_finite: dict[str, Tensor] = {}
        """On a device, whether all inputs and all targets so far were."""

    @property
    def wants_tensors(self) -> bool:
        return self._norms is not None and self._norms.wants_more

    @property
    def has_news(self) -> bool:
        return bool(self._found)

    def take(self) -> Record:
        """What has been observed since the last call."""
        found, self._found = self._found, {}
        return Record(observed=found)

    def _note(self, step: int, measured: Iterable[Measured], site: Site = ()) -> None:
        for topic, facts in measured:
            plain = {name: value if isinstance(value, str) else float(value) for name, value in facts.items()}
            if all(isinstance(value, str) or isfinite(value) for value in plain.values()):
                self._found.setdefault(topic, Observation(step, plain, place_of(site)))

    def first_step(self, step: int, model: Model, backwards: list[Backward], site: Site) -> None:
        """Measure one of the first steps, whose tensors are kept. `site` is that of its backward pass."""
        self._steps += 1
        if self._steps == 1 and _may_replay(model):
            self._norms = NormTrial(model)
        backward = backwards[0]
        heard = next((heard for heard in reversed(backward.passes) if heard.arguments), None)
        calls = [call for call in backward.losses if heard and call in heard.losses and call.terms]
        if backward.pairs and self._steps == 1:
            outputs, pairs = backward.pairs
            self._note(step, [("broadcast", {"outputs": str(outputs), "pairs": str(pairs)})], site)
        if heard and self._steps == 1:
            for call in calls:
                self._note(step, loss_facts(call, heard), call.site)
            self._note(step, range_facts(heard, calls), calls[0].site if calls else site)
        if heard and self._norms:
            self._norms.add(heard, next(iter(calls), None))
        if self._steps == 2 and isinstance(model, nn.Module):
            self._note(step, [("modules", {"with_modes": sum(map(has_modes, model.modules()))})])
        # After one update, a layer that began at zero passes changes on.
        if heard and heard.module and self._steps == 2 and _may_replay(model):
            with suppress(Exception):  # the user's code, which may raise anything
                scored = next((call for call in calls if call.answers and call.answers.kind != "bits"), None)
                self._note(step, Experiments(model, heard).facts(scored), heard.site or site)

    def trained(self, step: int, model: Model, feed: Feed, loss: Number | None) -> None:
        self._batches += 1
        is_sampled = self._batches <= SAMPLED_BATCHES or self._batches.bit_count() == 1
        if is_sampled and (sample := sample_of(feed.inputs)) is not None:
            self._samples.append(fetch(sample))
        # Only the device knows whether its loss is finite, so there every batch is looked at.
        if isinstance(loss, Tensor):
            for part, flag in finite_parts(feed, whole_batch=False).items():
                self._are_finite[part] = flag & self._are_finite[part] if part in self._are_finite else flag
        elif loss is not None and not isfinite(loss) and not self._has_met_nan:
            self._has_met_nan = True
            self._note_data(step, finite_parts(feed, whole_batch=True))
            with suppress(Exception):  # the user's code
                if _may_replay(model) and (found := first_nan(model, feed)).operation:
                    self._note(step, [("first NaN", {"operation": found.operation})], found.site)

    def _note_data(self, step: int, are_finite: dict[str, Tensor]) -> None:
        part = next((part for part, is_finite in are_finite.items() if not is_finite), "")
        self._note(step, [("data", {"not_finite": part})])

    def evaluated(self, heard: Pass) -> Entry | None:
        """Take note of a pass that has trained nothing. The result is work for the journal thread."""
        if heard.prints is None or any(call.selection is not None for call in heard.losses):
            return None
        answers = next((call.answers for call in heard.losses if call.answers and call.direct), heard.answers)
        is_classes = answers is not None and answers.wanted.numel() == heard.rows
        batch = SeenBatch(
            heard.step,
            heard.site,
            heard.batch.rows if heard.batch else None,
            heard.shape,
            fetch(heard.prints),
            None if heard.sample is None else fetch(heard.sample),
            (fetch(answers.wanted), fetch(answers.given.long())) if answers and is_classes else None,
            is_scored=bool(answers or heard.losses),
            is_training=heard.is_training,
            is_repeat=heard.is_repeat,
        )

        def entry() -> Record:
            self._sets.add(batch)
            return Record()

        return entry

    def finish(self, step: int, order: LabelOrder, *, are_labels_data: bool) -> Record:
        """The last observations, once the journal thread has done all that it was given.

        `are_labels_data` says that the labels come from the loader, and are not made by the loop.
        """
        self._note(0, order.facts(are_labels_data))
        if self._are_finite:
            self._note_data(step, self._are_finite)
        for measured, own in self._sets.facts([arrived() for arrived in self._samples], order.counts):
            self._note(own.first_step, [measured], own.site)
        with suppress(Exception):  # the user's code again
            self._note(step, self._norms.facts() if self._norms else ())
        return self.take()
