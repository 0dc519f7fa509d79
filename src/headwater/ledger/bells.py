"""Wake another process on this machine, through a named pipe.

A pipe works at a path of any length, which a Unix socket does not. A ring is only a hint: where
pipes cannot be made, listeners wake when their time is up and all still works, more slowly.
"""

import contextlib
import errno
import os
import select
import uuid
from pathlib import Path


class Bell:
    """One listener among those in a folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / uuid.uuid4().hex
        unready = self._path.with_suffix(".new")  # `ring` removes a pipe that nobody has open
        try:
            folder.mkdir(parents=True, exist_ok=True)
            os.mkfifo(unready)
            self._ends: tuple[int, ...] = (os.open(unready, os.O_RDWR | os.O_NONBLOCK),)
        except OSError:
            self._ends = os.pipe()
        with contextlib.suppress(OSError):
            unready.rename(self._path)
        self._poll = select.poll()
        self._poll.register(self._ends[0], select.POLLIN)

    def wait(self, seconds: float) -> None:
        if self._poll.poll(seconds * 1000):
            os.read(self._ends[0], 65536)

    def interrupt(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._ends[-1], b".")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        for end in self._ends:
            os.close(end)


def ring(folder: Path) -> None:
    """Wake every listener in a folder, and clear away the pipes of those that died."""
    try:
        names = [name for name in os.listdir(folder) if "." not in name]
    except OSError:
        return
    for name in names:
        path = f"{folder}/{name}"
        with contextlib.suppress(OSError):
            try:
                pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    os.unlink(path)
                continue
            try:
                os.write(pipe, b".")
            finally:
                os.close(pipe)
