"""Random models in random loops, against the same training without a recorder and against direct scores."""

import copy
import random
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import netviz
from netviz.recording.capture import snapshots
from netviz.recording.probe.survey import survey

STEPS, ROWS, CLASSES = 7, 24, 3
TRAITS = ("momentum", "counter", "history", "noise", "batch norm", "penalty", "observer", "doubling hook")
CHOICES = {
    "shape": ("rows", "classes last", "classes first", "time first"),
    "outputs": ("alone", "second", "named"),
    "padding": (None, 0, -1, 255),
    "reduction": ("mean", "sum"),
    "updates": ("given", "found", "replaced", "two", "accumulated", "closure", "by hand", "announced"),
    "edit": (None, "before the log", "after the log"),
    "ending": (None, "best weights"),
    "probe": ("tensors", "loader", "call"),
    "every": (None, 1, 3),
}


class Counter:
    calls = 0


class Model(nn.Module):
    def __init__(self, case):
        super().__init__()
        self.case, self.counter, self.history = case, Counter(), {"sizes": []}
        self.first, self.norm, self.last = nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, CLASSES)
        self.key = copy.deepcopy(self.first).requires_grad_(False)

    def forward(self, x):
        case, h = self.case, self.first(x)
        if case["momentum"]:
            self.key.weight.data.lerp_(self.first.weight.data, 0.5)
            self.key.bias.data = self.first.bias.data.clone()
            h = h + self.key(x) * self.training
        if case["counter"]:
            self.counter.calls += 1
            h = h * (1 + self.training / self.counter.calls)
        if case["history"]:
            self.history["sizes"].append(len(x))
            h = h + self.training * sum(self.history["sizes"]) / 1000
        if case["noise"]:
            h = h + self.training * (torch.randn_like(h) + random.random() + np.random.rand()) / 9  # noqa: NPY002
        if case["batch norm"]:
            h = self.norm(h.flatten(0, -2)).view(h.shape)
        if case["shape"] == "time first":
            h = h.cumsum(0)
        self.penalty = h.square().mean()
        scores = self.last(h.tanh())
        scores = scores.mT if case["shape"] == "classes first" else scores
        return {"alone": scores, "second": (h, scores), "named": {"h": h, "y": scores}}[case["outputs"]]


def scores_of(case, outputs):
    """With the classes last."""
    scores = outputs if case["outputs"] == "alone" else outputs[1 if case["outputs"] == "second" else "y"]
    return scores.mT if case["shape"] == "classes first" else scores


