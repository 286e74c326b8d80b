"""Small loops with a fault that only listening shows, and healthy ones that look alike.

Each is called with a path, and records to it. benchmarks/findings.py runs them with several seeds.
"""

import warnings
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Subset, TensorDataset, WeightedRandomSampler

import netviz
from tests.recording.zoo import Net


def blobs(count=600, classes=4):
    y = torch.randint(classes, (count,))
    return torch.eye(16)[y] * 3 + torch.randn(count, 16) / 2, y


def mlp(*between, outputs=4):
    return nn.Sequential(nn.Linear(16, 24), *between, nn.ReLU(), nn.Linear(24, outputs))


def batches(*tensors, size=32, shuffle=True, **keywords):
    return DataLoader(TensorDataset(*tensors), size, shuffle, **keywords)


def evaluate(model, data, loss=F.cross_entropy, mode=False):
    model.train(mode)
    with torch.no_grad():
        for x, y in data:
            loss(model(x), y)
    model.train()


def fit(
    path, model=None, data=None, loss=F.cross_entropy, *, epochs=3, lr=0.01, after=None, rate=None, sgd=False
):
    """`after` is called with the model after each epoch. `rate` gives each step's share of `lr`."""
    model, data = model or mlp(), data or batches(*blobs())
    optimizer = (torch.optim.SGD if sgd else torch.optim.Adam)(model.parameters(), lr)
    probe = "training" if sgd else None
    with (
        netviz.Recorder(model, path=path, overwrite=True, probe=probe) as rec,
        warnings.catch_warnings(action="ignore"),
    ):
        for epoch in range(epochs):
            for x, y in data(epoch) if callable(data) else data:
                optimizer.param_groups[0]["lr"] = lr * (rate(rec.steps) if rate else 1)
                optimizer.zero_grad()
                loss(model(x), y).backward()
                optimizer.step()
            if after:
                after(model)


def regression(path, loss):
    x = torch.randn(320, 16)
    fit(path, mlp(outputs=1), batches(x, x.sum(1)), loss)


def pairwise(outputs, y):
    return ((outputs - outputs.T) - (y[:, None] - y)).pow(2).mean()


def binary(path, values, loss=F.binary_cross_entropy_with_logits):
    x, y = blobs(classes=len(values))
    fit(path, mlp(outputs=1), batches(x, torch.tensor(values)[y, None]), loss)


def masked(outputs, y):
    return F.binary_cross_entropy_with_logits(outputs, y, reduction="none")[y >= 0].mean()


def tagger(path, inputs, targets, *, both_ways=False, batch_first=True, **options):
    def forward(net, tokens):
        return net.head(net.rnn(net.embed(tokens))[0]).transpose(1, 2)

    rnn = nn.GRU(8, 8, batch_first=batch_first, bidirectional=both_ways)
    model = Net(forward, embed=nn.Embedding(12, 8), rnn=rnn, head=nn.Linear(16 if both_ways else 8, 12))
    tokens = torch.randint(1, 12, (160, 10))
    fit(path, model, batches(inputs(tokens), targets(tokens)), partial(F.cross_entropy, **options), epochs=1)


def same(tokens):
    return tokens


def padded(tokens):
    return (tokens % 5 + 1) * (torch.arange(10) < 3)


def hidden(tokens):
    return tokens * (tokens % 3 > 0)


next_token = partial(tagger, inputs=lambda t: t[:, :-1], targets=lambda t: t[:, 1:])


def time_first(path):
    def forward(net, x):
        return net.head(net.rnn(x)[0])

    x = torch.randn(12, 8, 16)
    model = Net(forward, rnn=nn.GRU(16, 8), head=nn.Linear(8, 1))
    fit(path, model, [(x, x[..., :1])] * 10, F.mse_loss)


def graph(path):
    (x, y), links = blobs(60), torch.eye(60) + torch.eye(60).roll(1, 0) / 4
    fit(path, Net(lambda net, x: links @ net.inner(x), inner=mlp()), [(x, y)] * 10)


