"""Recording on a CUDA device, or on its stand-in."""

import time

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import netviz
from netviz.recording import logbook
from netviz.runfile.writing.thread import JOURNALS
from tests.device.conftest import stand_in
from tests.recording import zoo
from tests.recording.test_harmless import ending, plain, touchy
from tests.recording.zoo import any_loss, connections, mlp, train

X, Y = torch.randn(32, 4, generator=torch.Generator().manual_seed(1)), torch.arange(32) % 3
CE = nn.CrossEntropyLoss()
needs_cuda = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="no CUDA device, and no stand-in will do"
)


@pytest.mark.filterwarnings("ignore:RNN module weights")
@pytest.mark.parametrize(
    ("make", "autocast"), [(touchy, False), (plain, False), pytest.param(plain, True, marks=needs_cuda)]
)
def test_training_is_bit_identical(path, gpu, make, autocast):
    assert ending(path, make, gpu.type, autocast) == ending(None, make, gpu.type, autocast)
    assert netviz.load(path).header.untraced is None


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("width", [8, 600])
@pytest.mark.parametrize("every", [1, 10])
def test_no_step_after_the_third_waits_for_the_device(path, gpu, never_waiting, width, every):
    model, x = mlp(4, width, width, 3).to(gpu), torch.randn(64, 4, device=gpu)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    probe = (x.cpu(), torch.arange(64) % 3)
    with netviz.Recorder(
        model, optimizer, path, every=every, probe=probe, loss_fn=nn.CrossEntropyLoss()
    ) as rec:
        train(model, optimizer, 3, x, recorder=rec)
        with never_waiting():
            train(model, optimizer, 27, x, recorder=rec)
    run = netviz.load(path)
    assert (len(run.steps), run.probe.steps[-1], len(run.metrics["loss"].values)) == (30 // every + 1, 30, 30)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("loaded", [True, False])
@pytest.mark.parametrize("bits", [True, False])
def test_listening_does_not_wait_for_the_device(path, gpu, never_waiting, loaded, bits):
    x, y = torch.randn(96, 1, 4, 4).to(gpu), (torch.arange(96) % 3).to(gpu)
    y, loss_fn = (F.one_hot(y).float(), F.binary_cross_entropy_with_logits) if bits else (y, F.cross_entropy)
    model, losses = nn.Sequential(nn.Flatten(), mlp(16, 8, 3)).to(gpu), []
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def batches(rows):
        sliced = list(zip(x[rows].split(16), y[rows].split(16), strict=True))
        return torch.utils.data.DataLoader(sliced, None) if loaded else sliced

    def epoch(training=batches(slice(64)), testing=batches(slice(64, 96))):  # noqa: B008
        for inputs, targets in training:
            optimizer.zero_grad(set_to_none=False)
            losses.append(loss_fn(model(inputs), targets))
            losses[-1].backward()
            optimizer.step()
        with torch.no_grad():
            return sum(loss_fn(model(inputs), targets) for inputs, targets in testing) / 2

    with netviz.Recorder(model, path=path):
        epoch()
        with never_waiting():
            held_out = [epoch() for _ in range(3)]
    metrics = netviz.load(path).metrics
    assert metrics["loss"].values.tolist() == [loss.item() for loss in losses]
    assert metrics["val_loss"].values[1:] == pytest.approx([loss.item() for loss in held_out])
    assert (len(metrics["accuracy"].steps), len(metrics["val_accuracy"].steps)) == (16, 4)


@needs_cuda
def test_snapshots_are_right_while_the_device_lags_behind(path, gpu):
    model, x = mlp(4, 2000, 2000, 3).to(gpu), torch.randn(64, 4, device=gpu)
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


@needs_cuda
@pytest.mark.parametrize("fused", [False, True])
def test_autocast_with_a_scaler(path, gpu, fused):
    model, x = zoo.MnistCnn().to(gpu), torch.randn(8, 1, 28, 28, device=gpu)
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


def test_naming_the_loss_trips_no_assertion_on_the_device(path, gpu):
    model, x = nn.Sequential(nn.Linear(4, 2), nn.Sigmoid()).to(gpu), torch.randn(8, 4, device=gpu)
    assert zoo.record(path, model, x, probe=(x, x[:, :2] > 0), loss_fn=nn.BCELoss()).header.loss == "bce"


def test_a_model_that_moves_to_the_device_and_back(path, gpu):
    model, x = mlp(4, 300, 300, 2), torch.randn(5, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with netviz.Recorder(
        model, optimizer, path, every=2, probe=(x, torch.arange(5) % 2), loss_fn=nn.CrossEntropyLoss()
    ):
        train(model.to(gpu), optimizer, 3, x.to(gpu))
        model.cpu()
    run = netviz.load(path)
    assert run.steps.tolist() == run.probe.steps.tolist() == [0, 2, 3]
    assert np.array_equal(run.layers[0].weight[-1], model[0].weight.detach())


def test_a_cuda_graph_is_captured_without_the_recorder(path, gpu):
    model, x = mlp(4, 3, 2).to(gpu), torch.randn(5, 4, device=gpu)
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


def test_values_logged_before_a_stall_reach_the_disk(path, gpu, monkeypatch):
    monkeypatch.setattr(logbook, "STALLED", 0.1)
    with netviz.Recorder(mlp(4, 2).to(gpu), path=path) as rec:
        rec.log(loss=torch.tensor(2.0, device=gpu, dtype=torch.bfloat16))
        deadline = time.monotonic() + 30
        while not netviz.load(path).metrics and time.monotonic() < deadline:
            time.sleep(0.05)
        assert netviz.load(path).metrics["loss"].values.tolist() == [2]


def test_nothing_touches_the_device_while_the_user_captures(path, gpu):
    """From another thread, that would break the capture. The pause is a larger model's."""
    model, x = mlp(4, 3, 2).to(gpu), X.to(gpu)
    optimizer, side = torch.optim.SGD(model.parameters(), 0.01), torch.cuda.Stream()
    with netviz.Recorder(model, optimizer, path) as rec:
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            train(model, optimizer, 3, x, recorder=rec)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            train(model, optimizer, 1, x)
            time.sleep(0.6)
    run = netviz.load(path)
    assert (run.steps.tolist(), run.header.state) == ([0, 1, 2, 3], "finished")


def test_an_edit_that_begins_late_is_noticed_without_waiting(path, gpu):
    model, x = mlp(4, 8, 3).to(gpu), X.to(gpu)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    with netviz.Recorder(model, optimizer, path, every=5):
        for step in range(1, 41):
            train(model, optimizer, 1, x)
            if step > 8:
                model[0].weight.data.clamp_(-0.05, 0.05)
            JOURNALS.flush()
    assert np.abs(netviz.load(path).layers[0].weight[-4:]).max() == np.float32(0.05)


def test_a_probe_under_a_default_device(path, gpu):
    with torch.device(gpu):
        model = mlp(4, 8, 3)
        run = zoo.record(path, model, X.to(gpu), probe=(X, Y), loss_fn=CE)
    assert run.metrics["val_loss"].values[-1] == pytest.approx(CE(model(X.to(gpu)), Y.to(gpu)).item())


def test_the_probe_draws_the_same_noise_at_each_evaluation(path, gpu):
    model = zoo.Net(lambda net, x: (h := net.a(x)) + torch.randn_like(h), a=mlp(4, 3)).to(gpu)
    with netviz.Recorder(model, path=path, probe=(X, Y), loss_fn=CE):
        train(model, torch.optim.SGD(model.parameters(), 0.0), 4, X.to(gpu))
    assert len({*netviz.load(path).metrics["val_loss"].values}) == 1


@pytest.mark.filterwarnings("ignore:RNN module weights")
def test_the_lengths_of_packed_sequences_stay_on_the_host(path, gpu):
    def forward(net, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x[..., None], lengths, True, enforce_sorted=False)
        return net.out(net.rnn(packed)[1][-1])

    model = zoo.Net(forward, rnn=nn.RNN(1, 8, batch_first=True), out=nn.Linear(8, 3)).to(gpu)
    run = zoo.record(path, model, X.to(gpu), Y + 1, probe=((X, Y + 1), Y), loss_fn=CE)
    assert run.metrics["val_loss"].values[-1] == pytest.approx(CE(model(X.to(gpu), Y + 1), Y.to(gpu)).item())


def test_a_probe_of_numpy_s_float64_on_a_device_without_it(path, gpu, monkeypatch):
    if stand_in:
        monkeypatch.setattr(stand_in.state, "doubles", False)
    model, x = mlp(4, 1).to(gpu), X.to(gpu)
    run = zoo.record(
        path, model, x, probe=(X.double().numpy(), X[:, :1].double().numpy()), loss_fn=F.mse_loss
    )
    assert run.metrics["val_loss"].values[-1] == pytest.approx(F.mse_loss(model(x), x[:, :1]).item())


def test_the_example_in_the_probe_s_error_works(path, gpu):
    model = mlp(4, 3).to(gpu)
    with pytest.raises(netviz.NetvizError) as error:
        netviz.Recorder(model, path=path, probe=X[:, :2])
    example = str(error.value).partition("probe=")[2].removesuffix(".")
    loader = torch.utils.data.DataLoader([{"x": x, "y": y} for x, y in zip(X, Y, strict=True)], 8)
    probe = eval(example, {"netviz": netviz, "loader": loader, "device": gpu})
    run = zoo.record(path, model, X.to(gpu), probe=probe, loss_fn=CE)
    assert run.metrics["val_loss"].values[-1] == pytest.approx(CE(model(X.to(gpu)), Y.to(gpu)).item())
