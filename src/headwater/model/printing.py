"""The one text of a user's value, for commands and pages alike. No number is rounded."""

import json
import math
from collections.abc import Iterable

NULL = "null"
_WORDS = frozenset({"", NULL, "NaN"})


def printed(value: object, *, nested: bool = False) -> str:
    """Return plain data as text. Text itself is quoted only where it could be misread."""
    if isinstance(value, str):
        is_plain = value.isprintable() and value == value.strip() and not value.startswith('"')
        return value if is_plain and not nested and value not in _WORDS else _quoted(value)
    if value is None:
        return NULL
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, dict):
        pairs = ((printed(k, nested=True), printed(v, nested=True)) for k, v in value.items())
        return mapping(pairs)
    if isinstance(value, list | tuple):
        return sequence(printed(each, nested=True) for each in value)
    return str(value)


def sequence(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def mapping(pairs: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in pairs) + "}"


def cut(text: str, most: int) -> str:
    """Return text of up to `most` characters, and a mark if there was more."""
    return text if len(text) <= most else f"{text[:most]}... (cut)"


def size(size_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:,.1f} TB"


def _quoted(text: str) -> str:
    """JSON, with every character that cannot be seen spelled out."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)
