"""When things happen in a run: the steps that numbers may be shown for, and where the action is."""

from collections.abc import Sequence

import numpy as np

from netviz.basics.arrays import Array, latest, spread
from netviz.runfile.run import Run

ENOUGH_SNAPSHOTS = 50
SAMPLES = 200


class Clock:
    """The steps at which something was recorded. It rounds a time down to one of them."""

    def __init__(self, runs: Sequence[Run], also: Sequence[int] = ()) -> None:
        ticks = [np.array(also, np.int64)]
        for run in runs:
            # With few snapshots the curves would jump, so logged steps count too.
            part = slice(-1, None) if len(run.steps) >= ENOUGH_SNAPSHOTS else slice(None)
            ticks += [run.steps, *(metric.steps[part] for metric in run.metrics.values())]
            ticks += [media.steps[part] for media in run.media.values()]
        self.ticks = np.sort(np.concatenate(ticks))
        self.first, self.last = int(self.ticks[0]), int(self.ticks[-1])

    def outruns(self, steps: Array) -> bool:
        """Whether the clock shows steps besides these."""
        return not np.isin(self.ticks, steps).all()

    def step(self, t: float) -> int:
        return int(self.ticks[max(0, latest(self.ticks, t))])


def epoch_length(runs: Sequence[Run]) -> float | None:
    """The steps in an epoch, if all the runs have the same. Their charts then count epochs."""
    length, *others = {run.header.steps_per_epoch for run in runs}
    return None if others else length


def parameter_path(run: Run) -> tuple[Array, Array]:
    """Steps, and a sample of the parameters at each, squashed so that a blow-up is not all that counts."""
    table = run.values
    snapshots, index = spread(len(table), SAMPLES), spread(table.row_shape[0], 1024)
    path = np.stack([table[snapshot].take(index) for snapshot in snapshots]).astype(float)
    finite = np.abs(path[np.isfinite(path)])
    usual = np.median(finite) if finite.size else 0
    return run.steps[snapshots], np.arctan(path / (4 * usual or 1))


def progress_made(paths: Sequence[tuple[Array, Array]], first: int, last: int) -> tuple[Array, Array]:
    """Times, and the share of all movement done by each. Each (steps, positions) path counts equally."""
    times = np.sort(np.concatenate([[first, last], *(steps for steps, _ in paths)])).clip(first, last)
    done = np.zeros(len(times))
    for steps, positions in paths:
        moves = np.nansum(np.abs(np.diff(positions.reshape(len(steps), -1), axis=0)), axis=1)
        if moves.any():
            done += np.interp(times, steps, np.cumulative_sum(moves, include_initial=True) / moves.sum())
    return times.astype(float), done - done[0]