def trained(case, path):
    """The state at the end, and for each step the weights and the scores that were true then."""
    torch.manual_seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002
    shape = {"rows": (ROWS,), "time first": (CLASSES, ROWS)}.get(case["shape"], (ROWS, CLASSES))
    x, y = torch.randn(*shape, 4), torch.randint(CLASSES, shape)
    padding = -100 if case["padding"] is None else case["padding"]
    y = y.masked_fill(torch.rand(shape) < 0.3 * (case["padding"] is not None), padding)
    model, seen = Model(case), []
    if case["observer"]:
        model.first.register_forward_hook(lambda _, __, output: seen.append(output))
    if case["doubling hook"]:
        model.last.register_forward_hook(lambda _, __, output: 2 * output)

    def loss_fn(outputs, targets, model=model):
        scores = scores_of(case, outputs).flatten(0, -2)
        loss = F.cross_entropy(scores, targets.flatten(), ignore_index=padding, reduction=case["reduction"])
        return loss + model.penalty if case["penalty"] else loss

    def backward():
        loss = loss_fn(model(x), y) + (seen.pop(0).mean() if case["observer"] else 0)
        loss.backward()
        return loss

    def truth():
        with torch.random.fork_rng(), torch.no_grad():
            states = random.getstate(), np.random.get_state(), len(seen)  # noqa: NPY002
            model.penalty = None
            twin = copy.deepcopy(model).eval()
            outputs = twin(x)
            random.setstate(states[0]), np.random.set_state(states[1])  # noqa: NPY002
            del seen[states[2] :]
        right = (scores_of(case, outputs).argmax(-1) == y)[y != padding].float().mean().item()
        return model.last.weight.tolist(), loss_fn(outputs, y, twin).item(), right

    def clamp(when):
        if case["edit"] == when:
            model.last.weight.data.clamp_(-0.05, 0.05)

    updates, learning = case["updates"], [tensor for tensor in model.parameters() if tensor.requires_grad]
    groups = [learning[:2], learning[2:]] if updates == "two" else [learning]
    optimizers = [torch.optim.Adam(group, 0.05) for group in groups]
    probe = (x, y)
    if case["probe"] == "loader" and case["shape"] != "time first":
        probe = DataLoader(TensorDataset(x, y), 10, shuffle=True)
    elif case["probe"] == "call":
        probe = netviz.Probe(
            {"in": x, "out": y}, call=lambda model, batch: (model(batch["in"]), batch["out"])
        )
    best, truths = copy.deepcopy(model.state_dict()), [truth()]
    given = optimizers if updates == "given" else None
    rec = path and netviz.Recorder(model, given, path, every=case["every"], probe=probe, loss_fn=loss_fn)
    with rec or nullcontext():
        for step in range(STEPS):
            model.zero_grad()
            if updates == "replaced" and step == 3:
                optimizers = [torch.optim.SGD(learning, 0.02)]
            loss = optimizers[0].step(backward) if updates == "closure" else backward()
            if updates == "accumulated":
                loss = backward()
            if updates in ("by hand", "announced"):
                for tensor in (tensor for tensor in learning if tensor.grad is not None):
                    tensor.data -= 0.05 * tensor.grad.sign()
            elif updates != "closure":
                for optimizer in optimizers:
                    optimizer.step()
            clamp("before the log")
            if rec and updates == "announced":
                rec.step()
            if rec:
                rec.log(loss=loss)
            clamp("after the log")
            truths.append(truth())
        if case["ending"]:
            model.load_state_dict(best)
    state = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    draws = torch.rand(1).item(), random.random(), np.random.rand()  # noqa: NPY002
    return (state, model.counter.calls, model.history, len(seen), draws), truths


def random_case(seed):
    choose = random.Random(seed)
    case = {trait: choose.random() < 0.4 for trait in TRAITS}
    case |= {name: choose.choice(options) for name, options in CHOICES.items()}
    if case["updates"] in ("by hand", "announced") and case["edit"]:
        case["edit"] = "before the log"  # there the call itself says when the step is over
    if case["penalty"]:
        case["padding"], case["reduction"] = None, "mean"  # or no way of adding up parts would be exact
    return case | {"large": choose.random() < 0.3, "in parts": choose.random() < 0.3}


@pytest.mark.parametrize("seed", range(120))
def test_the_training_is_untouched_and_every_number_is_true(path, seed, monkeypatch):
    case = random_case(seed)
    if case["large"]:
        monkeypatch.setattr(snapshots, "SMALL", 0)
    if case["in parts"]:
        monkeypatch.setattr(survey, "CHUNK_VALUES", 100)
    end, truths = trained(case, path)
    assert (end, truths) == trained(case, None), case

    run = netviz.load(path)
    assert run.steps[-1] == STEPS and run.metrics["loss"].steps.tolist() == list(range(1, STEPS + 1)), case
    weights, losses, shares = zip(*(truths[step] for step in run.steps), strict=True)
    assert run.parameters["last.weight"].values.tolist() == list(weights), case
    accuracy = run.metrics["val_accuracy" if case["shape"] == "rows" else "val_label_accuracy"]
    assert accuracy.steps.tolist() == run.steps.tolist(), case
    assert run.metrics["val_loss"].values == pytest.approx(losses, rel=1e-4), case
    assert accuracy.values == pytest.approx(shares), case


