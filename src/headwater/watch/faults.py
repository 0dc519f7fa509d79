"""A watcher's trouble as one line that is safe to store and show."""

import re
from collections.abc import Iterator, Mapping

from headwater.model.errors import HeadwaterError
from headwater.model.names import redact
from headwater.model.watch import WatchSpec

MAX_MESSAGE_LENGTH = 1000
_SECRET_NAME = re.compile(r"(?i)secret|passw|token|credential|key|sas|auth")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # deltalake colours its errors
_SHORTEST_SECRET = 4  # blanking shorter values would garble ordinary words


def describe_error(error: BaseException) -> str:
    if isinstance(error, HeadwaterError):
        return str(error)
    if isinstance(error, PermissionError) and error.filename:
        return f"{error.filename} may not be read. Give Headwater's user read access to it."
    return f"{type(error).__name__}: {error}"


def presentable(text: str, spec: WatchSpec) -> str:
    """Return one bounded line, without the spec's secrets, which client libraries may echo."""
    for secret in _secrets(vars(spec)):
        text = text.replace(secret, "***")
    line = redact(" ".join(_COLOUR.sub("", text).split()))[:MAX_MESSAGE_LENGTH]
    return "".join(each if each.isprintable() else "?" for each in line)


def _secrets(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif (
            isinstance(value, str)
            and len(value) >= _SHORTEST_SECRET
            and _SECRET_NAME.search(str(name))
        ):
            yield value
