"""The process that the `netviz` command runs in."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from io import TextIOWrapper

from netviz.cli.main import main


def run() -> None:
    if sys.argv[1:2] != ["run"]:  # a user's script gets the interpreter as Python has set it up
        _set_up()
    # `netviz run` leaves its script here, as click would take the script's exceptions for its own.
    scripts: list[Callable[[], None]] = []
    try:
        # On Windows click would take a pattern of layers, such as "encoder.*", for one of files.
        main(prog_name="netviz", windows_expand_args=False, obj=scripts)
    except SystemExit:
        if not scripts:
            raise
    scripts.pop()()


def _set_up() -> None:
    # torch and matplotlib import a great many long-lived objects. Searching them for garbage, while they
    # load and again at exit, is a noticeable part of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # NumPy's idle threads would spin for a while, and slow down the core beside theirs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Being told to stop cleans up as Ctrl-C does, so no draft is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A pipe on Windows is cp1252, which lacks most of what a run's names may hold.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            encoding = None if stream.isatty() or "PYTHONIOENCODING" in os.environ else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


if __name__ == "__main__":
    run()