STYLES = {
    "source": ("loader", "shuffled loader", "loader with sampler", "slices", "whole"),
    "mode": (torch.no_grad, torch.inference_mode, torch.enable_grad),
    "scored by": ("mean", "sum", "none", "module", "own function"),
    "others": (None, "training rows before", "training rows after", "samples"),
    "accumulated": (False, True),
    "scaled": (False, True),
    "at the start": (False, True),
    "updates": ("optimizer", "by hand"),
    "epochs": (3, 3, 3, 70),
}


def own_loss(outputs, targets):
    return -outputs.log_softmax(1).gather(1, targets[:, None]).mean()


def evaluated(style, path):
    """The weights at the end, each step's loss, and the held-out scores by step."""
    torch.manual_seed(0)
    x, y, model = torch.randn(67, 4), torch.randint(CLASSES, (67,)), nn.Linear(4, CLASSES)
    optimizer, losses, truths = torch.optim.SGD(model.parameters(), 0.1), [], {}
    by, scale = style["scored by"], 3 if style["scaled"] else 1
    training_loss = own_loss if by == "own function" else F.cross_entropy
    loss_fn = {"own function": own_loss, "module": nn.CrossEntropyLoss()}.get(by)

    def batches(rows):
        if style["source"] == "loader with sampler":
            return DataLoader(TensorDataset(x, y), 10, sampler=SubsetRandomSampler(range(67)[rows]))
        if "loader" in style["source"]:
            return DataLoader(TensorDataset(x[rows], y[rows]), 10, shuffle="shuffled" in style["source"])
        size = 10 if style["source"] == "slices" else 67
        return list(zip(x[rows].split(size), y[rows].split(size), strict=True))

    def score(rows):
        for inputs, targets in rows:
            outputs = model(inputs * scale)
            loss_fn(outputs, targets) if loss_fn else F.cross_entropy(outputs, targets, reduction=by)

    def evaluate():
        with style["mode"]():
            score(training if style["others"] == "training rows before" else ())
            score(held_out)
            score(training if style["others"] == "training rows after" else ())
            if style["others"] == "samples":
                model(torch.randn(5, 4))
        outputs = (x[40:] * scale @ model.weight.T + model.bias).detach()
        chances = outputs.softmax(1).gather(1, y[40:, None])
        truths[len(losses)] = -chances.log().mean().item(), (outputs.argmax(1) == y[40:]).sum().item() / 27

    training, held_out = batches(slice(40)), batches(slice(40, 67))
    with netviz.Recorder(model, path=path) if path else nullcontext():
        if style["at the start"]:
            evaluate()
        for _ in range(style["epochs"]):
            for inputs, targets in training:
                model.zero_grad()
                count = 1 + style["accumulated"]
                parts = zip((inputs * scale).chunk(count), targets.chunk(count), strict=True)
                losses.append(0)
                for some, wanted in parts:
                    loss = training_loss(model(some), wanted) / count
                    loss.backward()
                    losses[-1] += loss.item()
                if style["updates"] == "optimizer":
                    optimizer.step()
                for tensor in model.parameters() if style["updates"] == "by hand" else ():
                    tensor.data -= 0.1 * tensor.grad
            evaluate()
    return model.weight.tolist(), losses, truths


@pytest.mark.parametrize("seed", range(60))
def test_what_is_heard_of_any_style_of_evaluation_is_true(path, seed):
    choose = random.Random(seed)
    style = {name: choose.choice(options) for name, options in STYLES.items()}
    found = _, losses, truths = evaluated(style, path)
    assert found == evaluated(style, None), style

    metrics = netviz.load(path).metrics
    assert metrics["loss"].values == pytest.approx(losses), style
    for n, name in enumerate(("val_loss", "val_accuracy")):
        assert name in metrics, style
        steps = metrics[name].steps.tolist()
        assert steps[-1] == len(losses) and len(steps) >= len(truths) - 2, style
        assert metrics[name].values == pytest.approx([truths[step][n] for step in steps], rel=1e-5), style
