"""The time of one training step on the CPU and on a GPU, beside a plain eager loop.

    python benchmarks/devices.py

Each figure is the best of three, in microseconds, after a warm-up and without the recorder.
"""

import time
from itertools import islice

import torch

from netviz.tasks.devices import threads_for
from netviz.tasks.options import RecordOptions
from netviz.tasks.record import prepare

SIZES = [
    {"task": "xor"},
    {"bits": 4},
    {"bits": 6},
    {"bits": 4, "hidden": (256, 256)},
    {"bits": 6, "hidden": (256, 256)},
    {"bits": 6, "hidden": (1024, 1024)},
]
SECONDS = 0.3


def eager_steps(training):
    optimizer = torch.optim.Adam(training.model.parameters(), lr=1e-3, weight_decay=1e-3)
    work = len(training.inputs) * sum(parameter.numel() for parameter in training.model.parameters())
    with threads_for(work):  # the same threads, since too many would only slow this loop down
        while True:
            optimizer.zero_grad()
            training.loss_fn(training.model(training.inputs), training.targets).backward()
            optimizer.step()
            yield


def seconds(steps, count, device):
    start = time.perf_counter()
    for _ in islice(steps, count):
        pass
    if device != "cpu":
        getattr(torch, device).synchronize()
    return time.perf_counter() - start


def microseconds(size, device, eager):
    training = prepare(RecordOptions(**size, device=device, steps=10**6))
    steps = eager_steps(training) if eager else training.steps()
    seconds(steps, 5, device)
    count = max(3, int(5 * SECONDS / seconds(steps, 5, device)))
    best = min(seconds(steps, count, device) for _ in range(3))
    steps.close()
    return best / count * 1e6


def main():
    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    devices = ["cpu", *filter(gpus.get, gpus)]
    name = torch.cuda.get_device_name() if gpus["cuda"] else "no CUDA GPU"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {name}\n")
    print("| Network | Rows |", *(f"{device}, eager | {device}, netviz |" for device in devices))
    print("|---" * (2 + 2 * len(devices)) + "|")
    for size in SIZES:
        task = prepare(RecordOptions(**size)).task
        shape = "-".join(map(str, (len(task.input_names), *task.hidden, len(task.output_names))))
        times = [microseconds(size, device, eager) for device in devices for eager in (True, False)]
        print(f"| {shape} | {len(task.inputs):,} |", *(f"{time:,.0f} |" for time in times), flush=True)


if __name__ == "__main__":
    main()
