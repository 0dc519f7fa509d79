"""Calling a function that was written for another tool."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import closing
from typing import Any

from headwater.define.resources import Loop


def to_the_end(returned: Any) -> tuple[Any, list[Any]]:
    """Return a function's value and all that it yielded.

    A coroutine or a generator has to finish while the aliases and the context are in place.
    """
    yielded: list[Any] = []
    if inspect.iscoroutine(returned) or inspect.isasyncgen(returned):
        with closing(Loop()) as loop:
            lazy = returned if inspect.iscoroutine(returned) else _drain(returned, yielded)
            returned = loop.wait(lazy)
    if inspect.isgenerator(returned):
        try:
            while True:
                yielded.append(next(returned))
        except StopIteration as end:
            returned = end.value
    return returned, yielded


async def _drain(generator: AsyncIterator[Any], yielded: list[Any]) -> None:
    yielded += [each async for each in generator]


def taking(function: Callable[..., Any], parameters: Iterable[str]) -> Callable[..., Any]:
    """Make a `(context, **given)` function ask for these parameters, as a native one would."""
    names = dict.fromkeys(["context", *parameters])
    asked = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(function)["__signature__"] = inspect.Signature(asked)
    return function
