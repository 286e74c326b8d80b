"""Well-known models, and a short training loop for any of them."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

import netviz


def mlp(*sizes, activation=nn.ReLU):
    layers = [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


class Net(nn.Module):
    """A model from its parts and its forward pass."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.run(self, *args, **kwargs)


class Quickstart(nn.Module):
    def __init__(self):
        super().__init__()
        self.flatten = nn.Flatten()
        self.linear_relu_stack = mlp(784, 512, 512, 10)

    def forward(self, x):
        return self.linear_relu_stack(self.flatten(x))


class MnistCnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 3), nn.Conv2d(32, 64, 3)
        self.dropout1, self.dropout2 = nn.Dropout(0.25), nn.Dropout(0.5)
        self.fc1, self.fc2 = nn.Linear(9216, 128), nn.Linear(128, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv2(F.relu(self.conv1(x)))), 2)
        x = F.relu(self.fc1(torch.flatten(self.dropout1(x), 1)))
        return F.log_softmax(self.fc2(self.dropout2(x)), dim=1)


class ResidualMlp(nn.Module):
    def __init__(self, inputs=64, width=32, depth=3):
        super().__init__()
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(mlp(width, width, width) for _ in range(depth))
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        shortcut = (
            (nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs)) if stride > 1 else ()
        )
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += self.downsample(x)
        return self.relu(out)


def resnet18(width=64):
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
    model.relu, model.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    for n, (a, b) in enumerate(((1, 1), (1, 2), (2, 4), (4, 8)), 1):
        stage = nn.Sequential(BasicBlock(a * width, b * width), BasicBlock(b * width, b * width))
        model.add_module(f"layer{n}", stage)
    model.avgpool, model.flatten, model.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 10)
    return model


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.fc = nn.LSTM(8, 32, 2, batch_first=True), nn.Linear(32, 10)

    def forward(self, rows):
        return self.fc(self.lstm(rows)[0][:, -1])


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.top, self.bottom, self.trunk = nn.Linear(32, 12), nn.Linear(32, 8), nn.Linear(20, 16)
        self.digit, self.parity = nn.Linear(16, 10), nn.Linear(16, 2)

    def forward(self, upper, lower):
        both = torch.cat([self.top(upper).relu(), self.bottom(lower).relu()], dim=1)
        features = self.trunk(both).relu()
        return self.digit(features), self.parity(features)


def any_loss(outputs):
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return sum((output.float() - 1).square().mean() for output in outputs)


def train(model, optimizer, steps, *args, recorder=None, **kwargs):
    for _ in range(steps):
        optimizer.zero_grad()
        loss = any_loss(model(*args, **kwargs))
        loss.backward()
        optimizer.step()
        if recorder:
            recorder.log(loss=loss)


def record(path, model, *args, steps=2, keywords=None, **options):
    """Train on these inputs for a few steps, and load the run."""
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(model, optimizer, path, **options) as recorder:
        train(model, optimizer, steps, *args, recorder=recorder, **keywords or {})
    return netviz.load(path)


def connections(run):
    """Each edge in words: `a > b`, `a + b` for a skip, then `?` for mixed units, or offset and span."""
    names = [node.name for node in run.header.nodes]
    return {
        f"{names[e.source]} {'+' if e.kind == 'skip' else '>'} {names[e.target]}"
        + (" ?" if e.offset is None else "" if (e.offset, e.span) == (0, 1) else f" {e.offset}:{e.span}")
        for e in run.header.edges
    }
