"""The series that a run may hold. Validation, thinning and resuming follow from these declarations."""

from dataclasses import dataclass, field

KINDS = {"reals": "f", "integers": "iu", "flags": "b", "images": "u", "points": "f", "text": "u"}
"""NumPy's type codes for each kind. Any other kind may hold any numbers."""


@dataclass(frozen=True)
class StepAxis:
    """A table of steps. Each series along it has one row for each of them."""

    name: str
    budget: int | None = None
    """The bytes to which its series are thinned when the run ends. Logged axes share theirs."""
    logged: bool = False
    """The loop gives the steps, so they may repeat and arrive in any order."""


@dataclass(frozen=True)
class Series:
    """A table as the header declares it. Without an axis, it does not change during the run."""

    name: str
    axis: StepAxis | None
    kind: str = "numbers"
    shape: tuple[int, ...] = field(default=(), compare=False)
    """Of one row. The writer fills it in."""
    label: str | None = None
    """The name under which the user logged it."""


STEPS = StepAxis("steps", budget=150_000_000)
SNAPSHOTS = Series("snapshots", STEPS, "reals")
HAS_GRADIENT = Series("has_gradient", STEPS, "flags")
STATISTICS = Series("statistics", STEPS, "reals")
DISTANCES = Series("distances", STEPS, "reals")
UPDATES = Series("updates", STEPS, "reals")

WHOLE_STEPS = StepAxis("whole/steps")
WHOLE = Series("whole/snapshots", WHOLE_STEPS, "reals")
"""In a compacted run, a few of its snapshots as they were before."""

PROBE_STEPS = StepAxis("probe/steps", budget=40_000_000)
OUTPUTS = Series("probe/outputs", PROBE_STEPS)
PLANE = Series("probe/plane", PROBE_STEPS)
FEATURES = Series("probe/features", PROBE_STEPS, "reals")
CHANCES = Series("probe/chances", PROBE_STEPS, "reals")
HELD_OUT = Series("probe/held_out", None, "flags")
ROWS = Series("probe/rows", None, "integers")
INPUTS = Series("probe/inputs", None)
TARGETS = Series("probe/targets", None)
THUMBNAILS = Series("probe/thumbnails", None, "reals")
GROUPS = Series("probe/groups", None, "integers")
PLANE_TARGETS = Series("probe/plane_targets", None, "reals")

MISS_PICTURES = Series("misses/pictures", None, "reals")

SORTING_STEPS = StepAxis("sorting/steps")
SORTING_COUNTS = Series("sorting/counts", SORTING_STEPS, "integers")
SORTING_MARGINS = Series("sorting/margins", SORTING_STEPS, "reals")
SORTING_GROUPS = Series("sorting/groups", SORTING_STEPS, "integers")
SORTING_LABELS = Series("sorting/labels", None, "integers")
EXAMPLE_COLUMNS = ("rows", "labels", "answers", "margins", "forgotten", "learnt", "is_wrong")

BATCH_INPUTS = Series("batch/inputs", None, "reals")
BATCH_TARGETS = Series("batch/targets", None)

LOOK_STEPS = StepAxis("looks/steps", logged=True)
HABITS = Series("looks/habits", LOOK_STEPS, "reals")
CARRIED_OVER, LEFT_OFF, OPTIMIZERS = range(3)
ROLES = Series("looks/roles", LOOK_STEPS, "integers")
FROZEN, TRAINABLE, HELD = range(3)
UNITS_BY_WEIGHT = Series("looks/units", LOOK_STEPS, "reals")
"""Format 2 has this in place of UNITS."""

INSIDE_STEPS = StepAxis("inside/steps", budget=18_000_000)
QUANTILES = Series("inside/quantiles", INSIDE_STEPS, "reals")
SIMILARITY = Series("inside/similarity", INSIDE_STEPS, "reals")
UNITS = Series("inside/units", INSIDE_STEPS, "reals")
DEAD, SATURATED = range(2)
DEAD_BELOW = {"relu": 0, "relu6": 0, "gelu": -4, "silu": -8, "mish": -8, "hardswish": -3}
SATURATED_BEYOND = {"tanh": 2.09, "sigmoid": 4.18}
"""Where the function has gone 97% of the way from its middle to a limit."""

MARK_STEPS = StepAxis("marks/steps", logged=True)
MARKS = Series("marks/text", MARK_STEPS, "text")
MEDIA_BUDGET = 10_000_000

# The two sides of a snapshot. Format 1 stores them apart, and a Run offers them so.
VALUES = Series("values", STEPS, "reals")
GRADIENTS = Series("gradients", STEPS, "reals")

IMPLIED = (
    SNAPSHOTS,
    VALUES,
    GRADIENTS,
    HAS_GRADIENT,
    STATISTICS,
    OUTPUTS,
    PLANE,
    HELD_OUT,
    ROWS,
    INPUTS,
    TARGETS,
)
"""What a file without declarations, as netviz 0.2.0 and earlier wrote them, may hold."""


def example_table(position: int, name: str) -> Series:
    """A table of one followed set: one of EXAMPLE_COLUMNS, `pictures` or `pictured_rows`."""
    return Series(
        f"examples/{position}/{name}", None, {"margins": "reals", "is_wrong": "flags"}.get(name, "numbers")
    )


def metric_tables(position: int) -> tuple[StepAxis, Series]:
    """The steps and the values of one of the header's metrics."""
    axis = StepAxis(f"metrics/{position}/steps", logged=True)
    return axis, Series(f"metrics/{position}/values", axis, "reals")
