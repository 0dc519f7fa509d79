"""Undo what an attempt changed in its process, so that the next one does not depend on it.

Modules and resources outlive the attempt that first needed them, and do not set themselves up
twice. So what they change as they are imported or built stays.
"""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any, TypeGuard

from headwater.execute import seeds, settings
from headwater.execute.settings import Setting

_ABSENT = object()
_NEW_LOGGER = {"level": 0, "disabled": False, "propagate": True, "handlers": [], "filters": []}
_OF_HANDLERS = ("level", "formatter", "filters")


class Isolation:
    """Takes the process as it is for the state that each attempt starts from."""

    def __init__(self) -> None:
        self._loggers = _Loggers()
        self._settings = [*settings.of_this_process(), self._loggers.setting]
        self._readers = [setting.read for setting in self._settings]
        self._start = self._read()
        self._descriptors = {number: os.dup(number) for number in (0, 1, 2)}
        self._seeds = seeds.SharedGenerators()
        self._keeping = threading.Lock()

    def restore(self) -> bool:
        """Return whether all could be put back. If not, the worker has to be replaced."""
        try:
            for number, copy in self._descriptors.items():
                os.dup2(copy, number)
            self._seeds.renew()
            if (now := self._read()) != self._start:
                for setting, found, wanted in zip(self._settings, now, self._start, strict=True):
                    if found != wanted:
                        setting.write(wanted)
                self._start = self._read()
        except Exception:  # such as a limit that only root may raise again
            return False
        return True

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        """Let what changes inside last for the rest of the worker's life."""
        if not self._keeping.acquire(blocking=False):  # an outer one sees these changes too
            yield
            return
        try:
            before = self._read()
            try:
                yield
            finally:
                self._start = list(map(_carried, self._start, before, self._read()))
        finally:
            self._keeping.release()

    def keep_imports(self) -> None:
        # Import hooks are told when a module is looked for, and not when it has run. This is the
        # one function that every import goes through, and only for a module that is not loaded.
        machinery: Any = sys.modules["_frozen_importlib"]
        load = machinery._find_and_load

        def find_and_load(name: str, *others: Any) -> Any:
            if name in sys.modules:
                return load(name, *others)
            with self.keeping():
                return load(name, *others)

        machinery._find_and_load = find_and_load

    def _read(self) -> list[Any]:
        return [read() for read in self._readers]


def _carried(start: Any, before: Any, after: Any) -> Any:
    """Return `start` with the change from `before` to `after`, and none of the step's own."""
    if after == before:
        return start
    if start == before:
        return after
    if type(start) is type(before) is type(after) is dict:
        merged = {
            key: _carried(*(each.get(key, _ABSENT) for each in (start, before, after)))
            for key in start | after
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if type(start) is type(before) is type(after) is list:
        kept = [each for each in start if each in after or each not in before]
        new = [each for each in after if each not in before and each not in kept]
        first_old = next((place for place, each in enumerate(after) if each in before), 0)
        return [*new[:first_old], *kept, *new[first_old:]]
    return after


class _Loggers:
    """How loggers and their handlers are set up, as `{(owner, attribute): value}`."""

    def __init__(self) -> None:
        self.setting = Setting(self._read, self._write)
        self._known = -1
        self._placeholders: list[str] = []
        self._live: list[dict[str, Any]] = []
        self._copies: list[dict[str, Any]] = []
        self._state: dict[tuple[Any, str], Any] = {}

    def _read(self) -> dict[tuple[Any, str], Any]:
        # Libraries make hundreds of loggers. One comparison shows that none has been touched.
        named = logging.root.manager.loggerDict
        if len(named) == self._known and self._live == self._copies and not self._has_grown():
            return self._state
        loggers = [logging.root, *(each for each in list(named.values()) if _is_logger(each))]
        handlers = {handler for logger in loggers for handler in logger.handlers}
        self._known = len(named)
        self._placeholders = [name for name, each in list(named.items()) if not _is_logger(each)]
        self._live = [vars(each) for each in (*loggers, *handlers)]
        self._copies = [{k: _copied(v) for k, v in each.copy().items()} for each in self._live]
        self._state = {
            (owner, name): _copied(getattr(owner, name))
            for owners, names in ((loggers, _NEW_LOGGER), (handlers, _OF_HANDLERS))
            for owner in owners
            for name in names
            if owner in handlers or getattr(owner, name) != _NEW_LOGGER[name]
        }
        return self._state

    def _has_grown(self) -> bool:
        """Whether a name that was only the prefix of others has become a logger."""
        named = logging.root.manager.loggerDict
        return logging.Logger in map(type, map(named.get, self._placeholders))

    def _write(self, wanted: dict[tuple[Any, str], Any]) -> None:
        unset = {key: _NEW_LOGGER[key[1]] for key in self._read() if _is_logger(key[0])}
        for (owner, name), value in (unset | wanted).items():
            setattr(owner, name, _copied(value))
            if isinstance(owner, logging.FileHandler) and owner.stream is None:
                owner.mode = "a"  # `dictConfig` closes all handlers, and only this mode reopens
        logging.root.setLevel(logging.root.level)  # which drops each logger's cached level


def _is_logger(value: object) -> TypeGuard[logging.Logger]:
    return isinstance(value, logging.Logger)


def _copied(value: Any) -> Any:
    return list(value) if type(value) is list else value
