"""What recording costs in this checkout and at an earlier commit, in one run.

    python benchmarks/revisions.py 285047f [adder 784-256-128-10 cnn] [--rounds 15]

Each version lives in a process of its own, and the two take turns. The cases are those of recording.py.
"""

import argparse
import io
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
WAYS = (
    "training alone",
    "netviz, every=10",
    "netviz, every=10, probe",
    "netviz, defaults",
    "netviz, defaults, probe",
)
WORKER = """
import sys, recording
for line in sys.stdin:
    case, way = line.strip().split("|")
    print(recording.seconds(recording.CASES[case], recording.WAYS[way], "cpu")[0], flush=True)
"""


def worker(package):
    paths = os.pathsep.join(map(str, (package, ROOT / "benchmarks")))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", WORKER], env=os.environ | {"PYTHONPATH": paths}, **pipes
    )


def seconds(process, case, way):
    print(f"{case}|{way}", file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", default=["adder", "784-256-128-10"])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", given.commit, "netviz"], cwd=ROOT)
        tarfile.open(fileobj=io.BytesIO(archive)).extractall(folder, filter="data")  # noqa: SIM115
        with worker(folder) as before, worker(ROOT) as after:
            for case in given.cases:
                turns = [(process, way) for process in (before, after) for way in WAYS]
                times = {turn: [] for turn in turns}
                for _ in range(given.rounds):
                    for process, way in random.sample(turns, len(turns)):
                        times[process, way].append(seconds(process, case, way))
                print(f"\n{case:26}  before, s   after, s   change    middle half")
                for way in WAYS:
                    old, new = np.array(times[before, way]), np.array(times[after, way])
                    low, middle, high = np.quantile(new / old - 1, (0.25, 0.5, 0.75))
                    line = (
                        f"{np.median(old):11.3f}{np.median(new):11.3f}{middle:9.1%}{low:8.1%} to {high:.1%}"
                    )
                    print(f"{way:26}{line}", flush=True)


if __name__ == "__main__":
    main()
