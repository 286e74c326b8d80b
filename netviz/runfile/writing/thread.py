"""The one thread that writes all journals, so that no training waits for the disk or for its device.

Ctrl-C only ever lands in the main thread, so it cannot tear a record that is written here.
"""

import os
from threading import Event, Lock, Thread, current_thread
from typing import Protocol

NAME = "netviz journal"
TICK = 0.25
"""Seconds between writes, unless much is waiting."""
MOST_OPEN = 32
"""Runs whose files stay open. The others open theirs again when they have something to write."""


class Writer(Protocol):
    """What the journal thread needs from a run's writer."""

    def write_waiting(self) -> bool:
        """Write what is queued, and return whether the run's files were used."""

    def park(self) -> None:
        """Close the run's files for now."""


class JournalThread:
    """The thread that serves every open run. It lives only while there is one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._writers: dict[Writer, None] = {}
        self._open: dict[Writer, None] = {}
        self._flushes: list[Event] = []
        self._lock, self._wake = Lock(), Event()
        self._thread: Thread | None = None

    def add(self, writer: Writer) -> None:
        with self._lock:
            self._writers[writer] = None
            if self._thread is None:
                self._thread = Thread(target=self._work, name=NAME, daemon=True)
                self._thread.start()

    def remove(self, writer: Writer) -> None:
        """Stop serving a writer. Once this returns, the thread has let go of it."""
        with self._lock:
            self._writers.pop(writer, None)
            self._open.pop(writer, None)
            thread = self._thread
            if self._writers or thread is None:
                return
            self._thread = None
        self._wake.set()
        thread.join()

    def hurry(self) -> None:
        self._wake.set()

    def flush(self) -> None:
        """Wait until all that was queued is written."""
        thread, done = self._thread, Event()
        self._flushes.append(done)
        self._wake.set()
        while thread and thread.is_alive() and not done.wait(TICK):
            pass

    def _work(self) -> None:
        while self._thread is current_thread():
            self._wake.wait(TICK)
            self._wake.clear()
            with self._lock:
                flushes = [self._flushes.pop() for _ in range(len(self._flushes))]
                for writer in self._writers:
                    if writer.write_waiting():
                        self._note_use(writer)
            for done in flushes:
                done.set()

    def _note_use(self, writer: Writer) -> None:
        self._open.pop(writer, None)
        self._open[writer] = None
        if len(self._open) > MOST_OPEN:
            idlest = next(iter(self._open))
            del self._open[idlest]
            idlest.park()


JOURNALS = JournalThread()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=JOURNALS.reset)