def contrastive(path):
    x, _ = blobs(320)
    model = Net(lambda net, x: net.inner(x) @ net.other(x).T, inner=mlp(), other=mlp())
    fit(path, model, batches(x, x), lambda scores, _: F.cross_entropy(scores, torch.arange(len(scores))))


def by_class(path, **options):
    x, y = blobs()
    fit(path, data=batches(x[y.argsort()], y.sort().values, size=8, **options), epochs=1)


def rare_classes(path):
    x, y = blobs(classes=16)
    fit(path, data=batches(x, (y == 0).long(), size=8, shuffle=False), epochs=1)


def continual(path):
    x, y = blobs()
    fit(path, data=lambda task: batches(x[y == task], y[y == task]), epochs=4)


def evaluated(path, change=lambda x, y: (x, y), model=None, **options):
    x, y = blobs(900)
    held_out = batches(*change(x[600:], y[600:]), shuffle=False)
    fit(path, model, batches(x[:600], y[:600]), after=partial(evaluate, data=held_out, **options))


def split_by_class(path):
    x, y = blobs(900)
    fit(path, data=batches(x[y < 3], y[y < 3]), after=partial(evaluate, data=batches(x[y == 3], y[y == 3])))


def zero_shot(path):
    x, y = blobs(900)
    model = Net(lambda net, x: x[:, :4] * net.scale(torch.ones(1)).exp(), scale=nn.Linear(1, 1))
    fit(path, model, batches(x[y < 3], y[y < 3]), after=partial(evaluate, data=batches(x[y == 3], y[y == 3])))


def balanced_sampler(path):
    x, y = blobs(1200, classes=16)
    y = y.clamp(max=3)
    sampler = WeightedRandomSampler(1 / y.bincount()[y[:800]], 800)
    data = batches(x[:800], y[:800], shuffle=False, sampler=sampler)
    fit(path, data=data, after=partial(evaluate, data=batches(x[800:], y[800:])))


def split_at(path, trained, scored, *, copies=False, coarse=False):
    x, y = blobs(900)
    data = TensorDataset((x[:, :4] > 1.5).float().repeat(1, 4) * (torch.arange(16) < 4) if coarse else x, y)
    parts = [TensorDataset(*data[list(rows)]) if copies else Subset(data, rows) for rows in (trained, scored)]
    fit(path, data=DataLoader(parts[0], 32, True), after=partial(evaluate, data=DataLoader(parts[1], 64)))


def scored_by_hand(path, mode):
    x, y = blobs(900)
    fit(
        path,
        mlp(nn.Dropout()),
        [(x[:600], y[:600])] * 10,
        after=lambda model: evaluate(model, [(x[600:], y)], lambda *_: 0, mode),
    )


def sampled_dropout(path):
    x, y = blobs(900)

    def sample(model):
        evaluate(
            model,
            [(inputs, targets) for inputs, targets in batches(x[600:], y[600:]) for _ in range(3)],
            mode=True,
        )

    fit(path, mlp(nn.Dropout()), batches(x[:600], y[:600]), after=sample)


def teacher(path):
    (x, y), other = blobs(), mlp(nn.Dropout())
    fit(path, data=batches(x, y), after=lambda _: evaluate(other, batches(*blobs()), mode=True))


def normalised(path, epochs=8, **options):
    x, y = blobs()
    fit(path, mlp(nn.BatchNorm1d(24, **options)), batches(x + 25, y), epochs=epochs)


def spoilt(path, part):
    x, y = torch.randn(320, 16), torch.randn(320, 1)
    (x, y)[part][100, 0] = torch.nan
    fit(path, mlp(outputs=1), batches(x, y), F.mse_loss)


def by_hand(outputs, y):
    return ((outputs[:, 0] - y) ** 2).mean()


def too_fast(path, lr):
    x = torch.randn(640, 16)
    fit(path, mlp(outputs=1), batches(x, x.sum(1)), by_hand, lr=lr, sgd=True)


