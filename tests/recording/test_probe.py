"""The probe: its sample, its reading of the outputs, its metrics and its cost."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils import data
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import netviz
from netviz import Probe
from netviz.maths.scoring import rows_right
from netviz.recording.listening.calls import Ear
from netviz.recording.model.isolation import Isolation
from netviz.recording.probe.losses import name_loss
from netviz.recording.process import in_isolation
from tests.recording import zoo
from tests.recording.zoo import Net, mlp, record, train

X = torch.randn(30, 4, generator=torch.Generator().manual_seed(1))
CLASSES = torch.arange(30) % 3
BITS = (X[:, :3] > 0).float()


def last(run):
    return {name: metric.values[-1] for name, metric in run.metrics.items() if metric.source == "probe"}


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, CLASSES, strict=True)


@pytest.mark.parametrize(
    "probe",
    [
        (X, CLASSES),
        [X, CLASSES.int()[:, None]],
        (X.double().numpy(), CLASSES.tolist()),
        (X.reshape(30, 2, 2), CLASSES),
        (X, F.one_hot(CLASSES)),
        list(zip(X, CLASSES, strict=True)),
        [{"input": x, "label": int(y), "id": "text"} for x, y in zip(X, CLASSES, strict=True)],
        {"input": X, "labels": CLASSES},
        TensorDataset(X, CLASSES),
        DataLoader(TensorDataset(X, CLASSES), 7, shuffle=True, drop_last=True),
        Stream(),
        DataLoader(Stream(), 7),
        Probe(TensorDataset(X), CLASSES),
    ],
)
def test_every_form_of_examples_gives_the_same_figures(path, probe):
    model = mlp(4, 3)
    run = record(path, model, X, probe=probe, loss_fn=nn.CrossEntropyLoss())
    assert (run.probe.info.kind, run.header.loss, run.probe.info.population) == (
        "classes",
        "cross_entropy",
        None,
    )
    assert last(run) == pytest.approx(
        {
            "val_loss": F.cross_entropy(model(X), CLASSES).item(),
            "val_accuracy": (model(X).argmax(1) == CLASSES).float().mean().item(),
        }
    )
    assert np.array_equal(run.probe.inputs.read(), X)


@pytest.mark.parametrize(
    ("sampler", "rows"),
    [
        (data.SubsetRandomSampler(range(20, 30)), X[20:]),
        (data.SequentialSampler(range(10)), X[:10]),
        (data.RandomSampler(range(10), replacement=True), X[:10]),
        (data.WeightedRandomSampler([0] * 25 + [1] * 5, 3), X[25:]),
        (data.DistributedSampler(X, num_replicas=2, rank=0), X),
    ],
)
def test_a_loader_s_sampler_decides_which_examples_are_held_out(path, sampler, rows):
    loader = DataLoader(TensorDataset(X, CLASSES), 4, sampler=sampler)
    assert np.array_equal(record(path, mlp(4, 3), X, probe=loader).probe.inputs.read(), rows)


def test_held_out_rows_are_scored_apart_and_a_logged_name_wins(path):
    model, held = nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), torch.arange(30) % 4 == 0
    probe = Probe(X, BITS, held_out=held, noun="sums", operands={"a": 2, "b": 2}, example_names=range(30))
    run = record(path, model, X, probe=probe, loss_fn=nn.BCELoss())
    right = ((model(X) > 0.5) == BITS).float()
    assert last(run) == pytest.approx(
        {
            "val_loss": F.binary_cross_entropy(model(X[held]), BITS[held]).item(),
            "val_accuracy": right[held].amin(1).mean().item(),
            "val_bit_accuracy": right[held].mean().item(),
            "accuracy": right[~held].amin(1).mean().item(),
            "bit_accuracy": right[~held].mean().item(),
        }
    )
    assert run.metrics["loss"].source == "log"
    assert np.allclose(run.probe.outputs[-1], model(X).detach())
    assert (run.probe.info.example_names[7], run.probe.info.operands[1].name) == ("7", "b")


@pytest.mark.parametrize(
    ("tail", "targets", "loss_fn", "kind", "threshold"),
    [
        (nn.Sigmoid(), BITS, None, "bits", 0.5),
        (nn.Identity(), BITS, nn.BCEWithLogitsLoss(), "bits", 0),
        (nn.Identity(), BITS, nn.BCEWithLogitsLoss(pos_weight=torch.ones(3) * 2), "bits", 0),
        (nn.Identity(), BITS.bool(), nn.MSELoss(), "bits", 0.5),
        (nn.Identity(), X[:, :3], nn.MSELoss(), "values", 0.5),
        (nn.Identity(), X[:, :3].softmax(1), nn.CrossEntropyLoss(), "classes", 0.5),
        (nn.Softmax(1), None, None, "classes", 0.5),
        (nn.Identity(), None, None, "values", 0.5),
    ],
)
def test_the_kind_follows_from_targets_loss_and_activation(path, tail, targets, loss_fn, kind, threshold):
    info = record(
        path, nn.Sequential(nn.Linear(4, 3), tail), X, probe=Probe(X, targets), loss_fn=loss_fn
    ).probe.info
    assert (info.kind, info.threshold) == (kind, threshold)


@pytest.mark.parametrize(
    ("loss_fn", "threshold"), [(F.mse_loss, 0.5), (F.binary_cross_entropy_with_logits, 0)]
)
def test_without_a_loss_the_training_shows_whether_outputs_are_logits(path, loss_fn, threshold):
    model = mlp(4, 16, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    with netviz.Recorder(model, optimizer, path, every=10, probe=(X, BITS[:, 0])):
        for _ in range(100):
            optimizer.zero_grad()
            loss_fn(model(X), BITS[:, :1]).backward()
            optimizer.step()
    run = netviz.load(path)
    shown = rows_right("bits", run.probe.outputs.read(), run.probe.targets, threshold).mean(axis=1)
    assert (run.probe.info.threshold, shown[-1]) == (threshold, 1)
    assert run.metrics["val_accuracy"].values.tolist() == shown.tolist()


def test_sequences_store_the_chosen_labels_and_skip_ignored_ones(path):
    model, tokens = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9)), torch.randint(9, (6, 5))
    labels = torch.where(torch.rand(6, 5) < 0.3, -100, model(tokens).argmax(-1))
    labels[0, 0] = (model(tokens).argmax(-1)[0, 0] + 1) % 9
    run = record(
        path, model, tokens, steps=0, probe=(tokens, labels), loss_fn=lambda o, t: F.cross_entropy(o.mT, t)
    )
    assert (run.probe.info.kind, run.probe.outputs.shape) == ("labels", (1, 6, 5))
    assert last(run)["val_label_accuracy"] == pytest.approx(1 - 1 / (labels >= 0).sum().item())
    assert last(run)["val_loss"] == pytest.approx(F.cross_entropy(model(tokens).mT, labels).item())


def test_several_inputs_and_heads(path):
    model, upper, lower = zoo.TwoHeads(), torch.randn(30, 32), torch.randn(30, 32)
    run = record(
        path,
        model,
        upper,
        lower,
        probe=TensorDataset(upper, lower, CLASSES),
        loss_fn=lambda o, t: o[1].mean(),
    )
    assert (run.probe.outputs.shape, run.probe.inputs, run.header.loss) == ((3, 30, 10), None, "custom")
    assert last(run)["val_loss"] == pytest.approx(model(upper, lower)[1].mean().item())


def test_the_plane_has_the_second_input_down_its_rows(path):
    model, points = nn.Linear(2, 1), torch.tensor([[0.0, 10], [1, 30]])
    probe = record(path, model, points, probe=points).probe
    assert probe.info.plane == pytest.approx((-0.1, 1.1, 8, 32))
    assert probe.plane.shape == (3, 64, 64, 1)
    assert probe.plane[-1][0, -1] == pytest.approx(model(torch.tensor([1.1, 8])).item(), rel=1e-5)


def test_a_costly_probe_is_a_stated_sample_evaluated_seldom_and_in_chunks(path):
    seen, model = [], mlp(4, 20_000, 3)
    spy = Ear(
        nn.Sequential.forward, lambda frame: in_isolation() and seen.append(len(frame.f_locals["input"]))
    )
    optimizer, x = torch.optim.SGD(model.parameters(), 1e-4), torch.randn(10_000, 4)
    with netviz.Recorder(model, optimizer, path, every=10, probe=Probe(x, example_names=range(10_000))):
        train(model, optimizer, 45, x[:32])
    spy.stop()
    probe = netviz.load(path).probe
    assert (probe.info.population, probe.steps.tolist(), len(probe.held_out)) == (
        10_000,
        [0, 10, 20, 30, 40, 45],
        256,
    )
    assert 0 < max(seen) < 64
    assert np.array_equal(probe.inputs.read(), x[[int(name) for name in probe.info.example_names]])


def test_a_small_probe_is_kept_whole_at_every_snapshot(path):
    run = record(
        path,
        mlp(12, 16, 7),
        torch.randn(3, 12),
        steps=5,
        probe=Probe(torch.randn(4096, 12), torch.rand(4096, 7).round()),
    )
    assert run.probe.outputs.shape == (6, 4096, 7)


def test_a_probe_that_fails_later_leaves_the_rest_recording(path):
    model = Net(lambda net, x: net.a(x) if net.training or net.a.bias.grad is None else 1 / 0, a=mlp(4, 3)[0])
    with pytest.warns(RuntimeWarning, match="without the probe") as caught:
        run = record(path, model, X, steps=4, probe=X)
    assert (len(caught), run.steps[-1], run.probe.steps.tolist(), run.header.state) == (1, 4, [0], "finished")


@pytest.mark.parametrize(
    ("probe", "message"),
    [
        ((X, CLASSES[:7]), "30 inputs but 7 targets"),
        ((X, CLASSES + 1), "the class 3, but the model's classes are 0 to 2"),
        ((X, X), r"each has the shape \(4,\), and each output \(3,\)"),
        ((X, ["cat"] * 30), "numbers"),
        ("val.csv", "takes examples"),
        (X[:0], "no examples"),
        (Probe(X, held_out=[True]), "30 examples but 1 held-out flags"),
        (Probe(X, held_out=0.2), "held_out is True, False"),
        (Probe(X, input_names=["a"]), "4 input names, not 1"),
        (Probe(X, operands={"a": 4, "b": 4}), "operands do not fit"),
        (Probe(X, X[:, :3], kind="bits"), "not all 0 or 1"),
    ],
)
def test_a_bad_probe_is_refused_at_once(path, probe, message):
    with pytest.raises(netviz.NetvizError, match=message):
        netviz.Recorder(mlp(4, 3), path=path, probe=probe)


def test_a_loss_that_cannot_take_the_probe_is_refused_at_once(path):
    with pytest.raises(netviz.NetvizError, match="loss_fn"):
        netviz.Recorder(mlp(4, 3), path=path, probe=(X, CLASSES), loss_fn=nn.MSELoss(reduction="other"))


def mse(outputs, targets):
    return 0.3 * F.mse_loss(outputs, targets)


@pytest.mark.parametrize(
    ("loss_fn", "name"),
    [
        (nn.MSELoss(), "mse"),
        (lambda o, t: ((o - t) ** 2).sum(1).mean(), "sse"),
        (F.binary_cross_entropy, "bce"),
        (nn.BCEWithLogitsLoss(), "bce_logits"),
        (nn.CrossEntropyLoss(), "cross_entropy"),
        (F.nll_loss, "nll"),
        (nn.MSELoss(reduction="sum"), "MSELoss"),
        (nn.MSELoss(reduction="none"), "MSELoss"),
        (nn.CrossEntropyLoss(label_smoothing=0.01), "CrossEntropyLoss"),
        (nn.CrossEntropyLoss(torch.tensor([1.0, 1, 2])), "CrossEntropyLoss"),
        (lambda o, t: 2 * F.huber_loss(o, t, delta=10), "custom"),
        (mse, "custom mse"),
        (lambda o, t: F.mse_loss(o, t) / 2, "half_mse"),
    ],
)
def test_a_loss_gets_a_formula_s_name_only_if_it_is_that_formula(loss_fn, name):
    assert name_loss(Isolation(loss_fn=loss_fn)) == name


def test_examples_that_nobody_asked_for_are_evaluated_less_often_if_they_cost_much(tmp_path):
    def evaluations(width):
        model, x, y = (
            nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 10)),
            torch.randn(60, 64, 784),
            torch.arange(64) % 10,
        )
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        with netviz.Recorder(model, path=tmp_path / f"{width}.npz", probe="training"):
            for batch in x:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(batch), y).backward()
                optimizer.step()
        return len(netviz.load(tmp_path / f"{width}.npz").probe.steps)

    assert 12 < evaluations(256) < 25 < 50 < evaluations(16)
