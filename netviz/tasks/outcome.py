"""Saying how a training ended."""

import numpy as np

from netviz.basics.messages import counted, keyword
from netviz.tasks.options import RecordOptions
from netviz.tasks.training import Training


def closing_line(training: Training, steps: int) -> str:
    """The result in a sentence, such as "256 of 256 training sums right after 1,500 steps"."""
    after = f"after {counted(steps, 'step')}"
    if _diverged(training):
        return f"Training diverged: {after}, the outputs are no longer numbers."
    splits = [False, True] if training.held_out.any() else [False]
    results = " and ".join(_result(training, held_out) for held_out in splits)
    return f"{results[0].upper()}{results[1:]} {after}."


def _diverged(training: Training) -> bool:
    return not np.isfinite(training.outputs()).all()


def _result(training: Training, held_out: bool) -> str:
    task, score = training.task, training.score(held_out)
    examples = f"{score.rows:,} {'held-out' if held_out else 'training'} {task.noun}"
    if task.kind != "values":
        return f"{round(score.share * score.rows):,} of {examples} right"
    error = f"{score.error:,.0f}" if 100 <= score.error < 1e12 else f"{score.error:.3g}"
    if score.rows == 1:
        return f"an error of {error} on the {'held-out' if held_out else 'training'} example"
    return f"an RMS error of {error} (R² {score.share:.3f}) on {examples}"


def advice(training: Training, options: RecordOptions) -> str | None:
    """What to try next, if the run failed."""
    task = training.task
    if _diverged(training):
        return f"Try a lower {keyword('lr')} or another {keyword('seed')}."
    if training.is_running_away():
        return f"The error has grown, so the steps overshoot. Try a lower {keyword('lr')}."
    if options.name == "xor" and not task.hidden:
        return f"Not solved: no straight line parts XOR's corners. It needs {keyword('hidden', 2)}."
    if options.name == "line" and not task.hidden:
        if training.solved():
            return None
        return f"Not there yet. Try more {keyword('steps')} or another {keyword('lr')}."
    longer = "" if options.steps is None else f"more {keyword('steps')}, "
    remedies = f"Try {longer}another {keyword('seed')} or a wider {keyword('hidden')}"
    if options.optimizer or options.lr is not None:
        remedies += f", or leave out {keyword('optimizer')} and {keyword('lr')}"
    if task.goal is not None:
        return None if training.solved() else f"Not solved. {remedies}."
    targets = task.targets[training.rows]
    guessing = np.bincount(targets).max() / len(targets) if task.kind == "classes" else 0.01
    return None if training.score().share > guessing else f"That is no better than guessing. {remedies}."
