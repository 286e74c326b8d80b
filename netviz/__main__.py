"""The process that the `netviz` command runs in."""

import atexit
import gc
import signal
import sys

from netviz.cli.main import main


def run() -> None:
    # torch and matplotlib import a great many long-lived objects. Searching them for garbage, while they
    # load and again at exit, is a noticeable part of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Being told to stop cleans up as Ctrl-C does, so no draft is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    main(prog_name="netviz")


if __name__ == "__main__":
    run()
