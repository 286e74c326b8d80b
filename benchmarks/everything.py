"""Every command on small and large inputs, through the command line and through Python.

    python benchmarks/everything.py [REPEATS]

The Python column is a second call in one process, so it leaves out the imports.
"""

import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
from measuring import NETVIZ, measure, warm_seconds
from trainings import cnn, mlp

from netviz.tasks.options import TASKS

COMMANDS = [
    "--help",
    *(f"record --task {task} -o {task}.npz --overwrite" for task in TASKS),
    *(f"record --data {rows}.csv --target y -o table.npz --overwrite" for rows in (1000, 10000, 100000)),
    "demo",
    "info adder.npz",
    "render adder.npz",
    *(f"render adder.npz -o a.{suffix}" for suffix in ("mp4", "gif", "png", "svg", "pdf")),
    "render adder.npz -o a.png --at 0,300,last",
    *(f"render adder.npz -o frames/%04d.{suffix}" for suffix in ("png", "svg")),
    "render adder.npz -o a.gif --max-file-size 1MB",
    "render adder.npz -o a.mp4 --duration 120",
    *(
        f"render adder.npz -o a.{suffix} --size {size}"
        for size in ("1080p", "4k")
        for suffix in ("mp4", "gif")
    ),
    *(
        f"render {name}.npz -o a.{suffix}"
        for name in ("wide", "deep", "cnn", "spiral")
        for suffix in ("mp4", "gif")
    ),
    "render spiral.npz -o a.mp4 --nodes activations",
    *(f"render {name}.npz -o a.mp4" for name in ("snapshots-10", "snapshots-10000", "points-1000000")),
    "render adder.npz xor.npz circle.npz spiral.npz -o a.mp4",
    "explain adder.npz --example 3+5 -o a.mp4 --duration 12",
    *(f"explain adder.npz -o a.{suffix}" for suffix in ("pptx", "pdf")),
    "check adder.npz",
    "gradcheck adder.npz",
    "gradcheck wide.npz",
    *(f"report {name}.npz" for name in ("adder", "cnn", "snapshots-10000", "points-1000000")),
    "report adder.npz -o a.pptx",
    "report adder.npz -o a.pptx --video",
]


def prepare():
    mlp("wide.npz", (784, 128, 10))
    mlp("deep.npz", (32, *[32] * 20, 10))
    cnn("cnn.npz")
    mlp("snapshots-10.npz", (64, 32, 10), steps=9, every=1)
    mlp("snapshots-10000.npz", (64, 32, 10), steps=9999, every=1)
    mlp("points-1000000.npz", (64, 32, 10), steps=1000, logs_per_step=1000)
    for rows in (1000, 10000, 100000):
        x = np.random.default_rng(0).normal(size=(rows, 6))
        table = np.column_stack([x, x[:, 0] * x[:, 1] > 0])
        np.savetxt(f"{rows}.csv", table, "%.4g", ",", header="a,b,c,d,e,f,y", comments="")


def main(repeats=1):
    with TemporaryDirectory() as folder, chdir(folder):
        prepare()
        print("| `netviz ...` | Command, s | Python, s | Peak MB |\n|---|--:|--:|--:|")
        for line in COMMANDS:
            seconds, memory, _ = measure({line: [*NETVIZ, *line.split()]}, repeats)[line]
            again = warm_seconds(line.split())
            print(
                f"| `{line.removesuffix(' --overwrite')}` | {seconds:.2f} | {again:.2f} | {memory:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
