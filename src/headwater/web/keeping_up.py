"""Keeps the statuses up to date while nobody reads, so that no page has much to catch up with."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from headwater.model.errors import HeadwaterError

LOOK_SECONDS = 1.0  # while nothing changes, a look is two reads of one row
_REST_FACTOR = 10  # it takes at most about a tenth of a core
_LONGEST_REST_SECONDS = 3.0


def keep_up(look: Callable[[], object], stop: threading.Event) -> None:
    while not stop.is_set():
        began = time.thread_time()
        with suppress(HeadwaterError):  # a page reports a ledger that is away
            look()
        rest_seconds = min(_REST_FACTOR * (time.thread_time() - began), _LONGEST_REST_SECONDS)
        stop.wait(max(rest_seconds, LOOK_SECONDS))
