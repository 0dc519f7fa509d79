"""Saying no to a name or an argument, with the native way to do the same."""

import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, NoReturn

from headwater.define.location import STANDARD_LIBRARY, here, is_installed, mistake
from headwater.define.signature import signature
from headwater.model.errors import DefinitionError, suggest

#: For each refused argument: the native way, and the values that change nothing.
Refusals = Mapping[str, tuple[str, Collection[object]]]
RUNTIME = "Or install the real package, and pass --runtime with its name."
_UNSET: tuple[object, ...] = (None, False, [], (), {}, set())


class UnsupportedName(DefinitionError, ImportError):
    """Also an `ImportError`, so a file's own fallbacks between versions still work."""


def refuse_name(
    tool: str, name: str, advice: str | None, known: Collection[str], general: str
) -> NoReturn:
    """Raise for a module's missing attribute. Call it directly from `__getattr__`."""
    asker = sys._getframe(2).f_code.co_filename
    if name.startswith("_") or (asker.startswith(STANDARD_LIBRARY) and not is_installed(asker)):
        raise AttributeError(name)  # `inspect`, `pickle` and their kin probe every module
    advice = advice or f"{general}{suggest(name, known)}"
    if tool in ("Airflow", "Dagster"):
        advice += f" Or install {tool} and pass --runtime {tool.lower()}, to use its own code."
    raise UnsupportedName(f"{tool}'s {name} is not supported. {advice}", here())


def screen(
    owner: str,
    given: Mapping[str, Any],
    cosmetic: Collection[str] = (),
    refused: Refusals | None = None,
    taker: Callable[..., object] | None = None,
) -> None:
    """Accept the leftover arguments that change nothing, and refuse the rest.

    `taker` is the function that they were left over from, for suggesting its parameters.
    """
    refused = refused or {}
    for key, value in given.items():
        if key in cosmetic:
            continue
        if key not in refused:
            known = (*cosmetic, *(signature(taker).names if taker else ()))
            raise mistake(
                f"{owner}: the argument {key!r} is not supported.{suggest(key, known)} "
                f"Remove it, or write this definition with headwater's own names. {RUNTIME}"
            )
        advice, harmless = refused[key]
        if value not in _UNSET and value not in harmless:
            raise mistake(
                f"{owner}: {key} would change behaviour and is not supported. {advice} {RUNTIME}"
            )
