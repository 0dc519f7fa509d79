"""Where in the user's code a definition, or a mistake, is."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from types import FrameType

from headwater.model.errors import DefinitionError

STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_pinned: ContextVar[str] = ContextVar("location", default="")


@lru_cache(maxsize=4096)
def is_machinery(path: str) -> bool:
    """Whether a file is Headwater's or Python's own."""
    if path.startswith((_OURS, "<frozen")):
        return True
    return path.startswith(STANDARD_LIBRARY + os.sep) and not is_installed(path)


def is_installed(path: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in path or f"{os.sep}dist-packages{os.sep}" in path


def here() -> str:
    """Return "file:line" of the nearest caller that is not Headwater."""
    if pinned := _pinned.get():
        return pinned
    frame: FrameType | None = sys._getframe(1)
    while frame and is_machinery(frame.f_code.co_filename):
        frame = frame.f_back
    return sys.intern(f"{frame.f_code.co_filename}:{frame.f_lineno}") if frame else ""


def of_function(function: object) -> str:
    """Return where a function is written.

    Asking a frame for its line scans the module's line table, which would make a long file
    quadratic. A function knows its own line.
    """
    code = getattr(function, "__code__", None)
    if code is None or _pinned.get() or hasattr(function, "__wrapped__"):
        return here()
    if is_machinery(code.co_filename):
        return here()
    return sys.intern(f"{code.co_filename}:{code.co_firstlineno}")


@contextmanager
def located(location: str) -> Iterator[None]:
    """Attribute what is defined inside to a line of the user's that has already run."""
    token = _pinned.set(location)
    try:
        yield
    finally:
        _pinned.reset(token)


def mistake(message: str) -> DefinitionError:
    return DefinitionError(message, here())
