"""Wait for something that another process does."""

import threading
import time


def eventually(check, timeout=60):
    """Return the first true value of `check()`. The timeout only keeps a failure from hanging."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        threading.Event().wait(pause)
        pause = min(pause * 1.5, 0.2)
    return value
