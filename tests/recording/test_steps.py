"""What counts as a step, and which weights are that step's, in loops as people write them."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.recording import recording
from netviz.runfile.writing import thread
from tests.recording.zoo import any_loss, connections, mlp, record, train

X = torch.randn(20, 4, generator=torch.Generator().manual_seed(1))
Y = X[:, :2].argmax(1)
CE = nn.CrossEntropyLoss()
PROBE = {"probe": (X, Y), "loss_fn": CE}


def weights(model):
    return model[0].weight.detach().numpy().copy()


def backward(model):
    model.zero_grad()
    loss = CE(model(X), Y)
    loss.backward()
    return loss


def descend(model):
    for tensor in model.parameters():
        tensor.data -= 0.3 * tensor.grad


def through_data(model, state):
    """As libraries for averaged weights do it. Torch does not count this as a change."""
    for name, tensor in model.named_parameters():
        tensor.data.copy_(state[name])


def test_optimizers_are_found_and_another_model_s_is_not(path):
    model, other = mlp(4, 3, 2), mlp(4, 2)
    with netviz.Recorder(model, path=path) as rec:
        for kind in (torch.optim.SGD, torch.optim.Adam, torch.optim.Adam):
            train(model, kind(model.parameters(), 0.1), 2, X, recorder=rec)
            train(other, torch.optim.SGD(other.parameters(), 0.1), 1, X)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, *run.metrics["loss"].steps] == list(range(7))
    assert [settings["name"] for settings in run.header.optimizers] == ["SGD", "Adam"]
    assert not run.header.steps_are_logs


@pytest.mark.parametrize("logs", ["never", "at the end", "after each"])
@pytest.mark.parametrize("given", [False, True])
def test_a_gan_s_two_optimizers_make_one_step(path, logs, given):
    model = mlp(4, 3, 2)
    optimizers = [torch.optim.SGD(model[n].parameters(), 0.1) for n in (2, 0)]
    with netviz.Recorder(model, optimizers if given else None, path) as rec:
        for _ in range(4):
            for optimizer in optimizers:
                train(model, optimizer, 1, X, recorder=logs == "after each" and rec)
            if logs == "at the end":
                rec.log(loss=1)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 1, 2, 3, 4]
    assert all(parameter.has_gradient[1:].all() for parameter in run.parameters.values())


@pytest.mark.parametrize("logs", [False, True])
def test_layers_trained_one_after_the_other_lose_no_step(path, logs):
    model = mlp(4, 3, 2)
    first, second = (torch.optim.SGD(model[n].parameters(), 0.1) for n in (2, 0))
    with netviz.Recorder(model, path=path) as rec:
        for optimizer in (first, second, first):
            train(model, optimizer, 3, X, recorder=logs and rec)
    assert netviz.load(path).steps[-1] == 9


def test_an_optimizer_inside_another_counts_once(path):
    class Lookahead(torch.optim.Optimizer):
        def __init__(self, inner):
            super().__init__(inner.param_groups, {})
            self.inner = inner

        def step(self):
            self.inner.step()
            self.param_groups[0]["params"][0].data.mul_(0.5)

    model = mlp(4, 2)
    with netviz.Recorder(model, path=path):
        train(model, Lookahead(torch.optim.SGD(model.parameters(), 0.1)), 3, X)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 1, 2, 3]
    assert np.array_equal(run.layers[0].weight[-1], weights(model))


def test_a_fused_optimizer_under_a_scaler_with_no_gradients(path):
    model = mlp(4, 2)
    optimizer, scaler = torch.optim.Adam(model.parameters(), fused=True), torch.amp.GradScaler("cpu")
    with netviz.Recorder(model, optimizer, path):
        scaler.scale(torch.ones(()))
        scaler.step(optimizer)
    assert netviz.load(path).header.state == "finished"


@pytest.mark.parametrize("scaled", [False, True])
def test_a_layer_in_no_optimizer_has_its_gradients(path, scaled):
    model, scaler = mlp(4, 3, 2), torch.amp.GradScaler("cpu", enabled=scaled)
    expected = torch.autograd.grad(any_loss(model(X)), model[0].weight)[0]
    with netviz.Recorder(model, path=path):
        scaler.scale(any_loss(model(X))).backward()
        scaler.step(torch.optim.SGD(model[2].parameters(), 0.1))
    assert np.allclose(netviz.load(path).layers[0].weight_gradient[1], expected)


@pytest.mark.parametrize("order", ["update, log", "log, update"])
@pytest.mark.parametrize("listen", [True, False])
def test_updates_by_hand_are_counted(path, order, listen, either_size):
    model = mlp(4, 3, 2)
    with netviz.Recorder(model, path=path, listen=listen, **PROBE) as rec:
        nn.init.normal_(model[0].weight)
        rec.log(before=CE(model(X), Y).item())
        history, gradients = [weights(model)], []
        for _ in range(5):
            loss = backward(model)
            gradients.append(model[0].weight.grad.clone())
            for action in order.split(", "):
                descend(model) if action == "update" else rec.log(loss=loss)
            history.append(weights(model))
        rec.log(after=1)
    run = netviz.load(path)
    assert (run.steps.tolist(), run.header.steps_are_logs) == (list(range(6)), not listen)
    assert np.array_equal(run.layers[0].weight, history)
    stored = run.layers[0].weight_gradient[1:]
    assert (
        np.array_equal(stored, gradients) if listen or order == "update, log" else np.isnan(stored[:-1]).all()
    )
    assert run.metrics["val_loss"].values[-1] == pytest.approx(CE(model(X), Y).item())
    assert connections(run) == {"input > 0", "0 > 2"}


@pytest.mark.parametrize(("listen", "steps"), [(True, 7), (False, 3)])
def test_updates_between_logs_are_heard_or_else_one_step(path, listen, steps):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path, listen=listen) as rec:
        for step in range(1, 8):
            loss = backward(model)
            descend(model)
            if step % 3 == 0:
                rec.log(loss=loss)
    run = netviz.load(path)
    assert run.steps.tolist() == list(range(steps + 1))
    assert np.array_equal(run.layers[0].weight[-1], weights(model))


def test_a_loop_by_hand_that_places_its_values_gives_the_true_steps(path):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path, listen=False) as rec:
        for step in range(1, 10):
            loss = backward(model)
            descend(model)
            if step % 3 == 0:
                rec.log(loss=loss, step=step)
    run = netviz.load(path)
    assert (run.steps.tolist(), run.header.steps_are_logs) == ([0, 3, 6, 9], False)


@pytest.mark.parametrize("width", [3, 20_000])
@pytest.mark.parametrize("clearing", ["none", "zero", "data"])
def test_an_update_by_hand_keeps_the_gradients_that_its_loop_clears(path, clearing, width):
    model, gradients = mlp(4, width, 3), []
    with netviz.Recorder(model, path=path, every=2):
        for _ in range(6):
            model(X).square().mean().backward()
            if clearing == "none":
                nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
            gradients.append(model[0].weight.grad.clone())
            for tensor in model.parameters():
                tensor.data.add_(tensor.grad, alpha=-1e-3)
                if clearing == "data":
                    tensor.grad.data.zero_()
            if clearing != "data":
                model.zero_grad(set_to_none=clearing == "none")
    assert np.array_equal(netviz.load(path).layers[0].weight_gradient[1:], gradients[1::2])


def test_a_search_without_gradients_that_loads_each_candidate(path):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path) as rec:
        for _ in range(4):
            model.load_state_dict({name: tensor + 0.1 for name, tensor in model.state_dict().items()})
            rec.log(reward=1)
    assert netviz.load(path).metrics["reward"].steps.tolist() == [1, 2, 3, 4]


def test_the_best_weights_are_no_step_of_a_loop_by_hand(path):
    model = mlp(4, 2)
    best = copy.deepcopy(model.state_dict())
    with netviz.Recorder(model, path=path) as rec:
        for _ in range(3):
            backward(model)
            descend(model)
            rec.log(loss=1)
        last = weights(model)
        model.load_state_dict(best)
        rec.log(test_loss=1)
    run = netviz.load(path)
    assert run.steps[-1] == 3 and np.array_equal(run.layers[0].weight[-1], last)


def test_a_loop_that_goes_on_by_hand_after_its_optimizer(path):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path) as rec:
        train(model, torch.optim.SGD(model.parameters(), 0.1), 3, X, recorder=rec)
        for _ in range(5):
            backward(model)
            descend(model)
            rec.log(loss=1)
    run = netviz.load(path)
    assert run.steps[-1] == 8 and np.array_equal(run.layers[0].weight[-1], weights(model))


def test_a_checkpoint_loaded_and_scored_before_training_is_step_0(path):
    model, checkpoint = mlp(4, 3, 2), mlp(4, 3, 2)
    with netviz.Recorder(model, path=path) as rec:
        model.load_state_dict(checkpoint.state_dict())
        rec.log(val_loss=1)
        train(model, torch.optim.SGD(model.parameters(), 0.1), 2, X)
    run = netviz.load(path)
    assert (run.steps.tolist(), run.metrics["val_loss"].steps.tolist()) == ([0, 1, 2], [0])
    assert np.array_equal(run.layers[0].weight[0], weights(checkpoint))
    assert not run.header.steps_are_logs and run.header.untraced is None


@pytest.mark.parametrize("start", [0, 2])
def test_once_the_loop_counts_its_own_steps_nothing_else_does(path, start):
    model = mlp(4, 2)
    first = record(path, model, X, steps=start, **PROBE).layers[0].weight
    optimizer, history = torch.optim.SGD(model.parameters(), 0.1), list(first)
    with netviz.Recorder(model, path=path, start_step=start, **PROBE) as rec:
        for _ in range(3):
            train(model, optimizer, 4, X, recorder=rec)
            rec.step()
            history.append(weights(model))
    run = netviz.load(path)
    assert run.steps.tolist() == run.probe.steps.tolist() == run.metrics["val_loss"].steps.tolist()
    assert np.array_equal(run.layers[0].weight, history)
    assert run.metrics["loss"].steps.tolist()[start:] == [start + n // 4 for n in range(12)]


@pytest.mark.parametrize("clear", [torch.Tensor.zero_, lambda gradient: gradient.data.zero_()])
def test_gradients_that_were_cleared_are_not_stored_as_zeros(path, clear):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path, every=2) as rec:
        for _ in range(3):
            backward(model)
            descend(model)
            for tensor in model.parameters():
                clear(tensor.grad)
            rec.step()
    assert not netviz.load(path).parameters["0.weight"].has_gradient.any()


@pytest.mark.parametrize("order", ["clamp, log", "log, clamp", "clamp"])
@pytest.mark.parametrize("every", [1, 4])
def test_an_edit_after_every_step_belongs_to_it(path, order, every, either_size):
    model = mlp(4, 3, 2)
    best, optimizer = copy.deepcopy(model.state_dict()), torch.optim.Adam(model.parameters(), 0.05)
    history, losses = [weights(model)], [CE(model(X), Y).item()]
    with netviz.Recorder(model, optimizer, path, every=every, **PROBE) as rec:
        for _ in range(10):
            backward(model)
            optimizer.step()
            for action in order.split(", "):
                for tensor in model.parameters() if action == "clamp" else ():
                    tensor.data.clamp_(-0.1, 0.1)
                if action == "log":
                    rec.log(loss=1)
            history.append(weights(model))
            losses.append(CE(model(X), Y).item())
        model.load_state_dict(best)
    run = netviz.load(path)
    assert run.steps[-1] == 10 and np.array_equal(run.layers[0].weight, np.take(history, run.steps, 0))
    assert run.metrics["val_loss"].values == pytest.approx(np.take(losses, run.steps))


@pytest.mark.parametrize("swap", [lambda model, state: model.load_state_dict(state), through_data])
def test_weights_swapped_in_for_each_validation_are_in_no_snapshot(path, swap, either_size):
    model = mlp(4, 2)
    average, optimizer = copy.deepcopy(model.state_dict()), torch.optim.SGD(model.parameters(), 0.1)
    history = [weights(model)]
    with netviz.Recorder(model, path=path, every=3, **PROBE) as rec:
        for _ in range(4):
            train(model, optimizer, 3, X)
            history.append(weights(model))
            own = copy.deepcopy(model.state_dict())
            swap(model, average)
            rec.log(average_loss=1)
            swap(model, own)
    run = netviz.load(path)
    assert np.array_equal(run.layers[0].weight, history)
    assert run.probe.steps.tolist() == [0, 3, 6, 9, 12]


def test_the_best_weights_loaded_at_the_end_cost_no_step(path, either_size):
    model = mlp(4, 2)
    best = copy.deepcopy(model.state_dict())
    with netviz.Recorder(model, path=path, every=2, **PROBE) as rec:
        train(model, torch.optim.SGD(model.parameters(), 0.1), 3, X)
        last, loss = weights(model), CE(model(X), Y).item()
        model.load_state_dict(best)
        rec.log(test_loss=1)
    run = netviz.load(path)
    assert run.steps.tolist() == run.probe.steps.tolist() == [0, 2, 3]
    assert np.array_equal(run.layers[0].weight[-1], last)
    assert run.metrics["val_loss"].values[-1] == pytest.approx(loss)


@pytest.mark.parametrize("width", [3, 20_000])
def test_one_tensor_overwritten_at_the_end_does_not_pass_for_the_last_step(path, width, monkeypatch, recwarn):
    monkeypatch.setattr(recording, "FRESH", 1e9)
    model = mlp(4, width, 2)
    with netviz.Recorder(model, path=path, every=2, probe=X):
        train(model, torch.optim.SGD(model.parameters(), 1e-4), 3, X)
        model[0].weight.data.zero_()
    run = netviz.load(path)
    assert (run.steps[-1], run.probe.steps[-1], len(recwarn)) == ((3, 2, 0) if width == 3 else (2, 2, 1))
    assert run.layers[0].weight[-1].all()


def test_a_second_snapshot_stores_the_weights_as_they_are_then(path, either_size):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path, every=10, **PROBE) as rec:
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        rec.snapshot()
        train(model, optimizer, 3, X)
        rec.snapshot()
        model[0].weight.data.fill_(2)
        rec.snapshot()
        loss = CE(model(X), Y).item()
        train(model, optimizer, 2, X)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 3, 5] and run.header.untraced is None
    assert (run.layers[0].weight[1] == 2).all()
    assert run.metrics["val_loss"].values[1] == pytest.approx(loss)


@pytest.mark.parametrize("change", ["layer", "parameter", "data"])
def test_a_replaced_layer_or_weight_is_followed(path, change, either_size):
    model, other = mlp(4, 3, 2), nn.Linear(4, 3)
    with netviz.Recorder(model, path=path, every=4) as rec:
        train(model, torch.optim.SGD(model.parameters(), 0.1), 5, X, recorder=rec)
        if change == "layer":
            model[0] = other
        elif change == "parameter":
            model[0].weight = other.weight
        else:
            model[0].weight.data = other.weight.data
        train(model, torch.optim.SGD([model[0].weight], 0.1), 2, X, recorder=rec)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 4, 7]
    assert np.array_equal(run.layers[0].weight[-1], weights(model))
    assert np.array_equal(run.layers[0].weight_gradient[-1], model[0].weight.grad)


def test_bare_tensors_that_are_made_anew_at_each_step(path):
    tensors = {"W": torch.randn(4, 2, requires_grad=True)}
    with netviz.Recorder(tensors, path=path) as rec:
        for _ in range(3):
            loss = CE(X @ tensors["W"], Y)
            [gradient] = torch.autograd.grad(loss, tensors["W"])
            tensors["W"] = (tensors["W"] - gradient).detach().requires_grad_()
            rec.log(loss=loss)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 1, 2, 3]
    assert np.array_equal(run.parameters["W"].values[-1], tensors["W"].detach())


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("change", ["wider", "deeper"])
def test_a_model_that_grows_goes_on_in_a_new_run(path, change, by_hand, either_size, capsys):
    model = mlp(4, 3, 2)

    def steps(count):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(count):
            loss = backward(model)
            descend(model) if by_hand else optimizer.step()
            rec.log(loss=loss)

    with netviz.Recorder(model, path=path, every=1 if by_hand else 4, overwrite=True, **PROBE) as rec:
        steps(5)
        last = weights(model)
        model.append(nn.Linear(2, 2)) if change == "deeper" else model.__setitem__(2, nn.Linear(3, 5))
        steps(4)
    old, new = netviz.load(path.with_name("run-1.npz")), netviz.load(path)
    assert (old.steps[-1], old.header.state, new.steps[0], new.steps[-1]) == (5, "finished", 5 + by_hand, 9)
    assert np.array_equal(old.layers[0].weight[-1], last)
    assert [*old.metrics["loss"].steps, *new.metrics["loss"].steps] == list(range(1, 10))
    assert new.metrics["val_loss"].values[-1] == pytest.approx(CE(model(X), Y).item())
    assert new.header.untraced is None
    assert capsys.readouterr().err.count("run-1.npz") == 1


def test_step_places_values_in_any_order(path):
    with netviz.Recorder(mlp(4, 2), path=path) as rec:
        for step in (600, np.int64(20), torch.tensor(300)):
            rec.log(loss=int(step), step=step)
        rec.log({"step": 7})
        for bad in (-1, 1.5, "3", float("nan")):
            with pytest.raises(netviz.NetvizError, match="step places the values"):
                rec.log(loss=1, step=bad)
    metrics = netviz.load(path).metrics
    assert metrics["loss"].steps.tolist() == metrics["loss"].values.tolist() == [20, 300, 600]
    assert metrics["step"].values.tolist() == [7]


def test_resuming_keeps_a_history_only_if_the_weights_came_from_it(path, capsys):
    mine, other, fresh = mlp(4, 8, 2), mlp(4, 8, 2), mlp(4, 8, 2)
    record(path, other, X, steps=5)
    assert record(path, mine, X, start_step=5).steps.tolist() == [5, 6, 7]
    assert "far from all" in capsys.readouterr().err
    with netviz.Recorder(fresh, path=path, start_step=7):
        fresh.load_state_dict(mine.state_dict())
        train(fresh, torch.optim.SGD(fresh.parameters(), 0.1), 1, X)
    assert netviz.load(path).steps.tolist() == [5, 6, 7, 8]


def test_resuming_from_a_checkpoint_between_two_distant_snapshots(path):
    model = mlp(4, 8, 2)
    optimizer = torch.optim.Adam(model.parameters(), 0.2)
    with netviz.Recorder(model, optimizer, path, every=100):
        train(model, optimizer, 8, X)
        checkpoint = copy.deepcopy(model.state_dict())
        train(model, optimizer, 92, X)
    model.load_state_dict(checkpoint)
    assert record(path, model, X, start_step=8).steps[0] == 0


def test_a_sweep_over_one_model_keeps_its_runs_apart(tmp_path, either_size):
    model, recorders = mlp(4, 2), []
    for n in (1, 2, 3):
        recorders.append(netviz.Recorder(model, path=tmp_path / f"{n}.npz", every=10))
        train(model, torch.optim.SGD(model.parameters(), 0.1), n, X)
    assert [netviz.load(rec.path).steps[-1] for rec in recorders[:2]] == [1, 2]
    for rec in recorders:
        rec.close()
    assert [netviz.load(rec.path).steps[-1] for rec in recorders] == [1, 2, 3]


def test_runs_whose_files_were_closed_for_a_while_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr(thread, "MOST_OPEN", 1)
    models = [mlp(4, 2) for _ in range(3)]
    recorders = [netviz.Recorder(model, path=tmp_path / f"{n}.npz") for n, model in enumerate(models)]
    with pytest.raises(netviz.NetvizError, match="Another recorder"):
        netviz.Recorder(models[0], path=recorders[0].path)
    for _ in range(3):
        for model, rec in zip(models, recorders, strict=True):
            train(model, torch.optim.SGD(model.parameters(), 0.1), 1, X, recorder=rec)
            thread.JOURNALS.flush()
    for model, rec in zip(models, recorders, strict=True):
        rec.close()
        run = netviz.load(rec.path)
        assert run.steps.tolist() == [0, 1, 2, 3] and np.array_equal(run.layers[0].weight[-1], weights(model))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["0.npz", "1.npz", "2.npz"]


SWEEP = """
import resource, threading, torch, netviz
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
for n in range(300):
    model = torch.nn.Linear(2, 1)
    rec = netviz.Recorder(model, path=f"{n}.npz")
    for step in range(2):
        model.bias.data.fill_(n + step)
        rec.log(loss=n)
