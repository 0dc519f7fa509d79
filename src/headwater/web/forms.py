"""A job's params as the fields of a form. The scheduler judges what is typed in, as for the API."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from headwater.execute.redaction import is_secret_name, masked_params
from headwater.model.params import Param, Shape, in_words

Control = Literal["group", "select", "text", "number", "date", "json"]

_CONTROLS: dict[str, Control] = {
    "boolean": "select",
    "choice": "select",
    "integer": "number",
    "number": "number",
    "date": "date",
    **dict.fromkeys(("text", "datetime", "time", "duration", "decimal", "uuid"), "text"),
}
_SIGNS = {"gt": "over", "ge": "at least", "lt": "under", "le": "at most"}
_LIMITS = _SIGNS | {
    "multiple_of": "a multiple of",
    "min_length": "of length at least",
    "max_length": "of length at most",
    "pattern": "matching",
}


class Field(NamedTuple):
    path: tuple[str, ...]  # longer than one inside a nested dataclass
    control: Control
    required: bool
    secret: bool
    has_default: bool
    default: str | None  # as it may be shown, and None if it is not known
    takes: str
    description: str
    options: list[tuple[str, str]]  # each as JSON, and as it is shown


def form_fields(
    declared: Sequence[Param], within: tuple[str, ...] = (), *, required: bool = True
) -> Iterator[Field]:
    """A nested dataclass is a group, followed by its own fields."""
    for param in declared:
        path, shape = (*within, param.name), _without_null(param.shape)
        control = "group" if shape.fields else _CONTROLS.get(shape.kind, "json")
        secret = shape.kind != "boolean" and any(map(is_secret_name, path))
        choices = (True, False) if shape.kind == "boolean" else shape.choices
        if choices and shape is not param.shape:
            choices = (*choices, None)
        yield Field(
            path,
            control,
            param.required and required,
            secret,
            not param.required,
            _default(param, secret),
            _takes(shape),
            param.description,
            [(_json(each), _text(each)) for each in choices],
        )
        yield from form_fields(shape.fields, path, required=required and param.required)


def _without_null(shape: Shape) -> Shape:
    """`int | None` gets the field of a number."""
    others = [part for part in shape.parts if part.kind != "null"]
    return others[0] if shape.kind == "either" and len(others) == 1 else shape


def _default(param: Param, secret: bool) -> str | None:
    if param.default is msgspec.UNSET:
        return None
    return "***" if secret and param.default is not None else _text(masked_params(param.default))


def _takes(shape: Shape) -> str:
    limits = (f"{words} {shape.limits[n]}" for n, words in _LIMITS.items() if n in shape.limits)
    return ", ".join(("a date" if shape.kind == "date" else in_words(shape), *limits))


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else _json(value)
