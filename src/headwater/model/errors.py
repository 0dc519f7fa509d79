"""Errors meant for people: each names its cause and the fix, and is shown with no traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class HeadwaterError(Exception):
    """Something a person can put right. Commands print it and exit 2."""


class UsageError(HeadwaterError, ValueError):
    """A bad argument. `field` names it, where one is to blame."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(UsageError):
    """An argument names an asset, job, run or request that does not exist."""


class ForbiddenError(UsageError):
    """The caller is not known, or lacks the role that this needs."""


class DefinitionError(HeadwaterError, ValueError):
    """A mistake in the definitions, at `location` ("file:line") in the user's code."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(f"{location}: {message}" if location else message)
        self.message = message
        self.location = location


class ConflictError(DefinitionError):
    """Definitions that do not fit together. In a workspace, `projects` are those concerned."""

    def __init__(self, message: str, location: str = "", projects: Iterable[str] = ()) -> None:
        super().__init__(message, location)
        self.projects = tuple(dict.fromkeys(projects))


class MissingExtraError(HeadwaterError, ImportError):
    """An optional library is needed and not installed."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return " Closest match: 'x'." to append to an error, or "" if nothing is close."""
    folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
    return f" Closest match: {folded[close[0]]!r}." if close else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f"Install Headwater with its '{extra}' extra: headwater[{extra}]."
        ) from None


def type_in_words(value: object) -> str:
    """Name a value's type with its article, as in "an int"."""
    name = type(value).__name__
    return f"{'an' if name.lower().startswith(tuple('aeio')) else 'a'} {name}"
