"""What `serve` and `dev` print as they work.

The scheduler only queues a line, so a slow terminal or a full pipe never holds it up.
"""

import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headwater.cli.output import safe
from headwater.model.facts import CALENDAR_TOPIC, Notice
from headwater.model.reasons import label
from headwater.model.records import RunState
from headwater.model.storage import Changes
from headwater.model.times import format_duration

_MAX_WAITING_LINES = 10_000
_FLUSH_SECONDS = 2.0

log = logging.getLogger("headwater")


class _Journal(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(_MAX_WAITING_LINES)
        self._dropped = 0
        self._printer = threading.Thread(target=self._print, name="journal", daemon=True)
        self._printer.start()

    def emit(self, record: logging.LogRecord) -> None:
        clock = time.strftime("%H:%M:%S", time.localtime(record.created))
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        gap = f"({self._dropped:,} lines were dropped)\n" if self._dropped else ""
        try:
            self._lines.put_nowait(f"{gap}{clock} {level}{self.format(record)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def finish(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(None)
        self._printer.join(_FLUSH_SECONDS)

    def _print(self) -> None:
        # Unbuffered: a thread stuck inside `sys.stderr` would abort the interpreter as it exits.
        with suppress(OSError):
            while (line := self._lines.get()) is not None:
                data = safe(line).encode(sys.stderr.encoding, "backslashreplace")
                while data:
                    data = data[os.write(sys.stderr.fileno(), data) :]


@contextmanager
def printing() -> Iterator[None]:
    """Print Headwater's log on standard error."""
    journal = _Journal()
    log.addHandler(journal)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(journal)
        journal.finish()


def log_commit(changes: Changes, *, each_run: bool) -> None:
    """Log failed runs, alerts and ending calendars; with `each_run`, other ended runs too."""
    for run in changes.runs:
        if run.state is RunState.FAILED:
            log.error("Run %d of %s failed: %s", run.id, label(run.job, run.key), run.error)
        elif each_run and run.ended is not None and run.started is not None:
            took = format_duration(max(run.ended - run.started, 0.0))
            log.info("Run %d of %s %s after %s.", run.id, label(run.job, run.key), run.state, took)
    for fact in changes.facts:
        if isinstance(fact, Notice) and fact.topic.startswith(CALENDAR_TOPIC):
            log.warning("%s", fact.message)
    told = (
        {run.id for run in changes.runs if run.state is RunState.FAILED} if changes.alerts else ()
    )
    for alert in changes.alerts:
        if alert.kind != "failed" or alert.run not in told:
            level = logging.INFO if alert.kind == "recovered" else logging.WARNING
            log.log(level, "%s", alert.message)
