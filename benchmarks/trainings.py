"""Short real trainings for the benchmarks to draw."""

from itertools import pairwise

import torch
from torch import nn

import netviz


def train(path, model, shape, steps=600, every=None, logs_per_step=1):
    """Learn to tell ten noisy prototypes apart."""
    prototypes = torch.randn(10, *shape)

    def batch(size):
        classes = torch.randint(10, (size,))
        return prototypes[classes] + 2 * torch.randn(size, *shape), classes

    optimizer, loss_fn = torch.optim.Adam(model.parameters(), 2e-3), nn.CrossEntropyLoss()
    with netviz.Recorder(model, optimizer, path=path, every=every, probe=batch(256), loss_fn=loss_fn) as rec:
        for _ in range(steps):
            x, y = batch(32)
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            for noise in torch.rand(logs_per_step).tolist():
                rec.log(loss=loss.item() * (1 + noise * (logs_per_step > 1)))


def mlp(path, widths, **settings):
    torch.manual_seed(0)
    layers = [part for a, b in pairwise(widths) for part in (nn.Linear(a, b), nn.ReLU())]
    train(path, nn.Sequential(*layers[:-1]), widths[:1], **settings)


def cnn(path, steps=150):
    torch.manual_seed(0)
    features = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10)]
    train(path, nn.Sequential(*features, *head), (1, 28, 28), steps=steps)
