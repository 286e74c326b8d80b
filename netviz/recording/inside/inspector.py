"""Looking inside a model at some of the probe's evaluations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn
from torch.nn.utils import parametrize

from netviz.recording.inside.attention import gathered
from netviz.recording.inside.heads import AttentionFinder, HeardAttention
from netviz.recording.inside.layers import HeardLayer, LayerFinder
from netviz.recording.inside.measurement import Measurement, Pending, WatchedPart
from netviz.recording.inside.plan import CHEAP, InsidePlan, SidePass, make_plan
from netviz.recording.inside.watch import Finder, OperationWatch
from netviz.recording.listening.calls import note_error
from netviz.recording.model.weights import find_weights
from netviz.recording.probe.sampling import Part
from netviz.recording.probe.survey.survey import Survey
from netviz.runfile.series import INSIDE_STEPS, Series
from netviz.runfile.writing.records import Rows

LOOKS_PER_DOUBLING = 24
"""After so many looks, the next ones are twice as many evaluations apart."""
COSTLY_GAP = 32
"""The steps between two looks inside a costly model, once its run is long enough for that."""


class Inspection:
    """One look: it watches the parts as they pass, and then gives a row of each series."""

    def __init__(self, survey: Survey, plan: InsidePlan) -> None:
        self._survey, self._plan, self._weights = survey, plan, find_weights(survey.model)
        self._parts = {id(watched.part): watched for watched in plan.parts}
        measurements: list[Measurement[Any]] = [*plan.of_layers, *plan.of_attention]
        self._notes = {measurement: defaultdict[str, list[Any]](list) for measurement in measurements}
        self._has_failed = False

    @contextmanager
    def watching(self, part: Part) -> Iterator[None]:
        watched = self._parts.get(id(part))
        if watched is None or self._has_failed:
            yield
            return
        model, plan, uses = self._survey.model, self._plan, list[HeardAttention]()

        def hear(heard: HeardLayer) -> None:
            self._note(plan.of_layers, heard.node.name, heard, watched)

        with parametrize.cached():
            layers = LayerFinder(self._weights, self._survey.network.nodes, hear)
            finders: list[Finder] = [layers]
            if plan.of_attention and len(watched.examples):
                finders.append(AttentionFinder(model, plan.most_queries, uses.append, watched))
            with (watch := OperationWatch(finders)):
                yield
        try:
            if watch.error:
                raise watch.error
            layers.finish()
            for name, heard in gathered(uses).items():
                self._note(plan.of_attention, name, replace(heard, name=name), watched)
        except Exception:
            self._has_failed = True
            note_error()

    def _note[T](self, measurements: list[Measurement[T]], name: str, heard: T, part: WatchedPart) -> None:
        for measurement in measurements:
            if (note := measurement.note(heard, part)) is not None:
                self._notes[measurement][name].append(note)

    def rows(self) -> Pending:
        """A row of each series, or nothing if the look has failed. The evaluation counts all the same."""
        if self._has_failed:
            return {}
        found: Pending = {}
        try:
            for measurement, notes in self._notes.items():
                found |= measurement.rows(notes)
        except Exception:
            note_error()
            return {}
        return found


class Inspector:
    """The looks inside one model: at every evaluation at first, and ever more rarely."""

    def __init__(self, survey: Survey, side_pass: SidePass) -> None:
        self._survey, self.plan = survey, make_plan(survey, side_pass)
        # Watched, torch's attention takes another path, which treats padding otherwise.
        self.needs_own_pass = any(isinstance(m, nn.MultiheadAttention) for m in survey.model.modules())
        self._first_step: int | None = None
        self.latest_step: int | None = None
        self._looks = self._passed = 0
        self._shapes: dict[Series, tuple[int, ...]] = {}

    def look(self, step: int, *, is_last: bool) -> Inspection | None:
        """A new inspection, if this evaluation is due one."""
        if self._first_step is None or step <= self._first_step:  # the loop may have loaded other weights
            self._first_step, self._looks = step, 0
            self.plan.distributions.begin_again()
        self._passed += 1
        is_due = self._passed >= 2 ** (self._looks // LOOKS_PER_DOUBLING)
        if self._looks and self._survey.first_pass.work > CHEAP and self.latest_step is not None:
            gap = min(COSTLY_GAP, (self.latest_step - self._first_step) * 3 // 4)
            is_due &= step - self.latest_step >= gap
        if not (is_last or is_due):
            return None
        self.latest_step, self._looks, self._passed = step, self._looks + 1, 0
        return Inspection(self._survey, self.plan)

    def finisher(self, step: int, inspection: Inspection) -> Callable[[], Rows]:
        """A function that waits for the device, and gives the inspection's rows."""
        pending = inspection.rows()

        def finish() -> Rows:
            rows: Rows = {}
            for series, deliver in pending.items():
                row = deliver()
                # A model whose path depends on its data may give another shape than it did.
                if row.size and self._shapes.setdefault(series, row.shape) == row.shape:
                    rows[series] = row
            return {INSIDE_STEPS: np.array(step, np.int64), **rows} if rows else {}

        return finish
