"""How all_tables2.npz was made, with the netviz of commit 80c77f3 first on the path.

python record_all_tables.py all_tables2.npz
"""

import sys

import torch
from torch import nn

import netviz

STEPS, RATE = 4, 0.5
X = torch.arange(24).reshape(12, 2) % 7 / 4 - 0.75
Y = torch.arange(12) % 3


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3))


def images(step):
    return (torch.arange(2 * 6 * 6).reshape(2, 1, 6, 6) + step) % 2


if __name__ == "__main__":
    from netviz.recording.capture import subset  # where the released commit has it

    subset.WHOLE = subset.BUDGET = 120  # so that a small file has layers that are stored in part
    model, loss_fn = network(), nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    probe = netviz.Probe(X, Y, held_out=torch.arange(12) >= 9)
    with netviz.Recorder(model, optimizer, sys.argv[1], every=2, probe=probe, loss_fn=loss_fn) as rec:
        for step in range(1, STEPS + 1):
            optimizer.zero_grad()
            loss = loss_fn(model(X[:9]), Y[:9])
            loss.backward()
            optimizer.step()
            rec.log(loss=loss, warmth=step / 8, story=netviz.Text(f"Step {step}, 第{step}步"))
            rec.log(samples=netviz.Images(images(step)), cloud=netviz.Points(X + step, labels=Y))
            if step == 2:
                rec.mark("halfway")
