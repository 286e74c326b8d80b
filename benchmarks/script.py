"""What `netviz run` adds to an ordinary script: whole processes, taking turns.

    python benchmarks/script.py [REPEATS] [EPOCHS]

The script trains 784-256-128-10 with Adam on 10,000 rows in batches of 64, and evaluates 2,000 each epoch.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import NETVIZ, measure, report

SCRIPT = """
import sys, torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
y = torch.randint(10, (12_000,))
shapes = F.interpolate(torch.rand(10, 1, 5, 5), 28, mode="bilinear")
x = (shapes[y] + F.interpolate(torch.randn(12_000, 1, 7, 7), 28, mode="bilinear")).flatten(1)
training = DataLoader(TensorDataset(x[:10_000], y[:10_000]), 64, shuffle=True)
held_out = DataLoader(TensorDataset(x[10_000:], y[10_000:]), 500)
model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
for epoch in range(int(sys.argv[1])):
    for x, y in training:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    with torch.no_grad():
        print("accuracy", sum((model(x).argmax(1) == y).sum().item() for x, y in held_out) / 2000)
"""


def main(repeats=5, epochs=10):
    with TemporaryDirectory() as folder:
        script, run = Path(folder, "train.py"), Path(folder, "run.npz")
        script.write_text(SCRIPT)
        commands = {
            "netviz run": [*NETVIZ, "run", "-o", run, "--overwrite", script, str(epochs)],
            "alone": [sys.executable, script, str(epochs)],
        }
        found = measure(commands, repeats, run)
        report(
            f"{157 * epochs:,} steps", {"alone": (*found["alone"][:2], 0), "netviz run": found["netviz run"]}
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
