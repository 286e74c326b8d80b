from itertools import islice

import numpy as np
import pytest
import torch

from netviz import NetvizError
from netviz.tasks.devices import find_device
from netviz.tasks.training import Training
from tests.chains import recorded_task

AVAILABLE = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.fixture(params=["cuda", "mps"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    elif not AVAILABLE["mps"]:
        pytest.skip("no Apple GPU")
    return request.param


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", *(n for n in AVAILABLE if not AVAILABLE[n])])
def test_a_missing_device_gets_two_lines_with_a_remedy(name):
    with pytest.raises(NetvizError) as error:
        find_device(name)
    cause, remedy = str(error.value).splitlines()
    assert name in cause and "cpu" in remedy


@pytest.mark.parametrize(
    "options",
    [
        {"task": "adder"},
        {"task": "adder", "batch_size": 100, "holdout": 0.2},
        {"task": "blobs", "optimizer": "momentum"},
        {"task": "chain"},
    ],
    ids=str,
)
def test_a_gpu_records_the_run_that_the_cpu_does(tmp_path, device, options):
    cpu, gpu = (
        recorded_task(tmp_path / f"{name}.npz", device=name, steps=30, every=1, **options)
        for name in ("cpu", device)
    )
    for here, there in zip(cpu.layers, gpu.layers, strict=True):
        np.testing.assert_allclose(there.weight, here.weight, atol=2e-3)
        np.testing.assert_allclose(there.weight_gradient, here.weight_gradient, atol=2e-3)
    np.testing.assert_allclose(gpu.metrics["loss"].values, cpu.metrics["loss"].values, atol=2e-3)


def test_a_gpu_solves_the_adder(tmp_path, device):
    assert recorded_task(tmp_path / "run.npz", device=device).metrics["accuracy"].values[-1] == 1


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("batch_size", [None, 100])
def test_ordinary_steps_never_make_the_host_wait(tmp_path, monkeypatch, never_waiting, batch_size):
    plain, watched = Training.steps, []

    def watched_steps(training):
        steps = plain(training)
        yield from islice(steps, 10)
        with never_waiting():
            for step in islice(steps, 89):
                yield watched.append(step)
        yield from steps

    monkeypatch.setattr(Training, "steps", watched_steps)
    run = recorded_task(tmp_path / "run.npz", device="cuda", steps=200, every=100, batch_size=batch_size)
    assert len(watched) == 89 and run.steps.tolist() == [0, 100, 200]


def test_a_gpu_that_cannot_start_gets_a_plain_error(monkeypatch):
    def start(*_, **__):
        raise RuntimeError(
            "The NVIDIA driver on your system is too old (found version 12040). Please update."
        )

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", start)
    with pytest.raises(NetvizError, match=r"cannot start: The NVIDIA driver .* 12040\)\.\nUse"):
        find_device("cuda")


def test_a_build_without_cuda_says_where_to_get_one(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(NetvizError, match=r"pip uninstall torch.*pytorch\.org/get-started"):
        find_device("cuda")