def frozen_group(path):
    model, (x, y) = mlp(), blobs()
    optimizer = torch.optim.Adam(
        [{"params": model[0].parameters(), "lr": 0}, {"params": model[2].parameters()}], 0.02
    )
    with netviz.Recorder(model, path=path, overwrite=True):
        for _ in range(120):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()


def squashed(path, top, loss):
    x = torch.randn(320, 16)
    fit(path, nn.Sequential(mlp(outputs=16), nn.Sigmoid()), batches(x, (x > 0) * float(top)), loss)


def dice(outputs, y):
    return 1 - 2 * (outputs * y).sum() / (outputs.sum() + y.sum())


def prices(path, lr):
    x = torch.randn(640, 16)
    fit(path, mlp(outputs=1), batches(x, 500 + 200 * x[:, :1]), F.mse_loss, epochs=6, lr=lr)


def xor(path):
    x = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    model = nn.Sequential(nn.Linear(2, 4), nn.Linear(4, 2))
    fit(path, model, [(x, torch.tensor([0, 1, 1, 0]))] * 50)


def penalised(path):
    model = mlp()

    def loss(scores, y):
        return F.cross_entropy(scores, y) + sum(weight.square().sum() for weight in model.parameters())

    fit(path, model, loss=loss, epochs=10)


