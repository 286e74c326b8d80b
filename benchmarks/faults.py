"""Short trainings on handwritten digits, with a fault planted in them or with a harmless oddity."""

from dataclasses import dataclass
from math import cos, pi

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

import netviz

FAMILIES = ("mlp", "cnn", "recurrent", "residual", "attention")


@dataclass
class Training:
    """An ordinary one, unless something is changed."""

    family: str
    seed: int
    width: int
    sgd: bool
    batch: int
    steps: int = 400
    rate: float = 1
    """Times the usual learning rate."""
    activation: type = nn.ReLU
    depth: int = 2
    scale: float = 1
    rows: int = 1300
    wrong_labels: float = 0
    dropout: float = 0.1
    decay: float = 0
    smoothing: float = 0
    accumulate: int = 1
    schedule: str = ""
    twist: str = ""


class Branch(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Net(nn.Module):
    def __init__(self, t):
        super().__init__()
        w, self.t = t.width, t

        def repeated(make):
            return [part for _ in range(t.depth) for part in make()]

        if t.family == "mlp":
            first, body = nn.Linear(64, w), repeated(lambda: (t.activation(), nn.Linear(w, w)))
        elif t.family == "cnn":
            first = nn.Sequential(nn.Unflatten(1, (1, 8, 8)), nn.Conv2d(1, 8, 3, padding=1))
            body = repeated(lambda: (t.activation(), nn.Conv2d(8, 8, 3, padding=1)))
            body += [t.activation(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, w)]
        elif t.family == "residual":
            first = nn.Linear(64, w)
            body = repeated(
                lambda: [Branch(nn.BatchNorm1d(w), nn.Linear(w, w), t.activation(), nn.Linear(w, w))]
            )
        elif t.family == "recurrent":
            first, body = (nn.LSTM if t.seed % 2 else nn.GRU)(8, w, batch_first=True), [nn.Linear(w, w)]
        else:
            first, self.places = nn.Linear(8, w), nn.Parameter(torch.randn(8, w) / 4)
            layer = nn.TransformerEncoderLayer(w, 2, 2 * w, t.dropout, batch_first=True, norm_first=True)
            body = [layer, nn.Flatten(), nn.Linear(8 * w, w)]
        self.first, self.body = first, nn.Sequential(*body)
        self.head = nn.Sequential(t.activation(), nn.Dropout(t.dropout), nn.Linear(w, 10))

    def forward(self, x):
        family, twist = self.t.family, self.t.twist
        x = x / self.t.scale if twist == "scales itself" else x
        x = self.first(x.view(-1, 8, 8) if family in ("recurrent", "attention") else x)
        x = x[0][:, -1] if family == "recurrent" else x + self.places if family == "attention" else x
        x = self.head(self.body(x.detach() if twist == "detach" else x))
        return x.softmax(1) if twist == "softmax" else x.sigmoid() if twist == "sigmoid" else x


@torch.no_grad()
def set_up(model, twist):
    layers = [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    for layer in layers:
        if twist in ("zeros", "constant"):
            layer.weight.fill_(0.02 * (twist == "constant"))
            layer.bias.zero_()
        elif twist == "large weights":
            layer.weight.normal_(0, 3)
        elif twist == "small weights":
            layer.weight.normal_(0, 0.02)
    if twist == "negative biases":
        layers[-2].bias.fill_(-8)
    if twist == "a few dead":
        layers[-2].bias[: len(layers[-2].bias) // 4] = -20
    if twist == "zero start":
        for layer in [m[-1] for m in model.modules() if isinstance(m, Branch)] or layers[-1:]:
            layer.weight.zero_()
    model.first.requires_grad_(twist not in ("frozen", "thawed"))


def share(schedule, done):
    """Of the learning rate."""
    if schedule == "warm-up":
        return min(1, 2 * done + 0.001)
    if schedule == "restarts":
        return 1 + cos(pi * (done * 3.1 % 1))
    return 1000 if schedule == "jump" and done > 0.6 else 1


def train(t, path):
    torch.manual_seed(t.seed)
    digits, order = load_digits(), torch.randperm(1797)
    x, y = torch.tensor(digits.data / 16 * t.scale).float()[order], torch.tensor(digits.target)[order]
    wrong = int(t.wrong_labels * t.rows)
    y[:wrong] = torch.randint(10, (wrong,))
    if t.twist == "missing value":
        x[7, 20] = torch.nan
    model = Net(t)
    set_up(model, t.twist)
    held = (
        [*model.body.parameters(), *model.head.parameters()] if t.twist == "left out" else model.parameters()
    )
    rate = t.rate * (0.05 if t.sgd else 0.003)
    if t.sgd:
        optimizer = torch.optim.SGD(held, rate, 0.9, weight_decay=t.decay / 100)
    else:
        optimizer = torch.optim.AdamW(held, rate, weight_decay=t.decay)
    loss_fn = nn.CrossEntropyLoss(label_smoothing=t.smoothing)
    # Every other training does without a probe, unless its fault shows only there.
    probed = t.seed % 2 or t.wrong_labels or t.twist in ("negative biases", "large weights")
    probe = {"probe": (x[1300:], y[1300:]), "loss_fn": loss_fn} if probed else {}
    with netviz.Recorder(model, path=path, overwrite=True, **probe) as rec:
        for step in range(t.steps):
            optimizer.param_groups[0]["lr"] = rate * share(t.schedule, step / t.steps)
            if t.twist == "thawed" and step == t.steps // 2:
                model.requires_grad_()
            if t.twist == "frozen norm" and step >= t.steps // 3:
                for module in model.modules():
                    if isinstance(module, nn.BatchNorm1d):
                        module.eval()
            if t.twist != "never cleared" and (t.twist != "cleared by epoch" or step % 40 == 0):
                optimizer.zero_grad(set_to_none=t.twist != "zeroed in place")
            for _ in range(t.accumulate):
                rows = torch.arange(t.rows) if t.twist == "full batch" else torch.randint(t.rows, (t.batch,))
                labels = y[rows.roll(1)] if t.twist == "misaligned" else y[rows]
                loss = loss_fn(model(x[rows]), labels)
                if t.twist == "root of zero" and step > t.steps // 2:
                    loss = loss + (0 * model.head[-1].weight).square().sum().sqrt()
                (loss / t.accumulate).backward()
            if t.twist == "cleared too late":
                optimizer.zero_grad()
            optimizer.step()
            rec.log(loss=loss)
            if step % 80 == 79:
                model.eval()
                with torch.no_grad():
                    model(x[1300:1400])
                model.train(t.twist != "left in eval")


def gan(t, path):
    torch.manual_seed(t.seed)
    x = torch.tensor(load_digits().data / 16).float()
    generator, critic = (
        nn.Sequential(nn.Linear(8, t.width), nn.ReLU(), nn.Linear(t.width, 64), nn.Sigmoid()),
        Net(t),
    )
    optimizers = [torch.optim.Adam(net.parameters(), 1e-3, (0.5, 0.999)) for net in (critic, generator)]

    def judged(images, real):
        scores = critic(images)[:, 0]
        return F.binary_cross_entropy_with_logits(scores, torch.full_like(scores, real))

    with netviz.Recorder(nn.ModuleDict({"G": generator, "D": critic}), path=path, overwrite=True) as rec:
        for _ in range(t.steps // 2):
            fake, real = generator(torch.randn(t.batch, 8)), x[torch.randint(1797, (t.batch,))]
            for optimizer in optimizers:
                optimizer.zero_grad()
                first = optimizer is optimizers[0]
                loss = judged(real, 1) + judged(fake.detach(), 0) if first else judged(fake, 1)
                loss.backward()
                optimizer.step()
            rec.log(loss=loss)


def agent(t, path):
    """REINFORCE, rewarded for naming the digit."""
    torch.manual_seed(t.seed)
    digits, model = load_digits(), Net(t)
    x, y = torch.tensor(digits.data / 16).float(), torch.tensor(digits.target)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    with netviz.Recorder(model, path=path, overwrite=True) as rec:
        for rows in torch.randint(1797, (t.steps, t.batch)):
            logits = model(x[rows])
            actions = torch.multinomial(logits.softmax(1), 1)[:, 0]
            reward = (actions == y[rows]).float()
            loss = (F.cross_entropy(logits, actions, reduction="none") * reward).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            rec.log(loss=loss, reward=reward.mean())
