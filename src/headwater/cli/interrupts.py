"""Ctrl-C and SIGTERM, while a command acts or follows its request."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from headwater.cli.output import note
from headwater.cli.words import count

if TYPE_CHECKING:
    from headwater.scheduler.standin import StandIn


class Interrupts:
    """With no stand-in, as when a server does the work, nothing runs in this process."""

    def __init__(self, standin: "StandIn | None") -> None:
        self._standin = standin
        self._signals = 0
        self._told = False
        self.following = False  # while true, the command keeps asking `stopped`

    @contextmanager
    def caught(self) -> Iterator[Self]:
        """Within this, a first Ctrl-C or SIGTERM drains and a second stops.

        Until a step runs here or a request is followed, the first ends the command.
        """
        main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stopped(self) -> bool:
        """Whether a person has interrupted, and nothing is still running here."""
        if self._standin:
            self._standin.check()
        if not self._signals:
            return False
        running = self._running
        if running and not self._told:
            self._told = True
            note(f"Letting {count(running, 'step')} finish. Press Ctrl-C again to stop at once.")
        return not running

    @property
    def _running(self) -> int:
        return self._standin.running if self._standin else 0

    def _on_signal(self, *_: object) -> None:
        if not (self.following or self._running):
            raise KeyboardInterrupt
        self._signals += 1
        if self._standin:
            (self._standin.drain if self._signals == 1 else self._standin.stop)()
        elif self._signals > 1:  # the server does not answer
            raise KeyboardInterrupt
