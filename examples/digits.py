"""Record your own model: a small MLP on handwritten digits. Needs scikit-learn, for its copy of the data.

The digits are E. Alpaydin and C. Kaynak's, from the UCI Machine Learning Repository.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn

import netviz

torch.manual_seed(0)
digits = load_digits()
x, y = torch.tensor(digits.images / 16).float(), torch.tensor(digits.target)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x[:1400], y[:1400]), 64, shuffle=True)

model = nn.Sequential(
    nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)
)
optimizer, criterion = torch.optim.Adam(model.parameters(), lr=3e-3), nn.CrossEntropyLoss()

rec = netviz.Recorder(
    model,
    optimizer,
    "outputs/digits.npz",
    probe=(x[1400:], y[1400:]),
    loss_fn=criterion,
    title="Handwritten digits",
)
for _ in range(20):
    for images, labels in loader:
        optimizer.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimizer.step()
        rec.log(loss=loss)
rec.close()
