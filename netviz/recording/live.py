"""One picture in a notebook cell, kept up to date. Another process draws it, so that training goes on."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from time import monotonic

from netviz.errors import NetvizError
from netviz.recording.process import notebook_cell

LEAST_PAUSE, REST = 1.0, 30
"""Between two pictures lie so many seconds, and so many times what the last one took."""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
"""NumPy's further threads would spin on the cores that the training uses."""


def pause_after(began: float) -> float:
    return max(LEAST_PAUSE, REST * (monotonic() - began))


class LivePicture:
    """The cell's output, and the thread that asks for its pictures."""

    def __init__(self, path: Path) -> None:
        if notebook_cell() is None:
            raise NetvizError(
                f"live=True needs a notebook. Elsewhere, run `netviz watch {path}` in another terminal."
            )
        self._path = path.absolute()
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="netviz live", daemon=True)

    def start(self) -> None:
        display = sys.modules["IPython"].display.display
        self._output = display(
            {"text/plain": "netviz is waiting for the first steps."}, raw=True, display_id=True
        )
        self._thread.start()

    def finish(self) -> None:
        """Stop updating, and return once the cell shows the end."""
        self._over.set()
        self._thread.join()

    def _follow(self) -> None:
        command = [sys.executable, "-m", "netviz.api.watch", str(self._path)]
        # Its own session, so that the stop button does not reach it. It ends when its input is closed.
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env=os.environ | ONE_THREAD,
        ) as painter:
            assert painter.stdin and painter.stdout
            is_last, pause = False, 0.0
            painter.stdout.readline()  # it has started
            while not is_last and painter.poll() is None:
                is_last = self._over.wait(pause)
                began = monotonic()
                print(file=painter.stdin, flush=True)
                if picture := painter.stdout.readline().strip():
                    self._output.update({"image/png": picture, "text/plain": "The training so far"}, raw=True)
                pause = pause_after(began)
