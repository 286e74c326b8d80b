"""A probe's numbers are those computed directly, or there are none."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

import netviz
from netviz import Probe
from netviz.recording.probe import examples
from netviz.recording.probe.survey import survey
from tests.recording.zoo import Net, connections, mlp

X = torch.randn(60, 4, generator=torch.Generator().manual_seed(1))
Y = X[:, :3].argmax(1)
TOKENS = torch.randint(1, 6, (40, 6), generator=torch.Generator().manual_seed(1))
CE = nn.CrossEntropyLoss()


@pytest.fixture(params=["at once", "in parts"])
def either_way(request, monkeypatch):
    if request.param == "in parts":
        monkeypatch.setattr(survey, "CHUNK_VALUES", 250)


def probed(path, model, probe, loss_fn=None):
    netviz.Recorder(model, path=path, probe=probe, loss_fn=loss_fn, overwrite=True).close()
    run = netviz.load(path)
    return run, {name.removeprefix("val_"): metric.values[-1] for name, metric in run.metrics.items()}


def near(value):
    return pytest.approx(float(torch.as_tensor(value).detach().float().mean()), rel=1e-5)


def tagger(classes=6):
    return nn.Sequential(nn.Embedding(6, 8), nn.Linear(8, classes))


@pytest.mark.parametrize("padding", [0, -1, 255, -100])
@pytest.mark.parametrize("classes_first", [False, True])
def test_padding_and_the_axis_of_as_many_classes_as_positions(path, padding, classes_first, either_way):
    labels = TOKENS.masked_fill(torch.arange(6) > torch.arange(40)[:, None] % 6, padding)
    model = Net(lambda net, x: net.a(x).mT if classes_first else net.a(x), a=tagger())

    def loss_fn(outputs, targets):
        return F.cross_entropy(outputs if classes_first else outputs.mT, targets, ignore_index=padding)

    _, found = probed(path, model, (TOKENS, labels), loss_fn)
    assert found["label_accuracy"] == near((model.a(TOKENS).argmax(-1) == labels)[labels != padding])
    assert found["loss"] == near(loss_fn(model(TOKENS), labels))


@pytest.mark.parametrize("classes_first", [False, True])
def test_without_a_loss_the_last_layer_shows_the_axis_of_the_classes(path, classes_first):
    model = Net(lambda net, x: net.a(x).mT if classes_first else net.a(x), a=tagger())
    _, found = probed(path, model, (TOKENS, TOKENS))
    assert found["label_accuracy"] == near(model.a(TOKENS).argmax(-1) == TOKENS)


def test_a_loss_that_shifts_the_targets(path, either_way):
    model = tagger(7)

    def loss_fn(outputs, targets):
        return F.cross_entropy(outputs[:, :-1].flatten(0, 1), targets[:, 1:].flatten())

    _, found = probed(path, model, (TOKENS, TOKENS), loss_fn)
    assert found["label_accuracy"] == near(model(TOKENS).argmax(-1)[:, :-1] == TOKENS[:, 1:])
    assert found["loss"] == near(loss_fn(model(TOKENS), TOKENS))


def test_outputs_and_targets_that_are_flattened(path, either_way):
    model = Net(lambda net, x: net.a(x).flatten(0, 1), a=tagger(7))
    run, found = probed(path, model, (TOKENS, TOKENS), lambda o, t: CE(o, t.flatten()))
    assert found["label_accuracy"] == near(model(TOKENS).argmax(-1) == TOKENS.flatten())
    assert run.probe.rows.tolist() == list(range(40))


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda h, o: (h, o), lambda out: out[1]),
        (lambda h, o: {"hidden": h, "scores": o, "aux": h.mean()}, lambda out: out["scores"]),
        (lambda h, o: {"hidden": h, "logits": o}, lambda out: out["logits"]),
        (lambda h, o: (h[:, :3], o), lambda out: out[1] + 0 * out[0].square().mean()),
    ],
)
def test_the_loss_says_which_output_it_reads(path, pack, unpack, either_way):
    model = Net(lambda net, x: pack(h := net.a(x), net.b(h)), a=nn.Linear(4, 8), b=nn.Linear(8, 3))
    _, found = probed(path, model, (X, Y), lambda out, y: CE(unpack(out), y))
    scores = unpack(model(X))
    assert found == {"accuracy": near(scores.argmax(1) == Y), "loss": near(CE(scores, Y))}


@pytest.mark.parametrize(
    "loss_fn",
    [
        nn.CrossEntropyLoss(reduction="sum"),
        nn.CrossEntropyLoss(torch.tensor([1.0, 5, 0.2]), label_smoothing=0.2),
        nn.MultiMarginLoss(margin=0.05),
        lambda o, t: F.cross_entropy(o, t, reduction="none").square().mean().sqrt(),
        lambda o, t: F.cross_entropy(o, t, reduction="none").topk(len(t) // 2).values.mean(),
        lambda o, t: F.mse_loss(o, F.one_hot(t, 3).float()),
    ],
)
def test_any_loss_adds_up_and_every_row_counts(path, loss_fn, either_way):
    model = mlp(4, 16, 3)
    _, found = probed(path, model, (X, Y), loss_fn)
    assert found == {"accuracy": near(model(X).argmax(1) == Y), "loss": near(loss_fn(model(X), Y))}


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_loss_that_reads_the_model_adds_up_over_parts(path, reduction, either_way):
    def forward(net, x):
        net.kl = getattr(torch, reduction)((outputs := net.a(x)).square().sum(1))
        return outputs

    model = Net(forward, a=mlp(4, 16, 3))

    def loss_fn(outputs, targets):
        return F.cross_entropy(outputs, targets, reduction=reduction) + model.kl

    assert probed(path, model, (X, Y), loss_fn)[1]["loss"] == near(loss_fn(model(X), Y))


def test_bits_that_the_loss_masks(path):
    model, bits = mlp(4, 3), (X[:, :3] > 0).float().masked_fill(X[:, 1:] > 0.5, -1)
    _, found = probed(
        path, model, (X, bits), lambda o, t: F.binary_cross_entropy_with_logits(o[t >= 0], t[t >= 0])
    )
    assert found["bit_accuracy"] in [near(((model(X) > at) == bits)[bits >= 0]) for at in (0, 0.5)]


@pytest.mark.parametrize(
    ("model", "targets", "loss_fn", "reason"),
    [
        (lambda: mlp(4, 2, 4), Y, None, "shaped like the inputs"),
        (lambda: mlp(4, 4), Y + 1, lambda o, t: CE(o, t - 1), "does not compare"),
        (
            lambda: Net(lambda net, x: (net.a(x), net.b(x)), a=mlp(4, 8), b=mlp(4, 3)),
            Y,
            None,
            "more than one output",
        ),
        (
            lambda: mlp(4, 8),
            Y,
            lambda o, t: (torch.cdist(o, o) * (t == t[:, None])).mean(),
            "does not compare",
        ),
    ],
)
def test_in_doubt_there_is_no_accuracy_and_one_message(path, model, targets, loss_fn, reason):
    with pytest.warns(RuntimeWarning, match=f"{reason}.*netviz.Probe") as caught:
        _, found = probed(path, model(), (X, targets), loss_fn)
    assert (len(caught), set(found)) == (1, {"loss"} if loss_fn else set())


def test_kind_settles_a_doubt(path):
    model = mlp(4, 4)
    assert probed(path, model, Probe(X, Y, kind="classes"))[1] == {"accuracy": near(model(X).argmax(1) == Y)}


@pytest.mark.parametrize("to_one", [False, True])
def test_time_first_sequences_are_sampled_along_their_examples(path, to_one, either_way):
    def forward(net, x):
        states = net.lstm(net.embed(x))[0]
        return net.out(states[-1] if to_one else states)

    model = Net(forward, embed=nn.Embedding(6, 8), lstm=nn.LSTM(8, 8), out=nn.Linear(8, 7))
    x, y = TOKENS.T, TOKENS[:, 0] if to_one else TOKENS.T.roll(1, 0)
    run, found = probed(path, model, Probe(x, y, rows=20), lambda o, t: CE(o.flatten(0, -2), t.flatten()))
    rows = run.probe.rows
    outputs, y = model(x[:, rows]), y[..., rows]
    assert str(run.probe.sample) == "20 of 40 examples"
    assert found["loss"] == near(CE(outputs.flatten(0, -2), y.flatten()))
    assert found["accuracy" if to_one else "label_accuracy"] == near(outputs.argmax(-1) == y)


@pytest.mark.parametrize(
    "links",
    [
        pytest.param("sparse", marks=pytest.mark.cpu_only("sparse tensors")),
        "dense",
        "edges",
        "in the model",
        "hidden by zeros",
    ],
)
def test_a_graph_goes_through_whole_and_is_scored_by_its_nodes(path, links, either_way):
    near_by = (torch.rand(60, 60) < 0.1).float()
    given = {"dense": near_by, "edges": near_by.nonzero().T}.get(links)
    if links == "sparse":
        given = near_by.to_sparse()

    def forward(net, x, given=None):
        h = net.a(x)
        if links == "edges":
            return h.index_add(0, given[0], h[given[1]])
        return (
            h + net.gate * h.mean(0)
            if links == "hidden by zeros"
            else (near_by if given is None else given) @ h
        )

    model, held = (
        Net(forward, a=nn.Linear(4, 3), gate=nn.Parameter(torch.zeros(1))),
        torch.arange(60) % 3 == 0,
    )
    inputs = (X,) if given is None else (X, given)
    with netviz.Recorder(model, path=path, probe=Probe(inputs, Y, held_out=held, rows=9), loss_fn=CE):
        model.gate.data.fill_(2)
    metrics, outputs = netviz.load(path).metrics, model(*inputs)
    assert metrics["val_accuracy"].values[-1] == near((outputs.argmax(1) == Y)[held])
    assert metrics["loss"].values[-1] == near(CE(outputs[~held], Y[~held]))


def test_a_model_that_draws_noise_is_still_sampled(path):
    model = Net(lambda net, x: net.a(x + torch.randn_like(x)), a=mlp(4, 3))
    assert str(probed(path, model, Probe(X, Y, rows=20), CE)[0].probe.sample) == "20 of 60 examples"


@pytest.mark.parametrize("time_first", [False, True])
def test_batches_that_are_padded_to_their_own_lengths(path, time_first):
    def collate(rows):
        padded = pad_sequence(rows, batch_first=not time_first)
        return padded, padded.flip(1 - time_first)

    lstm = nn.LSTM(8, 4, batch_first=not time_first, bidirectional=True)
    model = Net(
        lambda net, x: net.out(net.lstm(net.embed(x))[0]),
        embed=nn.Embedding(6, 8),
        lstm=lstm,
        out=nn.Linear(8, 7),
    )
    loader = DataLoader([row[: 1 + n // 7] for n, row in enumerate(TOKENS)], 8, collate_fn=collate)

    def loss_fn(outputs, targets, reduction="mean"):
        return F.cross_entropy(outputs.flatten(0, 1), targets.flatten(), ignore_index=0, reduction=reduction)

    _, found = probed(path, model, loader, loss_fn)
    right = torch.cat([(model(x).argmax(-1) == y)[y > 0] for x, y in loader])
    assert found["label_accuracy"] == near(right)
    assert found["loss"] == near(sum(loss_fn(model(x), y, "sum") for x, y in loader) / len(right))


@pytest.mark.parametrize(
    "row",
    [
        lambda x, y, n: {"image": x, "label": y, "file": "a.png"},
        lambda x, y, n: {"index": n, "image": x, "target": y},
        lambda x, y, n: {"input": x, "weight": x, "y": y},
        lambda x, y, n: (x, y, n),
        lambda x, y, n: (x, y, "a.png"),
    ],
)
def test_batches_with_more_in_them(path, row):
    model, loader = mlp(4, 3), DataLoader(list(map(row, X, Y, range(60), strict=True)), 16)
    assert probed(path, model, loader, CE)[1]["accuracy"] == near(model(X).argmax(1) == Y)


def test_a_batch_that_cannot_be_guessed_is_refused_with_the_remedy(path):
    rows = [{"left": x, "right": -x, "label": y} for x, y in zip(X, Y, strict=True)]
    with pytest.raises(netviz.NetvizError, match=r"netviz.Probe\(loader, call=lambda model, batch"):
        netviz.Recorder(mlp(4, 3), path=path, probe=rows)


def as_object(rows):
    return SimpleNamespace(x=torch.stack([x for x, _ in rows]), y=torch.stack([y for _, y in rows]))


@pytest.mark.parametrize(
    ("data", "parts"),
    [
        (lambda: DataLoader(TensorDataset(X, Y), 16, collate_fn=as_object), lambda b: (b.x, b.y)),
        (lambda: DataLoader(TensorDataset(Y, X), 16), lambda b: (b[1], b[0])),
        (lambda: {"a": X, "b": Y}, lambda b: (b["a"], b["b"])),
        (lambda: SimpleNamespace(x=X, y=Y), lambda b: (b.x, b.y)),
        (lambda: zip(X.split(20), Y.split(20), strict=True), tuple),
        (lambda: list(map(str, range(60))), lambda b: (X[n := list(map(int, b))], Y[n])),
    ],
)
def test_call_serves_any_batch_and_any_model(path, data, parts, either_way):
    model = nn.ModuleDict({"head": nn.Linear(5, 3), "trunk": nn.Linear(4, 5)})

    def call(model, batch):
        x, y = parts(batch)
        return model.head(model.trunk(x)), y

    run, found = probed(path, model, Probe(data(), call=call), CE)
    scores = model.head(model.trunk(X))
    assert found == {"accuracy": near(scores.argmax(1) == Y), "loss": near(CE(scores, Y))}
    assert "trunk > head" in connections(run)


def test_a_call_that_returns_no_pair_is_refused(path):
    with pytest.raises(netviz.NetvizError, match=r"must return \(outputs, targets\)"):
        netviz.Recorder(mlp(4, 3), path=path, probe=Probe(X, call=lambda model, x: model(x)))


def test_a_forward_that_differentiates(path):
    def slope(net, t):
        return torch.autograd.grad(net.a(t.requires_grad_()).sum(), t, create_graph=True)[0]

    model, t = Net(slope, a=mlp(1, 8, 1, activation=nn.Tanh)), torch.linspace(-3, 3, 32)[:, None]
    run, found = probed(path, model, (t, t.cos()), F.mse_loss)
    assert (found, run.header.untraced) == ({"loss": near(F.mse_loss(model(t.clone()), t.cos()))}, None)


def test_complex_outputs(path):
    model, x = nn.Linear(4, 3, dtype=torch.cfloat), X.cfloat()
    with pytest.warns(RuntimeWarning, match="no accuracy"):
        _, found = probed(path, model, (x, Y), lambda out, y: CE(out.abs(), y))
    assert found == {"loss": near(CE(model(x).abs(), Y))}


def test_rows_are_indices_in_the_user_s_data(path):
    loader = DataLoader(TensorDataset(X, Y), 8, sampler=SubsetRandomSampler(range(30, 60)))
    probe = probed(path, mlp(4, 3), Probe(loader, rows=10))[0].probe
    assert str(probe.sample) == "10 of 30 examples" and probe.rows.min() >= 30
    assert np.array_equal(probe.inputs.read(), X[probe.rows])
    assert np.array_equal(probe.outputs[:, 0], np.asarray(probe.outputs)[:, 0])


@pytest.mark.parametrize("batched", [False, True])
def test_an_endless_stream_is_sampled_over_a_stated_length(path, monkeypatch, batched):
    monkeypatch.setattr(examples, "STREAM_ROWS", 300)

    class Sorted(IterableDataset):
        def __iter__(self):
            return ((X[n % 60], n // 100 % 3) for n in itertools.count())

    stream = (batch for batch in DataLoader(Sorted(), 100)) if batched else Sorted()
    probe = probed(path, mlp(4, 3), Probe(stream, rows=30), CE)[0].probe
    assert str(probe.sample) == "30 of the first 300 examples"
    assert probe.targets.tolist() == (probe.rows // 100).tolist() and len(set(probe.targets)) == 3


@pytest.mark.parametrize("kind", [torch.bool, torch.float32])
def test_a_mask_that_the_model_hands_to_its_loss(path, kind, either_way):
    model = Net(lambda net, x: (net.a(x), (x > 2).to(kind)), a=tagger(7))

    def loss_fn(outputs, targets):
        return (F.cross_entropy(outputs[0].mT, targets, reduction="none") * outputs[1]).sum()

    labels = TOKENS.roll(1, 0)
    _, found = probed(path, model, (TOKENS, labels), loss_fn)
    assert found["label_accuracy"] == near((model.a(TOKENS).argmax(-1) == labels)[TOKENS > 2])


@pytest.mark.parametrize("form", ["a list", "a list with a call", "a stream of objects"])
def test_examples_that_come_as_batches(path, form):
    model, batches = mlp(4, 3), list(DataLoader(TensorDataset(X, Y), 16))
    objects = (SimpleNamespace(x=x, y=y) for x, y in batches)
    probe = {
        "a list": batches,
        "a list with a call": Probe(batches, call=lambda model, b: (model(b[0]), b[1])),
        "a stream of objects": Probe(objects, call=lambda model, b: (model(b.x), b.y)),
    }[form]
    _, found = probed(path, model, probe, CE)
    assert found == {"accuracy": near(model(X).argmax(1) == Y), "loss": near(CE(model(X), Y))}


@pytest.mark.parametrize("loader", [False, True])
def test_a_call_that_scores_only_some_rows(path, loader):
    model, chosen = mlp(4, 3), torch.arange(60) % 3 == 1
    data = DataLoader(TensorDataset(X, Y, chosen), 16) if loader else (X, Y, chosen)
    _, found = probed(path, model, Probe(data, call=lambda model, b: (model(b[0])[b[2]], b[1][b[2]])), CE)
    scores, truth = model(X)[chosen], Y[chosen]
    assert found == {"accuracy": near(scores.argmax(1) == truth), "loss": near(CE(scores, truth))}
