"""Checks on single arguments. Each raises `UsageError`; `checked` adds the user's line."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, timedelta, tzinfo
from typing import Any, ParamSpec, TypeVar

from headwater.define.location import mistake
from headwater.define.registry import Definition
from headwater.model.errors import UsageError, suggest
from headwater.model.names import redact
from headwater.model.times import parse_duration, zone

MAX_NAME_LENGTH = 1000
MAX_COUNT = 1_000_000

Duration = str | timedelta
Zone = str | tzinfo
P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make a constructor report unknown and bad arguments at the user's line."""
    code = function.__code__
    known = [
        n for n in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if n != "self"
    ]
    title = function.__qualname__.removesuffix(".__init__").partition(".<locals>")[0]

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            for key in kwargs:
                if key not in known:
                    raise UsageError(unknown_argument(key, known))
            return function(*args, **kwargs)
        except UsageError as error:
            raise mistake(f"{title}: {error}") from None

    return call


def unknown_argument(key: str, known: Collection[str]) -> str:
    return f"there is no argument {key!r}.{suggest(key, known) or f' Use: {_listed(known)}.'}"


def _listed(words: Iterable[str]) -> str:
    return ", ".join(sorted(words))


def shown(value: object) -> str:
    """Return a short form of a wrong value, for a message."""
    if isinstance(value, Definition) and callable(value):
        return f"the decorated function {getattr(value, '__name__', value)}"
    if callable(value) and hasattr(value, "__name__"):
        return f"the plain {'class' if isinstance(value, type) else 'function'} {value.__name__}"
    return redact(repr(value))[:80]


def name(value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"a name is text, not {shown(value)}.")
    text = str.__str__(value).strip()
    if not text or len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise UsageError(
            f"{shown(value)} cannot be a name. Use 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return text


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"use True or False, not {shown(value)}.")
    return value


def whole(value: object, least: int = 0, most: int = MAX_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise UsageError(f"use a whole number from {least:,} to {most:,}, not {shown(value)}.")
    return value


def positive_duration(value: object) -> float:
    if not (seconds := parse_duration(value)):
        raise UsageError("the duration must be more than zero. Leave it out to have none.")
    return seconds


def choice(value: object, options: Collection[str], what: str) -> Any:
    text = str(value).strip().lower()
    if text not in options:
        raise UsageError(
            f"{shown(value)} is not {what}. Use one of: {_listed(options)}.{suggest(text, options)}"
        )
    return text


def zone_name(value: object) -> str:
    """Return the IANA name of a zone given as text or as an object."""
    if value is None or value is UTC:
        return "UTC"
    text = value if isinstance(value, str) else getattr(value, "key", getattr(value, "zone", None))
    if not isinstance(text, str):
        raise UsageError(f"{shown(value)} has no IANA name. Write tz like 'America/New_York'.")
    text = "UTC" if text.strip().upper() == "UTC" else text.strip()
    zone(text)
    return text


def several(value: Any) -> list[Any]:
    """Return one thing, or a collection of them, as a list whose order is the same everywhere."""
    if value is None:
        return []
    if type(value) is list:
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return [value]
    return list(value)
