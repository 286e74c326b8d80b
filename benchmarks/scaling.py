"""How the time grows with ten times the layers, logged images, checkpoints or probe rows.

python benchmarks/scaling.py

Times are taken inside one process, since imports would hide any growth.
"""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
from torch import nn

import netviz


def network(depth, width=32):
    layers = [part for _ in range(depth) for part in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(width, 10))


def train(model, steps=50, rows=256, each_step=lambda rec: None):
    x, y, loss_fn = torch.randn(rows, 32), torch.randint(10, (rows,)), nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, probe=netviz.Probe(x, y, rows=rows), loss_fn=loss_fn, overwrite=True) as rec:
        for _ in range(steps):
            optimizer.zero_grad()
            loss_fn(model(x[:64]), y[:64]).backward()
            optimizer.step()
            each_step(rec)


def layers(count):
    return lambda: train(network(count))


def logged_images(count):
    images = torch.rand(16, 3, 32, 32)
    return lambda: train(network(1), count, each_step=lambda rec: rec.log(samples=netviz.Images(images)))


def checkpoints(count):
    Path(f"saved-{count}").mkdir()
    for step in range(count):
        torch.save(network(4, 256).state_dict(), f"saved-{count}/{step}.pt")
    return lambda: netviz.from_checkpoints(f"saved-{count}", overwrite=True)


def probe_rows(count):
    return lambda: train(network(2), rows=count)


# Past 236 of these layers, a model is stored in part: the second case crosses that line.
CASES = [
    (layers, 20),
    (layers, 50),
    (layers, 250),
    (logged_images, 200),
    (checkpoints, 50),
    (probe_rows, 2000),
]


def seconds(make):
    works = {
        "record": make,
        "check": lambda: netviz.check("run.npz"),
        "film": lambda: netviz.render("run.npz", "a.mp4"),
        "page": lambda: netviz.report("run.npz", "a.html", duration=1),
    }
    found = {}
    for name, work in works.items():
        start = perf_counter()
        work()
        found[name] = perf_counter() - start
    return found


def main():
    with TemporaryDirectory() as folder, chdir(folder):
        seconds(layers(2))
        for case, count in CASES:
            small, large = (seconds(case(size)) for size in (count, 10 * count))
            cells = (
                f"{name} {small[name]:.2f} → {large[name]:.2f} s ({large[name] / small[name]:.1f}×)"
                for name in small
            )
            print(
                f"{count:,} → {10 * count:,} {case.__name__.replace('_', ' ')}: {', '.join(cells)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
