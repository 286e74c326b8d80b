import numpy as np
import pytest
import torch

from netviz import NetvizError
from netviz.tasks.devices import find_device
from netviz.tasks.training import Training
from tests.chains import recorded_task

AVAILABLE = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not there, reason=f"no {name} device"))
    for name, there in AVAILABLE.items()
]


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99", *(n for n in AVAILABLE if not AVAILABLE[n])])
def test_a_missing_device_gets_two_lines_with_a_remedy(name):
    with pytest.raises(NetvizError) as error:
        find_device(name)
    cause, remedy = str(error.value).splitlines()
    assert name in cause and "cpu" in remedy


@pytest.mark.parametrize("device", GPUS)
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


@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_solves_the_adder(tmp_path, device):
    assert recorded_task(tmp_path / "run.npz", device=device).metrics["accuracy"].values[-1] == 1


@pytest.mark.skipif(not AVAILABLE["cuda"], reason="no cuda device")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("batch_size", [None, 100])
def test_ordinary_steps_never_make_the_host_wait(tmp_path, monkeypatch, batch_size):
    steps, watched = Training.steps, []

    def watched_steps(training):
        for step, _ in enumerate(steps(training), 1):
            watched.append(10 <= step < 99)
            torch.cuda.set_sync_debug_mode("error" if watched[-1] else "default")
            yield

    monkeypatch.setattr(Training, "steps", watched_steps)
    try:
        run = recorded_task(tmp_path / "run.npz", device="cuda", steps=200, every=100, batch_size=batch_size)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum(watched) == 89 and run.steps.tolist() == [0, 100, 200]
