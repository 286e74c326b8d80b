"""`netviz run`, on scripts that know nothing of it."""

import subprocess
import sys

import numpy as np
import pytest

import netviz

CLASSIFIER = """
import os, sys
assert "torch" not in sys.modules and "numpy" not in sys.modules
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.drop, self.fc2 = nn.Linear(5, 8), nn.Dropout(), nn.Linear(8, 3)

    def forward(self, x):
        return self.fc2(self.drop(self.fc1(x).relu()))

def main():
    torch.manual_seed(0)
    x = torch.randn(200, 5)
    y, scale = x[:, :3].argmax(1), float(sys.argv[2])
    train_loader = DataLoader(TensorDataset(x[:128], y[:128]), 32, shuffle=True, num_workers=1)
    test_loader = DataLoader(TensorDataset(x[128:], y[128:]), 32)
    model, criterion = Net(), nn.CrossEntropyLoss()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu", 64.0)
    for epoch in range(2):
        for inputs, targets in train_loader:
            optimizer.zero_grad()
            halves = [criterion(model(inputs[n::2] * scale), targets[n::2]) / 2 for n in (0, 1)]
            for half in halves:
                scaler.scale(half).backward()
            scaler.step(optimizer)
            scaler.update()
    print(sum(halves).item(), criterion(model.eval()(x[128:]), y[128:]).item(), torch.rand(()).item())
    print(sys.argv[1:], __name__, os.path.basename(sys.path[0]), model.fc1.weight.tolist())
    sys.exit(3)

if __name__ == "__main__":
    main()
"""
GAN = """
import torch
from torch import nn
netG, netD, unused = nn.Linear(2, 3), nn.Linear(3, 1), nn.Linear(1, 1)
optimizers = [torch.optim.Adam(net.parameters()) for net in (netD, netG, unused)]
for step in range(5):
    for sign, optimizer in zip((1, -1), optimizers):
        optimizer.zero_grad()
        (sign * (netD(netG(torch.randn(4, 2))).mean() * 0 + 7)).backward()
        optimizer.step()
1 / 0
"""
PARALLEL = """
import torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for step in range(4):
    optimizer.zero_grad()
    model(torch.ones(3, 2)).square().mean().backward()
    optimizer.step()
torch.distributed.destroy_process_group()
"""


@pytest.fixture
def python(tmp_path):
    def run(source, *arguments):
        (tmp_path / "train.py").write_text(source)
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    return run


def test_it_trains_as_it_does_alone_and_gets_its_loss_and_its_held_out_examples(python, tmp_path):
    alone = python(CLASSIFIER, "train.py", "-o", "1")
    watched = python(CLASSIFIER, "-m", "netviz", "run", "train.py", "-o", "1")
    assert (watched.returncode, watched.stdout) == (3, alone.stdout)
    assert watched.stderr == "netviz wrote run.npz: Net, 8 steps.\n"
    run = netviz.load(tmp_path / "run.npz")
    assert run.header.is_chain and run.probe.steps[[0, -1]].tolist() == [0, 8]
    found = [run.metrics[name].values[-1] for name in ("loss", "val_loss")]
    np.testing.assert_allclose(found, np.array(alone.stdout.split()[:2], float), rtol=1e-5)


def test_a_module_whose_loop_scales_its_inputs_gets_no_probe(python, tmp_path):
    assert python(CLASSIFIER, "-m", "netviz", "run", "-o", "m.npz", "-m", "train", "-o", "5").returncode == 3
    run = netviz.load(tmp_path / "m.npz")
    assert run.probe is None and list(run.metrics) == ["loss"]


def test_each_model_gets_a_run_and_an_error_keeps_its_traceback(python, tmp_path):
    done = python(GAN, "-m", "netviz", "run", "train.py")
    assert done.returncode == 1 and done.stderr.count('File "') == 1 and "ZeroDivisionError" in done.stderr
    assert "run.npz: netD, 5 steps" in done.stderr and "run-netG.npz: netG, 5 steps" in done.stderr
    losses = {
        file.name: netviz.load(file).metrics["loss"].values.tolist() for file in tmp_path.glob("*.npz*")
    }
    assert losses == {"run.npz": [7] * 5, "run-netG.npz": [-7] * 5}


@pytest.mark.parametrize(
    "source", ["print(1)", "import torch; torch.optim.Adam(torch.nn.Linear(1, 1).parameters())"]
)
def test_where_nothing_trains_it_says_so_and_the_earlier_run_stays(python, tmp_path, source):
    (tmp_path / "run.npz").write_text("earlier")
    done = python(source, "-m", "netviz", "run", "train.py")
    assert done.returncode == 0 and "recorded nothing" in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.glob("*.npz*")} == {"run.npz": "earlier"}


def test_a_loop_without_an_optimizer(python, tmp_path):
    source = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1))
for step in range(10):
    model.zero_grad()
    model(torch.ones(3, 2)).square().mean().backward()
    for weight in model.parameters():
        weight.data -= 0.01 * weight.grad
print(model[2].bias.item())
"""
    done = python(source, "-m", "netviz", "run", "train.py")
    run = netviz.load(tmp_path / "run.npz")
    assert run.header.is_chain and run.layers[1].bias[-1] == float(done.stdout)
    assert run.steps[-1] == 9 and len(run.metrics["loss"].values) == 10


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun needs libuv, which torch for Windows lacks")
def test_under_torchrun_the_first_rank_records(python, tmp_path):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    done = python(PARALLEL, *launch, "-m", "netviz", "run", "train.py")
    assert done.stderr.count("netviz ") == 1, done.stderr
    assert len(netviz.load(tmp_path / "run.npz").metrics["loss"].values) == 4
