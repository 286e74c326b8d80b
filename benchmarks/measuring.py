"""Time and peak memory of whole processes, on Linux or macOS."""

import compileall
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
NETVIZ = [sys.executable, "-m", "netviz"]

# A child starts from its parent's peak memory, so a small process in between does the measuring.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_TWICE = """
import contextlib, sys, time
from netviz.cli.main import main
for _ in range(2):
    start = time.perf_counter()
    with contextlib.suppress(SystemExit):
        main(sys.argv[1:], standalone_mode=False)
print(time.perf_counter() - start)
"""


def warm_seconds(arguments):
    """What a netviz command takes the second time in one process, as it does when called from Python."""
    done = subprocess.run([sys.executable, "-c", _TWICE, *arguments], capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def measure(commands, repeats, output=None):
    """name → the medians of (seconds, MB of the largest process, MB of output)."""
    compileall.compile_dir(HERE.parent / "netviz", quiet=1)  # as pip does on installing
    found = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            watch = [sys.executable, "-c", _WATCH, *map(os.fspath, command)]
            seconds, memory = map(float, subprocess.check_output(watch).split())
            memory *= 1e-6 if sys.platform == "darwin" else 1024e-6
            found[name].append((seconds, memory, Path(output).stat().st_size / 1e6 if output else 0))
    return {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in found.items()}


def report(title, results):
    print(title)
    first = next(iter(results.values()))[0]
    for name, (seconds, memory, size) in results.items():
        print(
            f"  {name:32}{seconds:7.2f} s {seconds / first:5.2f}× {memory:6.0f} MB peak {size:6.2f} MB file"
        )


def in_turns(ways, turns):
    """name → the seconds that each generator takes for so many turns after its first, in a random order."""
    seconds = dict.fromkeys(ways, 0.0)
    for way in ways.values():
        next(way)
    for _ in range(turns):
        for name, way in random.sample(list(ways.items()), len(ways)):
            start = time.perf_counter()
            next(way)
            seconds[name] += time.perf_counter() - start
    return seconds
