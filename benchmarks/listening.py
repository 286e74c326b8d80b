"""What listening costs: in time on a 784-256-128-10 loop, and in memory over a long run and a sweep.

    python benchmarks/listening.py time [EPOCHS]
    python benchmarks/listening.py memory [STEPS]
    python benchmarks/listening.py sweep

`time` keeps three trainings going by turns, an epoch and its evaluation at a time: alone, recorded without
listening, and recorded. It counts the processor time of all threads. The first epochs, in which every batch
is followed, are given apart from the median of the later ones.
"""

import random
import subprocess
import sys
from contextlib import nullcontext
from multiprocessing import Pipe, Process
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import netviz

FIRST_EPOCHS = 4
SWEEP = """
import torch
for trial in range(12):
    model = torch.nn.Linear(2000, 2000)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(3):
        optimizer.zero_grad(); model(torch.ones(4, 2000)).mean().backward(); optimizer.step()
    print(int(open("/proc/self/statm").read().split()[1]) * 4096 // 10**6, end=" MB ")
"""


def trainer(listen, path, pipe):
    """In a process of its own, as listeners hear all of theirs."""
    torch.set_num_threads(1)
    x, y = torch.randn(14_000, 784), torch.randint(10, (14_000,))
    sets = [
        DataLoader(TensorDataset(x[rows], y[rows]), 64, True) for rows in (slice(12_000), slice(12_000, None))
    ]
    data, held_out = sets if pipe.recv() else map(list, sets)
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), 1e-5)
    with (
        nullcontext() if listen is None else netviz.Recorder(model, path=path, overwrite=True, listen=listen)
    ):
        start = process_time()
        while pipe.recv():
            for x, y in data:
                optimizer.zero_grad()
                F.cross_entropy(model(x), y).backward()
                optimizer.step()
            with torch.no_grad():
                sum(F.cross_entropy(model(x), y) for x, y in held_out)
            pipe.send(process_time() - start)
            start = process_time()


def time(folder, epochs="60"):
    for title, has_loader in (("a DataLoader", True), ("ready batches", False)):
        pipes = {listen: Pipe() for listen in (None, False, True)}
        workers = [Process(target=trainer, args=(way, folder / f"{way}.npz", pipes[way][1])) for way in pipes]
        for worker, (pipe, _) in zip(workers, pipes.values(), strict=True):
            worker.start()
            pipe.send(has_loader)
        found = []
        for _ in range(int(epochs)):
            took = {}
            for way in random.sample(list(pipes), len(pipes)):
                pipes[way][0].send(True)
                took[way] = pipes[way][0].recv()
            found.append((took[True] - took[False]) / took[None])
        for worker, (pipe, _) in zip(workers, pipes.values(), strict=True):
            pipe.send(False)
            worker.join()
        low, middle, high = np.quantile(found[FIRST_EPOCHS:], (0.25, 0.5, 0.75))
        first = ", ".join(f"{share:+.0%}" for share in found[:FIRST_EPOCHS])
        print(f"{title}: {first}, and then {middle:+.1%} (middle half {low:+.1%} to {high:+.1%})")


def memory(folder, steps="1000000"):
    model, held_out = nn.Linear(4, 2), torch.randn(32, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, path=folder / "run.npz"):
        for step in range(1, int(steps) + 1):
            x = torch.randn(8, 4)
            optimizer.zero_grad()
            F.cross_entropy(model(x), (x[:, 0] > 0).long()).backward()
            optimizer.step()
            if step % 100 == 0:
                with torch.no_grad():
                    F.cross_entropy(model(held_out), (held_out[:, 0] > 0).long())
            if step % (int(steps) // 10) == 0:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                print(f"step {step:,}: {pages * 4096 / 1e6:.1f} MB", flush=True)


def sweep(folder):
    """The memory after each of twelve models of 16 MB."""
    (folder / "sweep.py").write_text(SWEEP)
    for title, command in (("alone", []), ("netviz run", ["-m", "netviz", "run"])):
        done = subprocess.run(
            [sys.executable, *command, "sweep.py"], cwd=folder, capture_output=True, text=True
        )
        print(f"{title:12}{done.stdout}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with TemporaryDirectory() as name:
        {"time": time, "memory": memory, "sweep": sweep}[sys.argv[1]](Path(name), *sys.argv[2:])
