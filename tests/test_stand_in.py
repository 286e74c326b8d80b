"""The GPU's tests and the recorder's own, on a stand-in for a GPU. It needs a process to itself."""

import subprocess
import sys
from pathlib import Path


def test_the_recorder_on_a_stand_in_for_a_gpu():
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n0",
        "-p",
        "no:cacheprovider",
        "-p",
        "tests.device.plugin",
    ]
    done = subprocess.run(
        [*pytest, "tests/device", "tests/recording"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]
