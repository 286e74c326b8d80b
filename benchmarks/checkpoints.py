"""Importing twenty checkpoints of 100 million parameters, beside a loop of torch.load.

python benchmarks/checkpoints.py

It needs 8 GB of disk.
"""

import sys
from tempfile import TemporaryDirectory

import torch
from measuring import NETVIZ, measure, report

LOOP = """
import glob, sys, torch
states = (torch.load(path) for path in sorted(glob.glob(sys.argv[1] + "/*.pt")))
found = [[{} for weight in state.values()] for state in states]
"""
STATISTICS = "(weight.mean(), weight.std(), weight.aminmax())"


def main():
    state = {f"blocks.{n}.weight": torch.randn(2048, 2048) for n in range(24)}
    with TemporaryDirectory() as folder:
        for step in range(20):
            torch.save(state, f"{folder}/step{step}.pt")
        commands = {
            "netviz import": [*NETVIZ, "import", folder, "-o", f"{folder}/run.npz", "--overwrite"],
            "torch.load alone": [sys.executable, "-c", LOOP.format("None"), folder],
            "torch.load, the same statistics": [sys.executable, "-c", LOOP.format(STATISTICS), folder],
        }
        report("Twenty checkpoints", measure(commands, 3))


if __name__ == "__main__":
    main()
