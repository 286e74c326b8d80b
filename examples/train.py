"""An ordinary PyTorch script, which knows nothing of netviz. It learns which points lie outside a circle.

netviz run examples/train.py --epochs 10
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--lr", type=float, default=0.02)
args = parser.parse_args()

torch.manual_seed(0)
x = torch.randn(1000, 2)
y = (x.norm(dim=1) > 1.2).long()
y[:3] = 1 - y[:3]  # three wrong labels, for `netviz examples` to find
train_loader = DataLoader(TensorDataset(x[:800], y[:800]), batch_size=32, shuffle=True)
x_val, y_val = x[800:], y[800:]

model = nn.Sequential(nn.Linear(2, 12), nn.ReLU(), nn.Linear(12, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
criterion = nn.CrossEntropyLoss()

for epoch in range(1, args.epochs + 1):
    model.train()
    for points, labels in train_loader:
        optimizer.zero_grad()
        criterion(model(points), labels).backward()
        optimizer.step()

    model.eval()
    with torch.no_grad():
        val_loss = criterion(model(x_val), y_val)
    print(f"epoch {epoch}: val loss {val_loss:.3f}")
