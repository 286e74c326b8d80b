"""Training a task under the public Recorder, as any user would."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from netviz.basics.console import progress
from netviz.errors import NetvizError
from netviz.recorder import Recorder
from netviz.recording.probe.probe import Probe
from netviz.runfile.loading import last_step
from netviz.tasks.built_in import built_in_task
from netviz.tasks.devices import find_device
from netviz.tasks.options import RecordOptions
from netviz.tasks.outcome import advice, closing_line
from netviz.tasks.table import standardised, table_task
from netviz.tasks.task import held_out_rows
from netviz.tasks.training import Training


def prepare(options: RecordOptions) -> Training:
    """Set up a training. All that can be wrong with the options fails here, before any file is touched."""
    device = find_device(options.device)
    if options.data and options.target is not None:
        task = table_task(options.data, options.target, options.ignore, options.keep, options.encoding)
    else:
        task = built_in_task(options)
    share = task.holdout if options.holdout is None else options.holdout
    held_out = held_out_rows(task.targets, share, options.seed)
    if options.data:
        task = standardised(task, ~held_out)
    return Training(task.given(options), held_out, options.seed, device)


def record_task(
    options: RecordOptions,
    path: Path,
    *,
    command: str | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
    diagnose: Callable[[Path], object] = lambda path: None,
) -> bool:
    """Train, write the run to `path`, and `say` how it went. False if Ctrl-C cut it short.

    `diagnose` gets the run if the task was not solved.
    """
    if options.data and options.data.exists() and path.exists() and path.samefile(options.data):
        raise NetvizError(
            f"{path} is the table to learn from. Write the run to another name, such as run.npz."
        )
    training = prepare(options)
    task = training.task
    for note in task.notes:
        say(note)
    steps = 0
    finished = False
    try:
        with (
            Recorder(
                training.model,
                path=path,
                every=options.every,
                probe=_probe(training),
                loss_fn=training.loss_fn,
                title=task.title,
                config=_config(training, options, command),
                overwrite=overwrite,
                listen=False,  # the probe has every example
            ) as recorder,
            _deferred_ctrl_c() as interrupted,
        ):
            bar = progress(range(task.recipe.most_steps), "Training", "step")
            for _ in zip(training.steps(), bar, strict=False):
                recorder.step()
                steps += 1
                if interrupted.is_set():
                    raise KeyboardInterrupt
        finished = True
    except KeyboardInterrupt:
        if not steps:
            raise
    say(("" if finished else "Interrupted. ") + closing_line(training, steps))
    if last_step(recorder.path) != steps or not recorder.path.exists():  # the recorder has warned why
        raise NetvizError(f"Could not finish writing {path}.")
    if finished and (remedy := advice(training, options)):
        say(remedy)
        if task.hidden or options.name != "xor":  # whose cause has just been said
            diagnose(recorder.path)
    return finished


def _probe(training: Training) -> Probe:
    task = training.task
    return Probe(
        training.inputs,
        training.targets,
        kind=task.kind,
        held_out=training.held_out,
        input_names=task.input_names or None,
        output_names=task.output_names,
        noun=task.noun,
        **task.labels,
    )


def _config(training: Training, options: RecordOptions, command: str | None) -> dict[str, Any]:
    task, recipe = training.task, training.task.recipe
    settings = asdict(options) | {
        "task": options.name,
        "data": options.data and str(options.data),
        "ignore": list(options.ignore) or None,
        "keep": list(options.keep) or None,
        "holdout": task.holdout if options.holdout is None else options.holdout,
        "hidden": list(task.hidden),
        "activation": task.activation,
        "optimizer": recipe.optimizer,
        "lr": recipe.lr,
        "betas": list(recipe.betas) if recipe.optimizer == "adam" else None,
        "weight_decay": recipe.weight_decay,
        "schedule": "annealed" if recipe.anneal else "constant",
        "steps": recipe.steps if recipe.exact else f"until solved, at most {recipe.most_steps}",
        "batch_size": training.batch_size,
        "command": command,
    }
    return {name: value for name, value in settings.items() if value is not None}


@contextmanager
def _deferred_ctrl_c() -> Iterator[threading.Event]:
    """Note Ctrl-C instead of raising it, so that the last snapshot never holds half a step."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
