"""What recording costs a training loop, beside the usual ways of keeping its weights.

    python benchmarks/recording.py [adder 784-256-128-10 cnn 100M] [--device cuda] [--rounds 7] [--threads 1]

Every way runs once in each round, and the median round counts. Their order is shuffled, as memory that
the way before has just freed may be quicker to fill. The time is the whole of it, from making the recorder to
the finished file. TensorBoard's way needs `pip install tensorboard`.
"""

import argparse
import copy
import importlib.util
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

import netviz

EVERY = 10


def adder():
    pairs = torch.arange(256)
    bits = lambda numbers, width: (numbers[:, None] >> torch.arange(width) & 1).float()  # noqa: E731
    model = nn.Sequential(nn.Linear(8, 8), nn.Sigmoid(), nn.Linear(8, 5), nn.Sigmoid())
    return model, bits(pairs, 8), bits(pairs % 16 + pairs // 16, 5), nn.MSELoss(), 256, 3000


def images(model, shape, steps):
    return model, torch.randn(10_000, *shape), torch.randint(10, (10_000,)), nn.CrossEntropyLoss(), 64, steps


def mlp():
    layers = (nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    return images(nn.Sequential(*layers), (784,), 2000)


def cnn():
    features = (nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2))
    head = (nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10))
    return images(nn.Sequential(*features, *head), (1, 28, 28), 300)


def large():
    hidden = [part for _ in range(6) for part in (nn.Linear(4096, 4096), nn.ReLU())]
    return images(nn.Sequential(*hidden, nn.Linear(4096, 10)), (4096,), 300)


@contextmanager
def nothing(model, optimizer, folder, probe):
    yield lambda step, loss: None


@contextmanager
def deep_copies(model, optimizer, folder, probe):
    states, losses = [], []

    def keep(step, loss):
        losses.append(loss.detach())
        if step % EVERY == 0:
            states.append(copy.deepcopy(model.state_dict()))

    yield keep
    torch.save({"states": states, "losses": torch.stack(losses)}, folder / "states.pt")


@contextmanager
def plain_writes(model, optimizer, folder, probe):
    """The least that keeping weights and gradients on disk can cost: no copy, checksum, index or loss."""

    def write(step, loss):
        for weight in model.parameters() if step % EVERY == 0 else ():
            file.writelines(tensor.detach().cpu().numpy() for tensor in (weight, weight.grad))

    with (folder / "bytes").open("wb") as file:
        yield write


@contextmanager
def histograms(model, optimizer, folder, probe):
    from torch.utils.tensorboard import SummaryWriter

    def write(step, loss):
        writer.add_scalar("loss", loss.item(), step)
        for name, tensor in model.named_parameters() if step % EVERY == 0 else ():
            writer.add_histogram(name, tensor, step)

    with SummaryWriter(folder) as writer:
        yield write


def recorder(every, probing):
    @contextmanager
    def way(model, optimizer, folder, probe):
        with netviz.Recorder(
            model, optimizer, folder / "run.npz", every=every, **probe if probing else {}
        ) as rec:
            yield lambda step, loss: rec.log(loss=loss)

    return way


CASES = {"adder": adder, "784-256-128-10": mlp, "cnn": cnn, "100M": large}
WAYS = {
    "training alone": nothing,
    "deepcopy(state_dict())": deep_copies,
    "plain file.write": plain_writes,
    "TensorBoard histograms": histograms,
    "netviz, every=10": recorder(EVERY, False),
    "netviz, every=10, probe": recorder(EVERY, True),
    "netviz, defaults": recorder(None, False),
    "netviz, defaults, probe": recorder(None, True),
}


def seconds(case, way, device):
    """Wall time in all, wall time until the last step, and the processor time of all threads."""
    torch.manual_seed(0)
    model, x, y, loss_fn, batch, steps = case()
    model, x, y = model.to(device), x.to(device), y.to(device)
    optimizer = torch.optim.Adam(model.parameters())
    batches = [(x[n : n + batch], y[n : n + batch]) for n in range(0, len(x) - batch + 1, batch)]
    with tempfile.TemporaryDirectory() as folder:
        wall, processor = time.perf_counter(), time.process_time()
        with way(model, optimizer, Path(folder), {"probe": (x, y), "loss_fn": loss_fn}) as after_step:
            for step in range(steps):
                inputs, targets = batches[step % len(batches)]
                optimizer.zero_grad()
                loss = loss_fn(model(inputs), targets)
                loss.backward()
                optimizer.step()
                after_step(step + 1, loss)
            loss.item()  # waits for the device
            loop = time.perf_counter() - wall
        return time.perf_counter() - wall, loop, time.process_time() - processor


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:2], help=f"any of {', '.join(CASES)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for torch")
    parser.add_argument("--without", nargs="*", default=[], help="leave out the ways that hold these words")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    without = given.without + ["TensorBoard"] * (importlib.util.find_spec("tensorboard") is None)
    ways = {name: way for name, way in WAYS.items() if not any(word in name for word in without)}

    print(f"torch {torch.__version__}, {given.device}, {torch.get_num_threads()} threads")
    for title in given.cases:
        rounds = [
            {
                name: seconds(CASES[title], ways[name], given.device)
                for name in random.sample(list(ways), len(ways))
            }
            for _ in range(given.rounds)
        ]
        print(f"\n{title:26}  seconds  overhead     middle half  before closing  processor")
        for name in ways:
            added = np.array([np.divide(r[name], r["training alone"]) - 1 for r in rounds])
            wall, loop, processor = np.median(added, axis=0)
            spread = "{:.0%} to {:.0%}".format(*np.quantile(added[:, 0], (0.25, 0.75)))
            total = np.median([r[name][0] for r in rounds])
            print(f"{name:26}{total:9.2f}{wall:10.1%}{spread:>16}{loop:16.1%}{processor:11.1%}", flush=True)


if __name__ == "__main__":
    main()
