"""Recording on a CUDA device."""

import time

import numpy as np
import pytest
import torch
from torch import nn

import netviz
from netviz.recording import logbook
from tests.recording import zoo
from tests.recording.test_harmless import ending, plain, touchy
from tests.recording.zoo import any_loss, connections, mlp, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.filterwarnings("ignore:RNN module weights")
@pytest.mark.parametrize(("make", "autocast"), [(touchy, False), (plain, False), (plain, True)])
def test_training_is_bit_identical(path, make, autocast):
    assert ending(path, make, "cuda", autocast) == ending(None, make, "cuda", autocast)
    assert netviz.load(path).header.untraced is None


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("width", [8, 400, 2000])
def test_no_step_after_the_third_waits_for_the_device(path, width):
    model, x = mlp(4, width, width, 3).cuda(), torch.randn(64, 4, device="cuda")
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    probe = (x.cpu(), torch.arange(64) % 3)
    with netviz.Recorder(model, optimizer, path, every=50, probe=probe, loss_fn=nn.CrossEntropyLoss()) as rec:
        train(model, optimizer, 3, x, recorder=rec)
        torch.cuda.set_sync_debug_mode("error")
        try:
            train(model, optimizer, 2497, x, recorder=rec)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    run = netviz.load(path)
    assert (len(run.steps), len(run.probe.steps), len(run.metrics["loss"].values)) == (51, 51, 2500)


def test_snapshots_are_right_while_the_device_lags_behind(path):
    model, x = mlp(4, 2000, 2000, 3).cuda(), torch.randn(64, 4, device="cuda")
    optimizer, weights, losses = torch.optim.SGD(model.parameters(), 1e-3), [], []
    with netviz.Recorder(model, optimizer, path, every=1) as rec:
        for _ in range(20):
            torch.cuda._sleep(20_000_000)
            train(model, optimizer, 1, x)
            weights.append(model[2].weight.detach().clone())
            losses.append(any_loss(model(x)).detach())
            rec.log(loss=losses[-1])
    run, weights = netviz.load(path), torch.stack(weights).cpu().numpy()
    rows, columns = run.layers[1].indices
    assert np.array_equal(run.layers[1].weight[1:], weights[:, rows][:, :, columns])
    assert np.allclose(
        run.parameters["2.weight"].statistics["std"][1:], weights.std(axis=(1, 2), dtype=float)
    )
    assert run.metrics["loss"].values.tolist() == torch.stack(losses).tolist()


@pytest.mark.parametrize("fused", [False, True])
def test_autocast_with_a_scaler(path, fused):
    model, x = zoo.MnistCnn().cuda(), torch.randn(8, 1, 28, 28, device="cuda")
    optimizer = torch.optim.Adam(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler(init_scale=256)
    with netviz.Recorder(model, optimizer, path, probe=(x, torch.arange(8))):
        for factor in (1, torch.inf, 1):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.float16):
                loss = any_loss(model(x)) * factor
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    run = netviz.load(path)
    assert run.steps.tolist() == ([0, 1, 2, 3] if fused else [0, 1, 2])
    assert np.array_equal(run.layers[-1].weight_gradient[-1], model.fc2.weight.grad.cpu())
    assert "conv2 > fc1 0:144" in connections(run)


def test_naming_the_loss_trips_no_assertion_on_the_device(path):
    model, x = nn.Sequential(nn.Linear(4, 2), nn.Sigmoid()).cuda(), torch.randn(8, 4, device="cuda")
    assert zoo.record(path, model, x, probe=(x, x[:, :2] > 0), loss_fn=nn.BCELoss()).header.loss == "bce"


def test_a_model_that_moves_to_the_device_and_back(path):
    model, x = mlp(4, 300, 300, 2), torch.randn(5, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(
        model, optimizer, path, every=2, probe=(x, torch.arange(5) % 2), loss_fn=nn.CrossEntropyLoss()
    ):
        train(model.cuda(), optimizer, 3, x.cuda())
        model.cpu()
    run = netviz.load(path)
    assert run.steps.tolist() == run.probe.steps.tolist() == [0, 2, 3]
    assert np.array_equal(run.layers[0].weight[-1], model[0].weight.detach())


def test_a_cuda_graph_is_captured_without_the_recorder(path):
    model, x = mlp(4, 3, 2).cuda(), torch.randn(5, 4, device="cuda")
    optimizer, graph, side = (
        torch.optim.SGD(model.parameters(), 0.01),
        torch.cuda.CUDAGraph(),
        torch.cuda.Stream(),
    )
    with netviz.Recorder(model, optimizer, path, every=2) as rec:
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            train(model, optimizer, 3, x, recorder=rec)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph):
            train(model, optimizer, 1, x, recorder=rec)
            loss = any_loss(model(x))
        for _ in range(4):
            graph.replay()
            rec.step()
            rec.log(loss=loss)
    run = netviz.load(path)
    assert run.steps.tolist() == [0, 2, 4, 6, 7]
    assert len(set(run.metrics["loss"].values)) == 7
    assert np.array_equal(run.layers[0].weight[-1], model[0].weight.detach().cpu())


def test_values_logged_before_a_stall_reach_the_disk(path, monkeypatch):
    monkeypatch.setattr(logbook, "STALLED", 0.1)
    with netviz.Recorder(mlp(4, 2).cuda(), path=path) as rec:
        rec.log(loss=torch.tensor(2.0, device="cuda", dtype=torch.bfloat16))
        deadline = time.monotonic() + 30
        while not netviz.load(path).metrics and time.monotonic() < deadline:
            time.sleep(0.05)
        assert netviz.load(path).metrics["loss"].values.tolist() == [2]
