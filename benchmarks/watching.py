"""What `netviz watch` adds to a recorded training on the same machine.

python benchmarks/watching.py [ROUNDS]
"""

import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory

from measuring import NETVIZ
from trainings import cnn


def seconds(watched):
    with TemporaryDirectory() as folder:
        run = f"{folder}/run.npz"
        command = (
            [*NETVIZ, "watch", run, "-o", f"{folder}/now.png"] if watched else [sys.executable, "-c", ""]
        )
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            time.sleep(1)  # it has started
            start = time.perf_counter()
            cnn(run, steps=800)
            return time.perf_counter() - start


def main(rounds=5):
    seconds(False)
    pairs = [(seconds(False), seconds(True)) for _ in range(rounds)]
    print(
        f"Alone {median(a for a, _ in pairs):.1f} s; watched",
        *(f"{b / a - 1:+.1%}" for a, b in sorted(pairs, key=lambda p: p[1] / p[0])),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
