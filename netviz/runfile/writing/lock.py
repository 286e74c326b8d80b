"""The sole right to record to a path, and what becomes of the run that was there before."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

from netviz.basics.console import tell
from netviz.basics.files import make_way, naming_errors, numbered, temporary_name
from netviz.errors import NetvizError
from netviz.runfile.paths import RunFiles, files_of

_claimed: set[Path] = set()


class RunLock:
    """The sole right to record to a path. The system drops it if the process dies."""

    def __init__(self, path: Path) -> None:
        self.given = path
        self._earlier: RunFiles | None = None
        self._replaced: RunFiles | None = None
        real = Path(os.path.realpath(path))  # the same file after a change of folder, and through a link
        with naming_errors(path):
            make_way(real, path)
            self.files = files_of(real)
            self.files.journal.exists()  # fails now if the name is too long
            self._is_soft = not _can_lock(real.parent)
            self._lock = (SoftFileLock if self._is_soft else FileLock)(_lock_path(real), thread_local=False)
            if real in _claimed:
                raise self._refusal()
            self.lock()
        _claimed.add(real)

    def lock(self) -> None:
        """Keep other processes out. This takes an open file, so an idle run may `unlock` for a while."""
        if self._lock.is_locked:
            return
        try:
            with _unlogged():
                self._lock.acquire(blocking=False)
        except Timeout:
            raise self._refusal() from None

    def unlock(self) -> None:
        if self._lock.is_locked:
            if not self._is_soft and sys.platform != "win32":  # otherwise filelock removes the file itself
                with suppress(OSError):
                    _lock_path(self.files.run).unlink()
            with _unlogged():
                self._lock.release()

    def clear(self, overwrite: bool = False) -> Path | None:
        """Move any run aside, and return where it went. To `overwrite` it, it is removed in `close`."""
        with naming_errors(self.given):
            if not any(map(Path.exists, self.files)):
                return None
            aside = files_of(next(filter(_is_free, numbered(self.files.run))))
            self.files.move_to(aside)
        if overwrite:
            self._replaced = aside
        self._earlier = self._earlier or aside
        return self._as_given(aside)

    def tell_of(self, moved_to: Path | None) -> None:
        if moved_to:
            tell(f"Moved the earlier {self.given} to {moved_to}.")

    def undo(self) -> None:
        """Remove the new run, and put back the one that was there."""
        self.files.remove()
        if self._earlier:
            self._earlier.move_to(self.files)
        self._earlier = self._replaced = None

    def close(self, *, succeeded: bool = False) -> None:
        """Give up the path. A run that was to be overwritten goes only once a new one has `succeeded` it."""
        replaced, self._replaced = self._replaced, None
        if replaced and succeeded:
            replaced.remove()
        elif replaced:
            self.tell_of(self._as_given(replaced))
        self.unlock()
        _claimed.discard(self.files.run)

    def _as_given(self, aside: RunFiles) -> Path:
        return aside.run if self.given.is_symlink() else self.given.with_name(aside.run.name)

    def _refusal(self) -> NetvizError:
        stale = f" If none is, remove {_lock_path(self.files.run)}." if self._is_soft else ""
        return NetvizError(
            f"Another recorder is writing {self.given}. Close it first, or record to another path.{stale}"
        )


@contextmanager
def _unlogged() -> Iterator[None]:
    """Silence filelock, whose remarks would land in the log of a script that logs at the level DEBUG."""
    logger = logging.getLogger("filelock")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _can_lock(folder: Path) -> bool:
    """Whether the system can lock files in a folder.

    Some Lustre and NFS mounts cannot. There, that the lock file exists is the lock.

    This also fails for a folder that cannot be written, which filelock would take for another holder.
    """
    trial = temporary_name(folder)
    try:
        with trial.open("x") as file:
            if sys.platform != "win32":
                import fcntl

                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    return False
        return True
    finally:
        trial.unlink(missing_ok=True)


def _lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def _is_free(path: Path) -> bool:
    return not any(map(os.path.lexists, (*files_of(path), _lock_path(path))))
