"""Models that return more than their answer, and steps with more than one score."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from netviz.analysis.findings.checks import diagnosis
from tests.recording.test_first_batches import IMAGES, LABELS, squared_error, trained

pytestmark = pytest.mark.cpu_only("tests/device has heard probes on a device")


class WithFeatures(nn.Module):
    def __init__(self, outputs, pack):
        super().__init__()
        self.code, self.head, self.pack = nn.Linear(36, 4), nn.Linear(4, outputs), pack

    def forward(self, images):
        features = self.code(images.flatten(1)).sigmoid()
        return self.pack(features, self.head(features))


PACKINGS = {
    1: lambda features, answer: (features, answer),
    0: lambda features, answer: (answer, features),
    -2: lambda features, answer: (answer, features.detach().numpy()),
    "pred": lambda features, answer: {"emb": features, "pred": answer},
}


@pytest.mark.parametrize("key", PACKINGS)
@pytest.mark.parametrize("is_named", [False, True])
def test_the_output_that_the_loss_scores_is_the_answer(path, key, is_named):
    model, loader = WithFeatures(3, PACKINGS[key]), DataLoader(TensorDataset(IMAGES, LABELS), 16)
    run = trained(
        path, model, loader, lambda x, y: F.cross_entropy(model(x)[key], y), loader if is_named else None
    )
    assert run.probe.info.kind == "classes" and run.header.loss == "cross_entropy"
    np.testing.assert_allclose(run.probe.outputs[-1], model(IMAGES)[key].detach(), atol=1e-5)
    assert [node.name for node in run.header.nodes if node.output] == ["head"]


@pytest.mark.parametrize("criterion", [F.mse_loss, squared_error])
def test_a_code_with_a_penalty_is_not_an_autoencoders_answer(path, criterion):
    model = WithFeatures(36, PACKINGS[1])

    def loss(images):
        code, copy = model(images)
        return criterion(copy, images.flatten(1)) + code.abs().mean()

    run = trained(path, model, DataLoader(TensorDataset(IMAGES), 16), loss)
    np.testing.assert_allclose(run.probe.targets, IMAGES.flatten(1), atol=1e-6)
    np.testing.assert_allclose(run.probe.outputs[-1], model(IMAGES)[1].detach(), atol=1e-5)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.digit, self.domain = nn.Linear(36, 8), nn.Linear(8, 3), nn.Linear(8, 2)

    def forward(self, images):
        features = self.body(images.flatten(1)).tanh()
        return self.digit(features), self.domain(features)


def test_a_second_task_lends_the_first_neither_its_labels_nor_its_accuracy(path):
    model, shares = TwoHeads(), []
    images, labels = IMAGES.repeat(4, 1, 1, 1), LABELS.repeat(4)

    def loss(x, y):
        digits, domains = model(x)
        shares.append((digits.argmax(1) == y).float().mean().item())
        own = F.cross_entropy(domains, 0 * y) + F.cross_entropy(digits, y)
        return own + F.cross_entropy(model(1 - x)[1], 0 * y + 1)

    run = trained(path, model, epochs(DataLoader(TensorDataset(images, labels), 160), 4), loss)
    assert run.metrics["accuracy"].values == pytest.approx(shares)
    assert not run.header.followed and not diagnosis(run).symptoms


def test_the_answers_of_two_heads_are_not_pooled(path):
    parts = TwoHeads()

    def loss(x, y):
        features = parts.body(x.flatten(1))
        return F.cross_entropy(parts.digit(features), y) + F.cross_entropy(parts.domain(features), 0 * y)

    assert "accuracy" not in trained(path, parts, DataLoader(TensorDataset(IMAGES, LABELS), 10), loss).metrics


def test_examples_are_followed_past_a_penalty_that_has_weights(path):
    model = nn.ModuleDict({"net": WithFeatures(3, PACKINGS[1]), "penalty": nn.Linear(4, 1)})

    def loss(x, y):
        features, scores = model.net(x)
        return F.cross_entropy(scores, y) + model.penalty(features).square().mean()

    run = trained(path, model, epochs(DataLoader(TensorDataset(IMAGES, LABELS), 16), 3), loss)
    assert len(run.header.followed) == 1


class Variational(nn.Module):
    def __init__(self, returns_all):
        super().__init__()
        self.spread, self.mean, self.decoder = nn.Linear(36, 2), nn.Linear(36, 2), nn.Linear(2, 36)
        self.returns_all = returns_all

    def forward(self, x):
        mean, spread = self.mean(x), self.spread(x).exp()
        copy = self.decoder(torch.randn_like(mean) * spread + mean)
        return (copy, mean, spread) if self.returns_all else (copy,)


@pytest.mark.parametrize("returns_all", [False, True])
def test_the_hidden_space_of_a_variational_autoencoder_is_its_mean(path, returns_all):
    model, loader = Variational(returns_all), DataLoader(TensorDataset(IMAGES.flatten(1)), 16)
    run = trained(path, model, loader, lambda x: F.mse_loss(model(x)[0], x))
    assert run.header.features.module == "mean"


def test_under_mixup_the_probe_is_unmixed_and_the_evaluation_has_its_loss(path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 3))
    training, held_out = (
        DataLoader(TensorDataset(IMAGES[n], LABELS[n]), 10) for n in (slice(30), slice(30, 40))
    )

    def loss(x, y):
        scores = model(0.3 * x + 0.7 * x.roll(1, 0))
        return 0.3 * F.cross_entropy(scores, y) + 0.7 * F.cross_entropy(scores, y.roll(1))

    def batches():
        yield from training
        with torch.no_grad():
            seen.extend(F.cross_entropy(model(x), y).item() for x, y in held_out)

    seen = []
    run = trained(path, model, batches(), loss)
    assert np.array_equal(run.probe.inputs, IMAGES[:30]) and np.array_equal(run.probe.targets, LABELS[:30])
    assert run.metrics["val_loss"].values == pytest.approx(seen) and "accuracy" not in run.metrics


def test_the_batches_that_cutmix_spares_give_no_accuracy(path):
    model = nn.Sequential(nn.Flatten(), nn.Linear(36, 3))

    def loss(is_mixed):
        scores = model(IMAGES)
        own = F.cross_entropy(scores, LABELS)
        return (own + F.cross_entropy(scores, LABELS.roll(1))) / 2 if is_mixed else own

    assert "accuracy" not in trained(path, model, [(n == 5,) for n in range(9)], loss).metrics


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.state, self.out = nn.Linear(5, 4), nn.Linear(4, 3)

    def forward(self, token, state, scale=1):
        state = self.state(torch.cat([token, state], 1)).tanh()
        return state, self.out(state) * scale


def test_a_decoder_that_is_called_for_each_token_has_their_accuracy(path):
    model, shares = Cell(), []

    def loss(tokens):
        state, total, right = torch.zeros(1, 4), 0, []
        for token in tokens.reshape(-1, 1):
            state, scores = model(token[None].float(), state, scale=2)
            total += F.cross_entropy(scores, token)
            right.append(scores.argmax() == token)
        shares.append(torch.cat(right).float().mean().item())
        return total

    run = trained(path, model, [(LABELS[n : n + 4],) for n in range(6)], loss)
    assert run.metrics["accuracy"].values[1:] == pytest.approx(shares[1:]) and run.probe is None


def test_a_conditional_autoencoders_examples_keep_their_classes(path):
    model = nn.Bilinear(36, 1, 36)
    loader = DataLoader(TensorDataset(IMAGES.flatten(1), LABELS), 16)
    run = trained(path, model, loader, lambda x, y: F.mse_loss(model(x, y[:, None].float()), x))
    assert np.array_equal(run.probe.groups.read(), LABELS)


def epochs(loader, count):
    for _ in range(count):
        yield from loader
