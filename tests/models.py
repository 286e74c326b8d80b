"""Larger models, and short trainings of them."""

import torch
from torch import nn
from torch.nn import functional as F

import netviz


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.MultiheadAttention(width, 2, batch_first=True)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        x = x + self.attn(*[self.ln1(x)] * 3, attn_mask=later, need_weights=False)[0]
        return x + self.down(F.gelu(self.up(self.ln2(x))))


class Gpt(nn.Module):
    def __init__(self, depth=3, width=16, tokens=12):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(tokens, width), nn.Embedding(16, width)
        self.h = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Linear(width, tokens)

    def forward(self, x):
        return self.head(self.h(self.wte(x) + self.wpe(torch.arange(x.shape[1]))))


def twice(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.Conv2d(outputs, outputs, 3, padding=1)
    )


class UNet(nn.Module):
    def __init__(self, outputs=3):
        super().__init__()
        self.down1, self.down2, self.bottom = twice(1, 4), twice(4, 4), twice(4, 4)
        self.up2, self.up1, self.out = twice(8, 4), twice(8, 4), nn.Conv2d(4, outputs, 1)

    def forward(self, x):
        first = self.down1(x)
        second = self.down2(first)
        return self.out(
            self.up1(torch.cat([self.up2(torch.cat([self.bottom(second), second], 1)), first], 1))
        )


def token_loss(outputs, targets):
    return F.cross_entropy(outputs.flatten(0, 1), targets.flatten())


def counting(rows=40):
    """Each token is followed by the next."""
    tokens = (torch.arange(rows)[:, None] + torch.arange(11)) % 12
    return tokens[:, :-1], tokens[:, 1:]


def blobs(rows=200, classes=5, side=12):
    """Smooth images, each a bright spot whose place tells its class."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(rows) % classes
    angle = labels * 2 * torch.pi / classes
    centres = (
        side / 2
        + side / 4 * torch.stack([angle.cos(), angle.sin()], 1)
        + 0.4 * torch.randn(rows, 2, generator=generator)
    )
    across, down = (torch.arange(side) - centres[:, n, None] for n in (0, 1))
    return torch.exp(-(across[:, None] ** 2 + down[:, :, None] ** 2) / 6)[:, None], labels


def fitted(path, model, x, y, loss_fn=F.cross_entropy, steps=20, lr=0.01, **keywords):
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr)
    with netviz.Recorder(model, path=path, **{"probe": (x, y), "loss_fn": loss_fn} | keywords) as rec:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            rec.log(loss=loss)
    return netviz.load(path)
