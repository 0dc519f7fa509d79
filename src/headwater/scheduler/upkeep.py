"""Remove old values, logs and history: on request, and by itself while a scheduler runs."""

import contextlib
import logging
import os
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from msgspec import Struct

from headwater.execute.store import Store
from headwater.ledger import Ledger, pruning
from headwater.model.errors import UsageError
from headwater.model.graph import Graph
from headwater.model.times import NEVER, parse_duration
from headwater.model.topology import Topology
from headwater.processes.channel import CallError, answer
from headwater.processes.helper import Helper
from headwater.processes.launch import spawn
from headwater.scheduler.retention import Retention, Verdict
from headwater.scheduler.settings import Settings

DEFAULT_KEEP_SECONDS = 30 * 86400.0
DEFAULT_AUDIT_KEEP_SECONDS = 400 * 86400.0  # a yearly review finds the whole year
FIRST_PASS_SECONDS = 600.0
PASS_EVERY_SECONDS = 6 * 3600.0

_ATTEMPT_OF_VALUE = re.compile(r"values/\d+/(\d+)-")
_log = logging.getLogger("headwater")


class Collected(Struct, frozen=True):
    """What was removed, or in a dry run would be."""

    values: int
    logs: int
    bytes: int
    runs: int
    updates: int
    alerts: int
    requests: int
    checks: int = 0
    actions: int = 0


def gc(
    ledger: Ledger,
    store_url: str,
    *,
    keep_seconds: float = DEFAULT_KEEP_SECONDS,
    dry_run: bool = False,
    not_after: float = NEVER,
) -> Collected:
    """Remove what is older than `keep_seconds` and neither current nor in use.

    It is safe beside a scheduler because of its order. An attempt is in the ledger before it
    writes, so listing the files first means that the ledger knows the author of each. Rows go
    before files, so an interruption leaves only files that the next pass finds.

    Ages are counted up to `not_after`, if the clock reads later than that.
    """
    store, now = Store(store_url), min(time.time(), not_after)
    cutoff = now - keep_seconds
    old_values = [file for file in store.list_values() if file.modified < cutoff]
    log_sizes: dict[int, list[int]] = defaultdict(list)
    for run, file in store.list_logs():
        log_sizes[run].append(file.size)
    graph, _ = ledger.definitions() or (Graph(), None)
    topology = Topology(graph)
    with pruning.survey(ledger) as survey:
        verdict = Retention(survey, topology, now, keep_seconds).decide()
    values = [file for file in old_values if _is_unused(file.path, verdict)]
    logs = {
        run: sizes
        for run, sizes in log_sizes.items()
        if run <= verdict.counters.run and run not in verdict.kept_runs
    }
    if not dry_run:
        pruning.remove(
            ledger,
            runs=verdict.runs,
            updates=verdict.updates,
            requests=verdict.requests,
            alerts=verdict.alerts,
            checks=verdict.checks,
        )
        store.delete_values(file.path for file in values)
        for run in logs:
            store.delete_logs(run)
    return Collected(
        values=len(values),
        logs=sum(map(len, logs.values())),
        bytes=sum(file.size for file in values) + sum(map(sum, logs.values())),
        runs=len(verdict.runs),
        updates=len(verdict.updates),
        alerts=len(verdict.alerts),
        requests=len(verdict.requests),
        checks=len(verdict.checks),
        actions=trim_audit(ledger, now, dry_run=dry_run),
    )


def trim_audit(ledger: Ledger, now: float, *, dry_run: bool = False) -> int:
    """No caller can shorten the audit trail's retention, or `gc` could cover someone's tracks."""
    if (keep_seconds := _audit_keep_seconds()) is None:
        return 0
    old = ledger.access.actions_before(now - keep_seconds)
    if not dry_run:
        pruning.remove(ledger, actions=old)
    return len(old)


def attempt_of(path: str) -> int | None:
    """The attempt that wrote a value file."""
    named = _ATTEMPT_OF_VALUE.match(path)
    return int(named[1]) if named else None


def _is_unused(path: str, verdict: Verdict) -> bool:
    """A file from an attempt that this ledger never made is somebody else's, and stays."""
    if path in verdict.kept_values or (attempt := attempt_of(path)) is None:
        return False
    return attempt <= verdict.counters.attempt and attempt not in verdict.live_attempts


def configured_keep_seconds() -> float | None:
    """Return how long HEADWATER_KEEP keeps history, or None if it is kept for ever."""
    return _keep_seconds("HEADWATER_KEEP", DEFAULT_KEEP_SECONDS)


def _audit_keep_seconds() -> float | None:
    return _keep_seconds("HEADWATER_KEEP_AUDIT", DEFAULT_AUDIT_KEEP_SECONDS)


def _keep_seconds(variable: str, default: float) -> float | None:
    text = os.environ.get(variable, "").strip()
    if text.lower() == "forever":
        return None
    try:
        return parse_duration(text) if text else default
    except UsageError as error:
        raise UsageError(f'{variable} is a duration or "forever". {error}') from None


@contextlib.contextmanager
def collecting(settings: Settings) -> Iterator[None]:
    """Collect now and then, in another process so that no decision waits on it."""
    keep_seconds = configured_keep_seconds()
    if (keep_seconds, _audit_keep_seconds()) == (None, None):
        yield
        return
    over: Future[None] = Future()

    def repeat() -> None:
        pause_seconds = FIRST_PASS_SECONDS
        wall, steady = time.time(), time.monotonic()
        while not wait([over], pause_seconds).done:
            # After the clock leaps ahead, it is believed only if it is still ahead next time.
            not_after = wall + time.monotonic() - steady
            wall, steady = time.time(), time.monotonic()
            order = settings.db_url, settings.store_url, keep_seconds, not_after
            pause_seconds = PASS_EVERY_SECONDS
            try:
                with contextlib.closing(Helper("Its process", partial(spawn, __name__))) as helper:
                    done = helper.call("gc", order)
                    if done in wait([done, over], return_when=FIRST_COMPLETED).done:
                        done.result()
            except (CallError, OSError) as error:
                _log.warning("Old history was not removed this time. %s", error)

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set_result(None)
        thread.join()


def _collect(order: tuple[str, str, float | None, float]) -> None:
    db_url, store_url, keep_seconds, not_after = order
    with Ledger.open(db_url) as ledger:
        if keep_seconds is None:
            trim_audit(ledger, min(time.time(), not_after))
        else:
            gc(ledger, store_url, keep_seconds=keep_seconds, not_after=not_after)


def main(connection: socket.socket) -> None:
    """The process that `collecting` starts."""
    answer(connection, {"gc": (tuple[str, str, float | None, float], _collect)})
