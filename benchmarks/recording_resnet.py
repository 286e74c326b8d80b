"""What recording adds to ResNet-18's training.

python benchmarks/recording_resnet.py [STEPS]

The trainings take turns step by step, so that a machine whose speed drifts slows them all alike. Each one's
time runs from making the recorder to the finished file.
"""

import sys
from tempfile import TemporaryDirectory

import torch
from measuring import in_turns
from torch.nn.functional import cross_entropy

import netviz
from examples.resnet import ResNet18


def training(path, steps, probe):
    x, y = torch.randn(4096, 1, 28, 28), torch.randint(10, (4096,))
    model = ResNet18()
    optimizer = torch.optim.Adam(model.parameters())
    yield
    keywords = {"probe": (x, y), "loss_fn": cross_entropy} if probe else {}
    rec = path and netviz.Recorder(model, path=path, **keywords)
    for batch in torch.randint(len(x), (steps, 64)):
        optimizer.zero_grad()
        loss = cross_entropy(model(x[batch]), y[batch])
        loss.backward()
        optimizer.step()
        if rec:
            rec.log(loss=loss)
        yield
    if rec:
        rec.close()
    yield


def main(steps=2000):
    with TemporaryDirectory() as folder:
        ways = {
            "training alone": training(None, steps, False),
            "netviz": training(f"{folder}/a.npz", steps, False),
            "netviz, probe and features": training(f"{folder}/b.npz", steps, True),
        }
        seconds = in_turns(ways, steps + 1)
    for name, total in seconds.items():
        print(f"{name:28}{total:8.1f} s {total / seconds['training alone'] - 1:7.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
