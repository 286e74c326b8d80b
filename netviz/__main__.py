"""The process that the `netviz` command runs in."""

import atexit
import gc
import os
import signal
import sys
from io import TextIOWrapper

from netviz.cli.main import main


def run() -> None:
    # torch and matplotlib import a great many long-lived objects. Searching them for garbage, while they
    # load and again at exit, is a noticeable part of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Being told to stop cleans up as Ctrl-C does, so no draft is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.argv[1:2] != ["run"]:  # a user's script keeps the streams that it would have had
        _print_any_text()
    # On Windows click would take a pattern of layers, such as "encoder.*", for one of files.
    main(prog_name="netviz", windows_expand_args=False)


def _print_any_text() -> None:
    """A pipe on Windows is cp1252, which lacks most of what a run's names may hold."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            encoding = None if stream.isatty() or "PYTHONIOENCODING" in os.environ else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


if __name__ == "__main__":
    run()
