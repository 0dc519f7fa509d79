"""`params=`: describe a dataclass for the graph, and fill it for a run."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec import inspect

from headwater.define import arguments
from headwater.define.outputs import FinalError
from headwater.model import params
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.graph import Job
from headwater.model.params import Param, Shape

_SCALARS: dict[type, str] = {
    inspect.AnyType: "any",
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "text",
    inspect.DateType: "date",
    inspect.DateTimeType: "datetime",
    inspect.TimeType: "time",
    inspect.TimeDeltaType: "duration",
    inspect.DecimalType: "decimal",
    inspect.UUIDType: "uuid",
}
_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "tz")


class _Unfit(FinalError, HeadwaterError):
    """A run's params do not fit the dataclass, and would not in another attempt."""


def describe(given: object) -> tuple[Param, ...]:
    if not (isinstance(given, type) and dataclasses.is_dataclass(given)):
        raise UsageError(
            f"give a dataclass itself, as in params=Settings, and not {arguments.shown(given)}."
        )
    try:
        info = inspect.type_info(given)
    except NameError as error:
        raise UsageError(
            f"{error}. Define the types of its fields above it, in the module."
        ) from None
    except TypeError as error:
        raise UsageError(f"{given.__name__} cannot be filled from JSON. {error}.") from None
    return _shape(info, given.__name__, ()).fields


def _shape(info: inspect.Type, path: str, within: tuple[type, ...]) -> Shape:
    def parts(*infos: inspect.Type) -> tuple[Shape, ...]:
        return tuple(_shape(each, path, within) for each in infos)

    limits = {name: limit for name in _LIMITS if (limit := getattr(info, name, None)) is not None}
    match info:
        case inspect.Metadata():
            return _shape(info.type, path, within)
        case inspect.LiteralType():
            return Shape("choice", info.values)
        case inspect.EnumType():
            return Shape("choice", tuple(member.value for member in info.cls))
        case inspect.UnionType():
            return Shape("either", parts=parts(*info.types))
        case inspect.CollectionType():
            return Shape("list", parts=parts(info.item_type), limits=limits)
        case inspect.TupleType():
            return Shape("tuple", parts=parts(*info.item_types))
        case inspect.DictType():
            return Shape("map", parts=parts(info.key_type, info.value_type), limits=limits)
        case inspect.DataclassType() | inspect.TypedDictType() if info.cls not in within:
            return Shape("object", fields=_fields(info, path, (*within, info.cls)))
        case inspect.CustomType() if info.cls is object:
            return Shape("any")
        case inspect.CustomType() if isinstance(info.cls, type) and issubclass(info.cls, PurePath):
            return Shape("text")
    if type(info) not in _SCALARS:
        raise UsageError(
            f"{path} has a type that JSON cannot fill, or that holds itself. Use text, numbers, "
            "booleans, dates, paths, Literal, Enum, or lists, dicts and dataclasses of those."
        )
    return Shape(_SCALARS[type(info)], limits=limits)


def _fields(
    info: inspect.DataclassType | inspect.TypedDictType, path: str, within: tuple[type, ...]
) -> tuple[Param, ...]:
    declared = getattr(info.cls, "__dataclass_fields__", {})
    found = []
    for field in info.fields:
        own = declared.get(field.name)
        if own and not own.init:
            continue
        default: Any = msgspec.UNSET
        if field.default is not msgspec.NODEFAULT:
            with suppress(UsageError):  # it is only for show
                default = plain({field.name: field.default})[field.name]
        shape = _shape(field.type, f"{path}.{field.name}", within)
        description = str(own.metadata.get("description", "")) if own else ""
        found.append(Param(field.name, shape, field.required, default, description))
    return tuple(found)


def plain(given: object) -> dict[str, Any]:
    """Return params that a test gave, as a dict or a dataclass, as a command would send them."""
    values = dict(given) if isinstance(given, Mapping) else given
    try:
        return msgspec.json.decode(msgspec.json.encode(values, enc_hook=os.fspath), type=dict)
    except (TypeError, ValueError) as error:
        raise UsageError(f"params must be a dict that JSON can hold: {error}.", "params") from None


def filled(job: Job, cls: type, given: Mapping[str, Any] | None) -> Any:
    """Return an instance of a job's dataclass. A reload may have changed it since the request."""
    try:
        params.check(job.name, job.params or (), given or {})
        # By way of JSON, whose keys are text, and so that each attempt has a copy of its own.
        text = msgspec.json.encode(given or {})
        return msgspec.json.decode(text, type=cls, dec_hook=_custom)
    except UsageError as error:
        raise _Unfit(str(error)) from None
    except msgspec.ValidationError as error:  # which is what `__post_init__` raised
        raise _Unfit(f"Bad params for {job.name}: {error}") from None


def _custom(cls: type, value: Any) -> Any:
    return value if cls is object else cls(value)
