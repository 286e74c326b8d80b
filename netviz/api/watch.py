"""The picture of a run that is still being recorded. As a program, it serves a notebook's `LivePicture`."""

import sys
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

from netviz.api.arguments import load_runs
from netviz.basics.messages import language
from netviz.drawing.canvas import own_settings
from netviz.drawing.training import TrainingScene
from netviz.errors import NetvizError
from netviz.options import Options, parse_options
from netviz.runfile.loading import load
from netviz.runfile.paths import files_of
from netviz.runfile.run import Run


class Follower:
    """Whichever run is at a path: one that has not begun, is going on, or has taken another's place."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options
        self._seen: object = None
        self.run: Run | None = None
        self.problem = ""
        """Why a run that is going on has no picture yet."""

    def picture(self) -> bytes | None:
        """A PNG, if anything is new."""
        files = files_of(self._path.resolve())
        state = []
        for file in files:
            with suppress(OSError):
                found = file.stat()
                state.append((found.st_ino, found.st_size, found.st_mtime_ns))
        if not state or state == self._seen:
            return None
        self._seen = state
        try:
            self.run = self.run.reload() if self.run else load(self._path)
            with own_settings(), language(self._options.lang):
                scene = TrainingScene(load_runs(self.run, self._options.lang), self._options)
                scene.show(scene.end)
                return scene.canvas.png()
        except NetvizError as error:
            if files.run.exists():
                raise
            self.problem = str(error)  # its first snapshot, or a panel's first value, may be yet to come
            return None


def _serve(path: Path) -> None:
    """Answer each line with one that holds a picture, or nothing."""
    follower = Follower(path, parse_options())
    print(flush=True)
    for _ in sys.stdin:
        picture = b""
        with suppress(NetvizError):
            picture = follower.picture() or b""
        print(b64encode(picture).decode(), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
