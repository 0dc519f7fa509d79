"""A job's params as plain data, so that a process without the user's dataclass can judge values."""

import datetime
import decimal
import uuid
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from headwater.model.errors import UsageError, suggest

#: The kinds of single value, each with its type and what a person has to write for it.
SCALARS: dict[str, tuple[Any, str]] = {
    "null": (None, "null"),
    "boolean": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "number": (float, "a number"),
    "text": (str, "text"),
    "date": (datetime.date, 'a date such as "2026-01-31"'),
    "datetime": (datetime.datetime, 'a time such as "2026-01-31T08:00:00Z"'),
    "time": (datetime.time, 'a time of day such as "08:00:00"'),
    "duration": (datetime.timedelta, 'an ISO duration such as "PT5M"'),
    "decimal": (decimal.Decimal, "a decimal number"),
    "uuid": (uuid.UUID, "a UUID"),
}
_CONTAINERS = {
    "list": (list, "a list"),
    "tuple": (list, "a list"),
    "map": (dict, "an object"),
    "object": (dict, "an object"),
}
# A wrong value may be a secret, so a message gives only its sort.
_SORTS = {
    type(None): "null",
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
    str: "text",
    list: "a list",
    dict: "an object",
}


class Shape(Struct, frozen=True, omit_defaults=True):
    """What a value may be."""

    kind: str  # of `SCALARS`, or any, choice, list, tuple, map, object or either
    choices: tuple[Any, ...] = ()
    # A list's items, each place of a tuple, a map's keys and values, or the alternatives.
    parts: "tuple[Shape, ...]" = ()
    fields: "tuple[Param, ...]" = ()  # of an object
    limits: dict[str, Any] = {}  # as the arguments of `msgspec.Meta`: ge, max_length and so on


class Param(Struct, frozen=True, omit_defaults=True):
    name: str
    shape: Shape
    required: bool = False
    default: Any = msgspec.UNSET  # only to show; unset where a function makes it
    description: str = ""


def required(fields: tuple[Param, ...] | None) -> list[str]:
    return [field.name for field in fields or () if field.required]


def defaults(shape: Shape) -> Iterator[dict[str, Any]]:
    """Yield each known default under its field's name, however deep the field is."""
    for field in shape.fields:
        if field.default is not msgspec.UNSET:
            yield {field.name: field.default}
        yield from defaults(field.shape)
    for part in shape.parts:
        yield from defaults(part)


def share(fields: tuple[Param, ...] | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of some params that a job takes. One that declares none takes them all."""
    if fields is None:
        return dict(given)
    return {field.name: given[field.name] for field in fields if field.name in given}


def takers(declared: Mapping[str, tuple[Param, ...] | None], given: Mapping[str, Any]) -> list[str]:
    """Check params for several jobs, given with their fields, and return the jobs that get any.

    Once one job declares its fields, a name that none declares is a typo, and the jobs that
    declare nothing get nothing.
    """
    typed = {job: fields for job, fields in declared.items() if fields is not None}
    if not typed:
        return list(declared) if given else []
    names = dict.fromkeys(field.name for fields in typed.values() for field in fields)
    subject = f"{next(iter(typed))} has no" if len(typed) == 1 else "No selected job has a"
    for name in given:
        if name not in names:
            known = f"The params are: {', '.join(names)}." if names else "There are none."
            raise UsageError(f"{subject} param {name!r}.{suggest(name, names)} {known}", "params")
    for job, fields in typed.items():
        check(job, fields, share(fields, given))
    return [job for job, fields in typed.items() if share(fields, given)]


def check(job: str, fields: tuple[Param, ...], given: Mapping[str, Any]) -> None:
    """Raise `UsageError`, naming the first field that is wrong."""
    for problem in _of_object(fields, given, ""):
        raise UsageError(f"Bad params for {job}: {problem}", "params")


def _of_object(fields: tuple[Param, ...], value: Mapping[str, Any], path: str) -> Iterator[str]:
    names = dict.fromkeys(field.name for field in fields)
    for name in value:
        if name not in names:
            hint = suggest(str(name), names)
            yield f"there is no field {f'{path}{name}'!r}.{hint} Use: {', '.join(names)}."
    for field in fields:
        if field.name in value:
            yield from _problems(field.shape, value[field.name], path + field.name)
        elif field.required:
            yield f"{path + field.name!r} has no default, so give it: {in_words(field.shape)}."


def _problems(shape: Shape, value: Any, path: str) -> Iterator[str]:
    if shape.kind == "either":
        near = [part for part in shape.parts if _is_sort(part, value)]
        found = [next(_problems(part, value, path), None) for part in near]
        if None not in found:
            yield found[0] if found and found[0] else _wrong(shape, value, path)
    elif not _is_sort(shape, value):
        yield _wrong(shape, value, path)
    elif limit := _broken_limit(shape, value):
        yield f"{path!r} is out of range. {limit}."
    elif shape.kind == "object":
        yield from _of_object(shape.fields, value, f"{path}.")
    elif shape.kind == "map":
        for key, each in value.items():
            if not _is_key(shape.parts[0], key):
                yield f"each key of {path!r} must be {in_words(shape.parts[0])}."
            yield from _problems(shape.parts[1], each, f"{path}.{key}")
    elif shape.kind == "tuple" and len(value) != len(shape.parts):
        yield f"{path!r} must have {len(shape.parts)} items, not {len(value)}."
    elif shape.kind in ("list", "tuple"):
        for place, each in enumerate(value):
            part = shape.parts[place if shape.kind == "tuple" else 0]
            yield from _problems(part, each, f"{path}[{place}]")


def _is_sort(shape: Shape, value: Any) -> bool:
    """Whether a value is right, leaving aside its limits and what is inside it."""
    if shape.kind == "choice":
        return any(type(each) is type(value) and each == value for each in shape.choices)
    if shape.kind in _CONTAINERS:
        return isinstance(value, _CONTAINERS[shape.kind][0])
    return shape.kind == "any" or not _refusal(value, SCALARS[shape.kind][0])


def _is_key(shape: Shape, key: str) -> bool:
    """JSON has only text for keys, so a number there is written as text."""
    if shape.kind in ("integer", "number"):
        return not _refusal(key, SCALARS[shape.kind][0], strict=False)
    return key in map(str, shape.choices) or _is_sort(shape, key)


def _broken_limit(shape: Shape, value: Any) -> str | None:
    if not shape.limits:
        return None
    base = (SCALARS.get(shape.kind) or _CONTAINERS[shape.kind])[0]
    return _refusal(value, Annotated[base, msgspec.Meta(**shape.limits)])


def _refusal(value: Any, type: Any, *, strict: bool = True) -> str | None:
    try:
        msgspec.convert(value, type, strict=strict)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _wrong(shape: Shape, value: Any, path: str) -> str:
    if shape.kind == "choice":
        hint = suggest(value, map(str, shape.choices)) if isinstance(value, str) else ""
        return f"{path!r} must be {in_words(shape)}.{hint}"
    if isinstance(value, str) and '"' in in_words(shape):  # text is right, and its form is not
        return f"{path!r} must be {in_words(shape)}."
    return f"{path!r} must be {in_words(shape)}, not {_SORTS.get(type(value), 'that')}."


def in_words(shape: Shape) -> str:
    if shape.kind == "choice":
        return "one of " + ", ".join(msgspec.json.encode(each).decode() for each in shape.choices)
    if shape.kind == "either":
        return " or ".join(map(in_words, shape.parts))
    if shape.kind == "any":
        return "any value"
    return (SCALARS.get(shape.kind) or _CONTAINERS[shape.kind])[1]
