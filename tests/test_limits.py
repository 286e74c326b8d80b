"""Past a stated limit an input is refused quickly, and a training goes on. Memory and time are capped."""

import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
import torch

import netviz
from tests.chains import recorded_task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

CAP = """
import re, resource, signal, sys
from pathlib import Path

def cap_memory(spare):
    used = int(re.search(r"VmSize:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_AS, (used + spare,) * 2)
"""
CAPPED = f"""{CAP}
import numpy as np, torch, netviz, netviz.api.checkpoints, netviz.reports.decks.explanation
from netviz.tasks.table import table_task

cap_memory(700_000_000)
for call in sys.argv[1:]:
    signal.alarm(30)
    try:
        print("accepted", eval(call) is None, flush=True)
    except netviz.NetvizError as error:
        print(error, flush=True)
"""
CASES = {
    "netviz.Images(torch.zeros(1).expand(64, 3, 20000, 20000))": "Images takes up to 250,000,000 values",
    "netviz.Points(np.broadcast_to(0.0, (10**10, 2)))": "Points takes up to 250,000,000 values",
    "netviz.Text(['x' * 10**6] * 10**6)": "accepted",
    "table_task(Path('huge.csv'), 'y')": "the limit for a table is 500.0 MB",
    "table_task(Path('cells.csv'), 'y')": "more than 20,000,000 cells",
    "table_task(Path('packed.zip.xlsx'), 'y')": "unpacks to 600.0 MB, and the limit is 500.0 MB",
    "table_task(Path('sparse.xlsx'), 'y')": "more than 20,000,000 cells",
    "netviz.explain('run.npz', 'a.pptx', template='packed.zip.xlsx')": "and the limit is 500.0 MB",
    "netviz.from_checkpoints('packed.pt')": "unpacks to 600.0 MB",
    "netviz.from_checkpoints('expanded.pt')": "far more than the file holds",
    "netviz.from_checkpoints('many')": "10,001 checkpoints, and the limit is 10,000",
    "netviz.from_checkpoints('good.pt', metrics='huge.json')": "the limit for a JSON file is 200.0 MB",
    "netviz.from_checkpoints('good.pt', metrics='huge.csv')": "the limit for a table is 500.0 MB",
    "netviz.from_checkpoints('good.pt', metrics='curves.csv')": "10,001 curves, and the limit is 10,000",
}


def make_inputs(folder):
    for name in ("huge.csv", "huge.json"):
        with (folder / name).open("wb") as file:
            file.truncate(10**10)  # a hole, which takes no room
    (folder / "cells.csv").write_text("a,b,c,y\n" + "1,2,3,4\n" * 5_000_001)
    (folder / "curves.csv").write_text(
        ",".join(["step", *(f"m{n}" for n in range(10_001))]) + "\n1" + ",2" * 10_001
    )
    with (
        ZipFile(folder / "packed.pt", "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a", "w") as member,
    ):
        for _ in range(600):
            member.write(bytes(10**6))
    (folder / "packed.zip.xlsx").symlink_to("packed.pt")
    book = openpyxl.Workbook()
    for row in range(1, 2000):
        book.active.cell(row, 16_384, "y")
    book.save(folder / "sparse.xlsx")
    torch.save({"weight": torch.zeros(1).expand(10**6, 10**6)}, folder / "expanded.pt")
    torch.save({"weight": torch.ones(2, 2)}, folder / "good.pt")
    (folder / "many").mkdir()
    for step in range(10_001):
        (folder / "many" / f"{step}.pt").touch()
    recorded_task(folder / "run.npz", task="chain", steps=1)


def test_each_limit_is_named_under_a_cap_on_memory_and_time(tmp_path):
    make_inputs(tmp_path)
    before = set(tmp_path.iterdir())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *CASES], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for (call, expected), said in zip(CASES.items(), done.stdout.splitlines(), strict=True):
        assert expected in said, call
    assert set(tmp_path.iterdir()) == before


TRAINING = f"""{CAP}
import torch
from flood import flood

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
signal.alarm(120)
for step in range(15):
    if step == 3:  # by now the recorder has its thread and its imports
        cap_memory(200_000_000)
    flood(step)
    optimizer.zero_grad()
    loss = model(torch.ones(3, 2)).square().mean()
    loss.backward()
    optimizer.step()
    print("error", loss.item())
"""


def flooded(folder, source):
    """Train with this source's `flood` before each step. Returns the run, and what was said on the way."""
    (folder / "train.py").write_text(TRAINING)
    (folder / "flood.py").write_text(source)
    done = subprocess.run(
        [sys.executable, "-m", "netviz", "run", "train.py"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    said, closing, _ = done.stderr.partition("netviz wrote run.npz: model, ")
    assert done.returncode == 0 and closing, done.stderr
    run = netviz.load(folder / "run.npz")
    assert run.header.state == "finished" and len(run.metrics["loss"].steps) == run.steps[-1] == 15
    return run, said.splitlines()


PRINTING = """
def flood(step):
    if step in (4, 5, 6):
        print("size 0.5 " * 3_000_000)
    if step in (7, 8, 9, 10):
        for n in range(300):
            print(f"often{n} 0.5")
    if step in (12, 13):
        print("a line\\n" * 1_000_000)
"""


def test_a_script_that_prints_without_end_is_told_once_of_every_limit(tmp_path):
    run, [length, labels, lines] = flooded(tmp_path, PRINTING)
    assert "more than 10,000 characters" in length and "size" not in run.metrics
    assert "its limits are 256 curves" in labels
    assert sum(metric.source == "printed" for metric in run.metrics.values()) == 256
    assert "its limit is 100,000 lines and 100 more for each step" in lines
    assert run.metrics["error"].steps.tolist() == list(range(1, 13))


TRACKING = """
import numpy as np
from tensorboardX.writer import SummaryWriter

def flood(step):
    for n in range(2000):
        SummaryWriter().add_scalar(f"curve{step}_{n}x", 0.5)
    for n in range(10):
        SummaryWriter().add_image(f"image{step}_{n}", np.zeros((8, 8)))
    SummaryWriter().add_scalar("curve0_0x", 0.25)
"""
TRACKER = """
class SummaryWriter:
    def add_scalar(self, tag, scalar_value): ...
    def add_image(self, tag, img_tensor): ...
"""


def test_ever_new_names_for_a_tracker_leave_the_loss_and_the_earlier_curves_whole(tmp_path):
    (tmp_path / "tensorboardX").mkdir()
    (tmp_path / "tensorboardX" / "__init__.py").touch()
    (tmp_path / "tensorboardX" / "writer.py").write_text(TRACKER)
    run, [curves, images] = flooded(tmp_path, TRACKING)
    assert "up to 1,000 curves" in curves and "up to 50 names of images" in images
    assert sum(metric.source == "tracker" for metric in run.metrics.values()) == 1000
    assert len(run.media) == 50 and run.metrics["curve0_0x"].steps[-1] == 14
