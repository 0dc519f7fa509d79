"""The parameters of a user's function."""

from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from msgspec import Struct

_VAR_ARGS, _VAR_KEYWORDS = 0x04, 0x08  # flags of a code object


class Signature(Struct, frozen=True):
    names: tuple[str, ...]
    optional: frozenset[str]
    positional: int  # how many of the names may be passed by position
    positional_only: int
    var_args: bool
    var_keywords: bool


def signature(function: Callable[..., Any]) -> Signature:
    # `inspect.signature` costs more than all the rest of loading an asset, so it is kept for
    # wrappers, partials and callable objects.
    if type(function) is FunctionType and not function.__dict__:
        defaults = len(function.__defaults__ or ())
        return _of_code(function.__code__, defaults, tuple(function.__kwdefaults__ or ()))
    import inspect

    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # some built-in functions have none
        parameters = []
    kinds = [each.kind for each in parameters]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return Signature(
        tuple(each.name for each in named),
        frozenset(each.name for each in named if each.default is not each.empty),
        sum(each.kind is not each.KEYWORD_ONLY for each in named),
        kinds.count(inspect.Parameter.POSITIONAL_ONLY),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


@lru_cache(maxsize=256)
def _of_code(code: CodeType, defaults: int, keyword_defaults: tuple[str, ...]) -> Signature:
    positional = code.co_argcount
    names = code.co_varnames[: positional + code.co_kwonlyargcount]
    return Signature(
        names,
        frozenset(names[positional - defaults : positional] + keyword_defaults),
        positional,
        code.co_posonlyargcount,
        bool(code.co_flags & _VAR_ARGS),
        bool(code.co_flags & _VAR_KEYWORDS),
    )
