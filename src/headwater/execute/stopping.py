"""The worker's side of a gentle stop.

The pool asks for one by closing its half of the socket, so the worker exits afterwards, and the
attempt is reported only when it and all that it started are dead.
"""

import contextlib
import select
import signal
import socket
import threading
import traceback
from collections.abc import Iterator

from headwater.define.context import stop_handlers
from headwater.define.signals import Stopped

_HALF_CLOSED = getattr(select, "POLLRDHUP", select.POLLIN)


@contextlib.contextmanager
def stoppable(connection: socket.socket) -> Iterator[None]:
    """While inside, a stop calls the step's handlers, or else raises `Stopped` in it."""
    ended, ending = socket.socketpair()
    watcher = threading.Thread(target=_watch, args=(connection, ended), daemon=True)
    signal.signal(signal.SIGTERM, _raise_stopped)
    try:
        watcher.start()
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # until `Isolation` puts the usual one back
        ending.shutdown(socket.SHUT_WR)  # unlike a close, this works though the step has forked
        watcher.join()  # a handler may still be cancelling something
        stop_handlers.clear()
        ended.close()
        ending.close()


def _raise_stopped(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped


def _watch(connection: socket.socket, ended: socket.socket) -> None:
    poll = select.poll()
    poll.register(connection, _HALF_CLOSED)
    poll.register(ended, select.POLLIN)
    if ended.fileno() in dict(poll.poll()):
        return
    # Never both: the exception would land in the clean-up that a handler has set off.
    if not (handlers := list(stop_handlers)):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    for handler in reversed(handlers):
        try:
            handler()
        except Exception:
            traceback.print_exc()
