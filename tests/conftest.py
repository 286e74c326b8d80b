import compileall
import os
from pathlib import Path

# The tests run side by side, and so do the processes that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")
LONGEST = "test_stand_in.py"


def pytest_sessionstart():
    """Compile the package once. Where Python writes no bytecode, each process of a test would do it again."""
    compileall.compile_dir(Path(__file__).parents[1] / "netviz", quiet=1)


def pytest_collection_modifyitems(items):
    """Start the longest file first, so that no worker is left alone with it at the end."""
    items.sort(key=lambda item: item.path.name != LONGEST)
