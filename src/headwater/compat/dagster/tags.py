"""The tags by which Dagster is told how to run something, as native options."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from headwater.define.declarations import DefaultPool
from headwater.define.location import mistake

_MOST = 10**8  # over three years, in seconds


def options_of(tags: Mapping[str, object]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for tag, value in tags.items():
        if tag == "dagster/max_retries":
            options["retries"] = int(_number(tag, value, 0))
        elif tag in ("dagster/max_runtime", "dagster/max_runtime_seconds"):
            seconds = _number(tag, value, 0)
            options["timeout"] = timedelta(seconds=seconds) if seconds else None
        elif tag == "dagster/priority":
            options["priority"] = int(_number(tag, value, -_MOST))
        elif tag == "dagster/concurrency_key":
            # Dagster keeps the limit in its database, so the file cannot say what it is.
            options["pool"] = DefaultPool(str(value), slots=1)
    return options


def _number(tag: str, value: object, least: int) -> float:
    try:
        if least <= (number := float(str(value))) <= _MOST:
            return number
    except ValueError:
        pass
    raise mistake(f"The tag {tag} takes a number from {least:,} to {_MOST:,}, not {value!r}.")
