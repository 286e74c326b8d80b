"""`netviz watch`"""

import os
import time
from base64 import b64encode
from pathlib import Path
from typing import Any, Protocol

import click

from netviz.basics.files import atomic_write
from netviz.cli.flags import checked, look_flags
from netviz.cli.start_up import skip_matplotlib_docstrings
from netviz.options import FOLDER, parse_options
from netviz.recording.live import ONE_THREAD, pause_after

POLL, RESTART = 0.25, 10.0
"""Seconds between looks for a run, and for which an interrupted one may begin again."""


class Screen(Protocol):
    """Where the pictures go."""

    def show(self, png: bytes) -> None: ...

    def wait(self, seconds: float | None) -> bool:
        """Wait so long, or with None for as long as anyone looks. Returns False once nobody does."""


class ImageFile:
    """A file that is replaced whole."""

    def __init__(self, path: Path) -> None:
        self._path = path
        click.echo(f"Keeping {path} up to date.")

    def show(self, png: bytes) -> None:
        with atomic_write(self._path) as draft:
            draft.write_bytes(png)

    def wait(self, seconds: float | None) -> bool:
        time.sleep(seconds or 0)
        return True


class Window:
    """A window that holds one image."""

    def __init__(self, title: str) -> None:
        import tkinter

        self._tk, self._root, self._open = tkinter, tkinter.Tk(), True
        self._root.title(title)
        self._root.protocol("WM_DELETE_WINDOW", self._close)
        self._label = tkinter.Label(self._root, text="Waiting for the run", borderwidth=0)
        self._label.pack()

    def _close(self) -> None:
        self._open = False

    def show(self, png: bytes) -> None:
        image = self._tk.PhotoImage(data=b64encode(png))
        self._label.configure(image=image)
        self._image = image  # Tk does not keep it alive

    def wait(self, seconds: float | None) -> bool:
        end = time.monotonic() + (float("inf") if seconds is None else seconds)
        while self._open and time.monotonic() < end:
            self._root.update()
            time.sleep(0.05)
        return self._open


@click.command()
@click.argument("path", metavar="RUN", type=Path)
@click.option(
    "-o", "--output", type=Path, metavar="FILE", help="A .png to keep replacing, in place of a window."
)
@look_flags(without=("fps", "duration", "pace", "max_file_size", "at", "bare", "seeds"))
def watch(path: Path, output: Path | None, **flags: Any) -> None:
    """Show a run while it trains, and end with it.

    Without a display, the picture goes to outputs/NAME.png.

    \b
    Example:
      netviz watch run.npz
    """
    options, path = parse_options(**checked(flags)), path.expanduser()
    os.environ.update(ONE_THREAD)  # before NumPy is imported
    skip_matplotlib_docstrings()
    from netviz.api.watch import Follower
    from netviz.film.outputs import targets

    [target] = targets([output or FOLDER / f"{path.stem}.png"], [path], (".png",))
    screen = (None if output else _window(f"netviz: {path}")) or ImageFile(target.path)
    follower, news, problem = Follower(path, options), time.monotonic(), ""
    due = news
    while True:
        began = time.monotonic()
        is_due = began >= due or path.exists()  # a finished file is shown at once
        if is_due and (png := follower.picture()):
            screen.show(png)
            news, due = time.monotonic(), time.monotonic() + pause_after(began)
        elif follower.run and follower.problem != problem:
            problem = follower.problem
            click.echo(f"Waiting. {problem}")
        state = follower.run.header.state if follower.run else "recording"
        if state == "finished" or (state == "interrupted" and time.monotonic() > news + RESTART):
            break
        if not screen.wait(POLL):
            return
    click.echo(f"{path} has ended.")
    screen.wait(None)


def _window(title: str) -> Screen | None:
    try:
        return Window(title)
    except Exception:  # there is no Tk, or no display
        return None
