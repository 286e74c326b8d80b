"""How the runs in this folder were made, with a released commit's netviz first on the path.

python record.py finished2.npz; python record.py killed2.npz
"""

import os
import sys
import time

import torch
from torch import nn

import netviz

STEPS = 12
X = torch.linspace(-1, 1, 24).reshape(8, 3).sin()
Y = torch.arange(8) % 2


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def train(path, model, steps, **keywords):
    """Returns the recorder, still open."""
    optimizer, loss_fn = torch.optim.SGD(model.parameters(), lr=0.5), nn.CrossEntropyLoss()
    rec = netviz.Recorder(model, optimizer, path, every=1, probe=(X, Y), loss_fn=loss_fn, **keywords)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_fn(model(X), Y)
        loss.backward()
        optimizer.step()
        rec.log(loss=loss)
    return rec


if __name__ == "__main__":
    rec = train(sys.argv[1], network(), STEPS)
    if sys.argv[1].startswith("killed"):
        time.sleep(2)
        os._exit(1)
    rec.close()
