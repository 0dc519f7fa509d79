"""The settings of a process that any code in it can change, each with how to read and set it."""

import contextlib
import decimal
import gc
import locale
import logging
import os
import resource
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """`read` is called after every attempt, so it has to take microseconds.

    It gives a dict or a list where the parts are set by different owners, and else any value.
    """

    read: Callable[[], Any]
    write: Callable[[Any], object]


def _attribute(owner: object, name: str) -> Setting:
    return Setting(partial(getattr, owner, name), partial(setattr, owner, name))


def _attributes(owner: object, names: str) -> list[Setting]:
    return [_attribute(owner, name) for name in names.split()]


def _entries(owner: object, name: str) -> Setting:
    def write(entries: list[Any]) -> None:
        getattr(owner, name)[:] = entries

    return Setting(lambda: list(getattr(owner, name)), write)


def _directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # it was removed
        return None


def _umask() -> Setting:
    """Only setting it tells what it was, so the probe is the usual one: threads may be at work."""
    os.umask(usual := os.umask(0o077))

    def read() -> int:
        if (mask := os.umask(usual)) != usual:
            os.umask(mask)
        return mask

    return Setting(read, os.umask)


# Decoding every variable, as the public mapping does, would add a fifth to an empty step.
_encoded_environment: dict[bytes, bytes] = vars(os.environ)["_data"]


def _set_environment(wanted: Mapping[bytes, bytes]) -> None:
    for name in _encoded_environment.keys() - wanted.keys():
        del os.environb[name]
    os.environb.update(wanted.items() - _encoded_environment.items())
    time.tzset()


_SIGNALS = [int(each) for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]
# The functions in `signal` wrap each answer in an enum, which is thirty times as slow.
_plain_signal = sys.modules["_signal"]


def _signal_handlers() -> dict[int, Any]:
    return dict(zip(_SIGNALS, map(_plain_signal.getsignal, _SIGNALS), strict=True))


def _set_signal_handlers(wanted: Mapping[int, Any]) -> None:
    for number, handler in _signal_handlers().items():
        if handler != wanted[number]:
            signal.signal(number, wanted[number] or signal.SIG_DFL)


def _timer(which: int) -> Setting:
    """An alarm that a step left ticking would go off in another step."""

    def write(interval: float | None) -> None:
        signal.setitimer(which, interval or 0, interval or 0)

    return Setting(lambda: timer[1] if (timer := signal.getitimer(which))[0] else None, write)


def _set_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()  # which also forgets what was warned of under the other filters
    _entries(warnings, "filters").write(filters)


def _stream(name: str) -> Setting:
    """How a stream that the process started with turns text into bytes."""
    stream, options = getattr(sys, name), ("encoding", "errors", "line_buffering", "write_through")
    return Setting(
        lambda: (stream.encoding, stream.errors, stream.line_buffering, stream.write_through),
        lambda values: stream.reconfigure(**dict(zip(options, values, strict=True))),
    )


def _limit(which: int) -> Setting:
    return Setting(partial(resource.getrlimit, which), partial(resource.setrlimit, which))


def _decimals() -> tuple[Any, ...]:
    now = decimal.getcontext()
    return now.prec, now.rounding, now.Emin, now.Emax, now.capitals, now.clamp, now.traps.copy()


def _set_decimals(values: tuple[Any, ...]) -> None:
    decimal.setcontext(decimal.Context(*values[:-1], traps=values[-1]))  # type: ignore[misc]


def _start_method() -> str | None:
    module: Any = sys.modules.get("multiprocessing")
    return module.get_start_method(allow_none=True) if hasattr(module, "get_start_method") else None


def _set_start_method(method: str | None) -> None:
    sys.modules["multiprocessing"].set_start_method(method, force=True)


def _temporary_folder() -> object:
    return getattr(sys.modules.get("tempfile"), "tempdir", None)


def of_this_process() -> list[Setting]:
    limits = ("AS", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC")
    priority = (os.PRIO_PROCESS, 0)
    return [
        *_attributes(sys, "stdin stdout stderr excepthook"),
        _stream("__stdout__"),
        _stream("__stderr__"),
        _attribute(os, "environ"),
        Setting(_encoded_environment.copy, _set_environment),
        Setting(_directory, _change_directory),
        _umask(),
        _entries(sys, "path"),
        _entries(sys, "argv"),
        _timer(signal.ITIMER_REAL),
        Setting(_signal_handlers, _set_signal_handlers),
        Setting(
            partial(_plain_signal.pthread_sigmask, signal.SIG_BLOCK, ()),
            partial(signal.pthread_sigmask, signal.SIG_SETMASK),
        ),
        Setting(lambda: list(warnings.filters), _set_filters),
        Setting(lambda: warnings.showwarning, _set_warning_display),
        Setting(lambda: logging.root.manager.disable, logging.disable),
        Setting(logging.getLogRecordFactory, logging.setLogRecordFactory),
        Setting(sys.getrecursionlimit, sys.setrecursionlimit),
        Setting(sys.gettrace, sys.settrace),
        Setting(sys.getprofile, sys.setprofile),
        Setting(gc.isenabled, lambda enabled: gc.enable() if enabled else gc.disable()),
        Setting(socket.getdefaulttimeout, socket.setdefaulttimeout),
        Setting(partial(locale.setlocale, locale.LC_ALL), partial(locale.setlocale, locale.LC_ALL)),
        Setting(_decimals, _set_decimals),
        Setting(_start_method, _set_start_method),
        Setting(_temporary_folder, lambda to: setattr(sys.modules["tempfile"], "tempdir", to)),
        Setting(partial(os.getpriority, *priority), partial(os.setpriority, *priority)),
        *(_limit(getattr(resource, f"RLIMIT_{name}")) for name in limits),
    ]


def _change_directory(path: str) -> None:
    with contextlib.suppress(OSError):  # a new worker could not enter it either
        os.chdir(path)


def _set_warning_display(show: Any) -> None:
    if warnings.showwarning.__module__ == "logging":
        logging.captureWarnings(False)  # or it would refuse to capture them again
    warnings.showwarning = show