assert threading.active_count() == 2
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on open files")
@pytest.mark.cpu_only("it runs in a process of its own")
def test_a_sweep_that_closes_no_recorder_needs_few_files_and_one_thread(tmp_path):
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", SWEEP], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) == 300
    for n in range(300):
        run = netviz.load(tmp_path / f"{n}.npz")
        assert (run.layers[0].bias[-1], run.metrics["loss"].values.tolist()) == (n + 1, [n, n])


def test_a_loop_by_hand_that_has_diverged_still_makes_steps(path):
    model = mlp(4, 2)
    with netviz.Recorder(model, path=path) as rec:
        for _ in range(4):
            backward(model)
            for tensor in model.parameters():
                tensor.data -= torch.nan * tensor.grad
            rec.log(loss=1)
    assert netviz.load(path).steps[-1] == 4


def test_a_model_that_changes_its_memory_format_on_the_way(path):
    model, x = nn.Sequential(nn.Conv2d(3, 2, 2)), torch.randn(2, 3, 4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with netviz.Recorder(model, path=path):
        train(model, optimizer, 3, x)
        train(model.to(memory_format=torch.channels_last), optimizer, 2, x)
    assert np.array_equal(netviz.load(path).layers[0].weight[-1], weights(model))


@pytest.mark.cpu_only("on a GPU it is noticed a snapshot later")
def test_a_clamp_that_begins_to_bite_late_is_in_every_snapshot(path):
    model = mlp(4, 300, 2)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    with netviz.Recorder(model, path=path, every=7) as rec:
        for _ in range(40):
            model.zero_grad()
            model[0].weight.sum().backward()
            optimizer.step()
            model[0].weight.data.clamp_(min=-0.9)
            rec.log(loss=1)
    assert netviz.load(path).layers[0].weight.min(axis=(1, 2))[-4:].tolist() == [np.float32(-0.9)] * 4


@pytest.mark.parametrize("clamps", [False, True])
def test_averaged_weights_that_lie_close_are_no_part_of_the_last_step(path, clamps):
    model = mlp(4, 3, 2)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    with netviz.Recorder(model, path=path, every=100) as rec:
        for _ in range(8):
            before = copy.deepcopy(model.state_dict())
            train(model, optimizer, 1, X)
            for tensor in model.parameters() if clamps else ():
                tensor.data.clamp_(-0.1, 0.1)
            rec.log(loss=1)
        last = weights(model)
        through_data(
            model, {name: (before[name] + now) / 2 - 0.01 for name, now in model.state_dict().items()}
        )
    assert np.array_equal(netviz.load(path).layers[0].weight[-1], last)
