"""The commands for a user's own training, at the usual size and at ten times that.

    python benchmarks/commands.py

The usual size is the script of script.py for 10 epochs, 10 checkpoints of it, and 2 seeds of the spiral.
"""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from measuring import NETVIZ, measure, warm_seconds
from script import SCRIPT
from torch import nn

from netviz.tasks.options import RecordOptions
from netviz.tasks.record import record_task

COMMANDS = {
    "watch": "watch run.npz -o now.png",
    "check": "check run.npz",
    "examples": "examples run.npz",
    "export": "export run.npz -o curves.csv",
    "render": "render run.npz -o a.mp4",
    "render --main histograms": "render run.npz -o a.mp4 --main histograms",
    "explain": "explain run.npz -o a.pdf",
    "report": "report run.npz -o a.html",
    "import": "import saved -o imported.npz --overwrite",
    "render, seeds": "render {seeds} -o a.mp4",
}


def prepare(size):
    """Returns the seeds' files."""
    Path("train.py").write_text(SCRIPT)
    Path("saved").mkdir()
    for step in range(10 * size):
        model = nn.Sequential(nn.Linear(784, 256), nn.Linear(256, 128), nn.Linear(128, 10))
        torch.save(model.state_dict(), f"saved/step_{step * 100}.pt")
    seeds = [f"seed{seed}.npz" for seed in range(2 * size)]
    for seed, name in enumerate(seeds):
        record_task(RecordOptions(task="spiral", seed=seed, steps=300), Path(name), say=lambda _: None)
    return " ".join(seeds)


def timed(size):
    """name → the cells of its row."""
    with TemporaryDirectory() as folder, chdir(folder):
        seeds, script = prepare(size), ["train.py", str(10 * size)]
        both = measure({"alone": [sys.executable, *script], "run": [*NETVIZ, "run", *script]}, 1)
        found = {"The script alone": f"{both['alone'][0]:.1f} | ", "`run`": f"{both['run'][0]:.1f} | "}
        for name, line in COMMANDS.items():
            arguments = line.format(seeds=seeds).split()
            seconds = measure({name: [*NETVIZ, *arguments]}, 1)[name][0]
            found[f"`{name}`"] = f"{seconds:.1f} | {warm_seconds(arguments):.1f}"
        print(f"The run at {size}× takes {Path('run.npz').stat().st_size / 1e6:.0f} MB.")
        return found


if __name__ == "__main__":
    usual, tenfold = timed(1), timed(10)
    print("| | Command, s | Python, s | Tenfold: command, s | Python, s |\n|---|--:|--:|--:|--:|")
    for name in usual:
        print(f"| {name} | {usual[name]} | {tenfold[name]} |")
