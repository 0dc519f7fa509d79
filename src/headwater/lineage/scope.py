"""Which attempt an access belongs to, and the guard that keeps our faults out of the job.

An attempt owns its own context (so its asyncio tasks), the threads that it starts and the work that
it gives to thread pools. What another thread does meanwhile is never charged to it.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any

from headwater.lineage.capture import Capture

_THREAD_OWNER = "_headwater_capture"
_owner: ContextVar[Capture | None] = ContextVar("headwater_capture", default=None)


class _Reporting(threading.local):
    now = False


reporting = _Reporting()
#: The attempts under way. While there are none, every hook returns at once.
active: list[Capture] = []
#: Called as each attempt begins.
on_enter: list[Callable[[Capture], None]] = []


def enter(capture: Capture) -> Token[Capture | None]:
    for prepare in on_enter:
        report_to(capture, prepare)
    active.append(capture)
    return _owner.set(capture)


def leave(capture: Capture, token: Token[Capture | None]) -> None:
    active.remove(capture)
    _owner.reset(token)


def blind_from_now() -> None:
    """Note that this process has a way to read that we cannot see."""
    if Capture.unseen not in on_enter:
        on_enter.append(Capture.unseen)
    for capture in tuple(active):
        capture.unseen()


def owner() -> Capture | None:
    """Return the attempt that the running code belongs to, which may be over."""
    return _owner.get() or getattr(threading.current_thread(), _THREAD_OWNER, None)


def adopt(capture: Capture, thread: threading.Thread) -> None:
    vars(thread)[_THREAD_OWNER] = capture


def run_for(capture: Capture, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = _owner.set(capture)
    try:
        return function(*args, **kwargs)
    finally:
        _owner.reset(token)


def report(describe: Callable[..., None], *details: Any) -> None:
    """Call `describe(capture, *details)` for the attempt that the running code belongs to."""
    if not active or reporting.now:
        return
    capture = owner()
    if capture is not None and capture in active:
        report_to(capture, describe, *details)
    else:
        for other in tuple(active):
            report_to(other.strays(), describe, *details)


def report_to(capture: Capture, describe: Callable[..., None], *details: Any) -> None:
    reporting.now = True
    try:
        describe(capture, *details)
    except Exception:
        # A job must not fail because we could not make sense of a call.
        capture.blind = True
    finally:
        reporting.now = False
