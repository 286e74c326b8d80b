"""Two gloo processes on loopback."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

import netviz

pytestmark = pytest.mark.cpu_only("it runs in processes of its own")

SCRIPT = """
import datetime, torch, netviz
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
rank = distributed.get_rank()
torch.manual_seed(rank)
x = torch.randn(6, 4)
layers = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 2))
model = nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
with netviz.Recorder(model, optimizer, probe=(x, torch.arange(6) % 2)) as rec:
    for _ in range(4):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
        rec.log(rank=rank)
if rank:
    torch.save(model.module[0].weight.detach(), "weight.pt")

for when in ("before sharding", "after sharding", "after an evaluation"):
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 4))
    if when == "before sharding":
        netviz.Recorder(model, path="early.npz")
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    if when == "after an evaluation":
        with torch.no_grad():
            model(x)
    try:
        when == "before sharding" or netviz.Recorder(model, path="sharded.npz")
    except netviz.NetvizError as error:
        print(error, flush=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(3):
        model(x).square().mean().backward()
        optimizer.step()
distributed.barrier()
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun needs libuv, which torch for Windows lacks")
@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_rank_0_writes_the_one_file_and_a_sharded_model_is_refused(path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    (path.parent / "train.py").write_text(SCRIPT)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [*torchrun, "--master-port", port, "train.py"],
        cwd=path.parent,
        env=os.environ | loopback,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is sharded") == 4
    assert done.stderr.count("stopped recording: The model is sharded") == 1
    assert {file.name for file in path.parent.iterdir()} == {"early.npz", "run.npz", "train.py", "weight.pt"}
    run = netviz.load(path)
    assert ([layer.name for layer in run.layers], len(run.header.edges)) == (["0", "1", "2"], 3)
    assert run.metrics["rank"].values.tolist() == [0] * 4
    assert run.probe.steps.tolist() == [0, 1, 2, 3, 4]
    assert np.array_equal(
        run.layers[0].weight[-1], torch.load(path.with_name("weight.pt"), weights_only=True)
    )
