"""The process that the `netviz` command runs in."""

import atexit
import gc

from netviz.cli.main import main


def run() -> None:
    # torch and matplotlib import a great many long-lived objects. Searching them for garbage, while they
    # load and again at exit, is a noticeable part of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main(prog_name="netviz")


if __name__ == "__main__":
    run()