FAULTY = {
    "shapes-broadcast": {
        "a stock loss": partial(regression, loss=F.mse_loss),
        "a loss by hand": partial(regression, loss=lambda outputs, y: ((outputs - y) ** 2).mean()),
    },
    "targets-out-of-range": {"labels of -1 and 1": partial(binary, values=[-1.0, 1.0])},
    "outputs-limited": {
        "a ReLU on the logits": lambda path: fit(path, nn.Sequential(mlp(), nn.ReLU())),
        "a leaky ReLU on the logits": lambda path: fit(
            path, nn.Sequential(mlp(), nn.LeakyReLU(inplace=True))
        ),
        "a sigmoid for wide targets": partial(squashed, top=1, loss=lambda o, y: F.mse_loss(o, 4 * y - 2)),
        "Dice on masks of 255": partial(squashed, top=255, loss=dice),
    },
    "unbounded-loss": {
        "NLLLoss on raw scores": partial(fit, loss=F.nll_loss),
        "a wrong sign": partial(fit, loss=lambda scores, y: -F.cross_entropy(scores, y), lr=0.1),
    },
    "one-class": {
        "one label": lambda path: fit(path, data=batches(*blobs(classes=1))),
        "one of two is ignored": lambda path: fit(
            path, mlp(outputs=2), batches(*blobs(classes=2)), nn.CrossEntropyLoss(ignore_index=0)
        ),
    },
    "unscaled-targets": {"prices": partial(prices, lr=1e-3)},
    "no-activation": {"XOR": xor},
    "weights-decayed": {"a heavy penalty": penalised},
    "padding-in-loss": {"counted padding": partial(tagger, inputs=same, targets=padded)},
    "answer-in-input": {
        "no shift": partial(tagger, inputs=same, targets=same),
        "reading both ways": partial(next_token, both_ways=True),
    },
    "batch-mixing": {
        "no batch_first": partial(next_token, batch_first=False),
        "a softmax over the batch": lambda path: fit(
            path, nn.Sequential(mlp(), nn.LogSoftmax(0)), loss=F.nll_loss
        ),
    },
    "unshuffled": {"sorted rows": partial(by_class, shuffle=False)},
    "held-out-mismatch": {
        "a split by class": split_by_class,
        "classes numbered twice": partial(evaluated, change=lambda x, y: (x, (y + 1) % 4)),
        "one held-out label": partial(evaluated, change=lambda x, y: (x, 0 * y)),
        "other scaling": partial(evaluated, change=lambda x, y: (x / 20 - 1, y)),
        "unpaired labels": partial(evaluated, change=lambda x, y: (x, y.flip(0))),
    },
    "held-out-leak": {
        "overlapping subsets": partial(split_at, trained=range(700), scored=range(500, 900)),
        "copied rows": partial(split_at, trained=range(700), scored=range(500, 900), copies=True),
    },
    "evaluated-in-train-mode": {
        "no eval()": lambda path: evaluated(path, model=mlp(nn.Dropout()), mode=True),
        "no eval(), loss or loader": partial(scored_by_hand, mode=True),
        "dropout as a function": lambda path: evaluated(path, model=mlp(Net(lambda _, x: F.dropout(x)))),
    },
    "norm-mismatch": {"statistics that stand still": partial(normalised, momentum=1e-4)},
    "non-finite": {
        "NaN in the inputs": partial(spoilt, part=0),
        "NaN in the targets": partial(spoilt, part=1),
    },
    "rate-too-high": {"a blow-up": partial(too_fast, lr=1)},
    "rate-too-low": {
        "a tiny rate": partial(fit, lr=1e-6, epochs=6),
        "a schedule that ends early": partial(fit, epochs=6, rate=lambda step: max(0, 1 - step / 10)),
    },
}
HEALTHY = {
    "a scalar target": partial(regression, loss=lambda outputs, _: F.mse_loss(outputs, torch.tensor(1.0))),
    "Dice on masks that the loop scales": partial(squashed, top=255, loss=lambda o, y: dice(o, y / 255)),
    "a steep leaky ReLU on the logits": lambda path: fit(path, nn.Sequential(mlp(), nn.LeakyReLU(0.2))),
    "log_softmax and NLLLoss": lambda path: fit(
        path, nn.Sequential(mlp(), nn.LogSoftmax(1)), loss=F.nll_loss
    ),
    "labels of 0 that the loop makes": partial(fit, loss=lambda scores, y: F.cross_entropy(scores, 0 * y)),
    "large targets that are learnt": partial(prices, lr=0.3),
    "a pairwise loss": partial(regression, loss=pairwise),
    "targets that are masked afterwards": partial(binary, values=[-1.0, 0.0, 1.0], loss=masked),
    "ignored padding": partial(tagger, inputs=same, targets=padded, ignore_index=0),
    "O tags": partial(tagger, inputs=same, targets=lambda t: t * (t > 8)),
    "a causal model": next_token,
    "an autoencoder of tokens": partial(tagger, inputs=same, targets=same, both_ways=True),
    "a masked model": partial(
        tagger, inputs=hidden, targets=lambda t: t.masked_fill(t % 3 > 0, -100), both_ways=True
    ),
    "time first": time_first,
    "a graph": graph,
    "a contrastive head": contrastive,
    "shuffled rows": by_class,
    "rare classes": rare_classes,
    "continual learning": continual,
    "zero-shot": zero_shot,
    "a balanced sampler": balanced_sampler,
    "scoring the training set": partial(split_at, trained=range(700), scored=range(300)),
    "scoring all rows": partial(split_at, trained=range(700), scored=range(900), copies=True),
    "few distinct rows": partial(
        split_at, trained=range(700), scored=range(700, 900), copies=True, coarse=True
    ),
    "eval()": lambda path: evaluated(path, model=mlp(nn.Dropout())),
    "training mode without dropout": partial(evaluated, mode=True),
    "eval(), without a loss or a loader": partial(scored_by_hand, mode=False),
    "sampling with dropout": sampled_dropout,
    "a teacher": teacher,
    "BatchNorm": normalised,
    "BatchNorm's first steps": partial(normalised, epochs=1, momentum=0.01),
    "a loss by hand": partial(too_fast, lr=0.01),
    "restarts": partial(fit, epochs=6, lr=0.05, rate=lambda step: 1 - step % 40 / 40),
    "warm-up": partial(fit, epochs=6, rate=lambda step: step / 114),
    "a decay after learning": partial(fit, epochs=12, lr=0.03, rate=lambda step: 1 if step < 60 else 1e-4),
    "a frozen group": frozen_group,
    "a short run": partial(fit, lr=1e-6),
}
