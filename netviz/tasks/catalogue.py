"""From the user's options to a task that is ready to train."""

from collections.abc import Callable

from netviz.tasks import logic, neurons, shapes
from netviz.tasks.devices import find_device
from netviz.tasks.options import BITS, RecordOptions
from netviz.tasks.table import standardised, table_task
from netviz.tasks.task import Task, held_out_rows
from netviz.tasks.training import Training


def prepare(options: RecordOptions) -> Training:
    """Everything that can be wrong with the options fails here, before any file is touched."""
    device = find_device(options.device)
    if options.data and options.target is not None:
        task = table_task(options.data, options.target)
    else:
        task = _built_in(options)
    held_out = held_out_rows(task.targets, options.holdout, options.seed)
    if options.data:
        task = standardised(task, ~held_out)
    return Training(task.given(options), held_out, options.seed, device)


def _built_in(options: RecordOptions) -> Task:
    tasks: dict[str, Callable[[], Task]] = {
        "adder": lambda: logic.adder(options.bits or BITS),
        "xor": logic.xor,
        "perceptron": lambda: neurons.perceptron(outputs=1),
        "multi-perceptron": lambda: neurons.perceptron(outputs=2),
        "chain": neurons.chain,
        "circle": shapes.circle,
        "spiral": shapes.spiral,
        "moons": shapes.moons,
        "blobs": shapes.blobs,
        "wave": shapes.wave,
    }
    return tasks[options.name]()
