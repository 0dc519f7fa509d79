"""The resources of one worker, and the event loop that its async code shares."""

import contextvars
from collections.abc import Awaitable, Callable, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    _GeneratorContextManager,
    nullcontext,
    suppress,
)
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any

from headwater.define.definitions import Definitions
from headwater.define.signature import signature
from headwater.model.errors import UsageError

if TYPE_CHECKING:
    import asyncio


class Loop:
    """Runs awaitables from plain code, on one loop, since async clients are tied to theirs."""

    def __init__(self) -> None:
        self._runner: asyncio.Runner | None = None

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        async def result() -> Any:
            return await awaitable

        runner = self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        context = contextvars.copy_context()
        return _outside_any_loop(lambda: runner.run(result(), context=context))

    def close(self) -> None:
        if runner := self._runner:
            self._runner = None
            _outside_any_loop(runner.close)


def _outside_any_loop(function: Callable[[], Any]) -> Any:
    """In a notebook or an async test this thread already runs a loop, so borrow another."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    running = None
    with suppress(RuntimeError):
        running = asyncio.get_running_loop()
    if running is None:
        return function()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def call(function: Callable[..., Any], keywords: dict[str, Any], rest: tuple[Any, ...] = ()) -> Any:
    """Call with arguments by name, except those that the function takes only by position."""
    takes = signature(function)
    leading = takes.names[: takes.positional if rest else takes.positional_only]
    positional = [keywords.pop(name) for name in leading if name in keywords]
    return function(*positional, *rest, **keywords)


class Resources:
    """Builds each resource once, on first need, and cleans up in reverse order."""

    def __init__(
        self,
        definitions: Definitions,
        overrides: Mapping[str, object] | None = None,
        building: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`building` is entered while a resource is built."""
        self._building = building
        self.loop = Loop()
        self._declared = definitions.resources
        self._overrides = dict(overrides or {})
        self._built: dict[str, object] = {}
        self._cleanup = ExitStack()

    def get(self, name: str) -> object:
        if name in self._overrides:
            return self._overrides[name]
        if name not in self._built:
            with self._building():
                self._built[name] = self._build(name)
        return self._built[name]

    def close(self) -> None:
        self._built.clear()
        try:
            self._cleanup.close()
        finally:
            self.loop.close()

    def _build(self, name: str) -> object:
        function = self._declared[name].__wrapped__
        needs = [
            n for n in signature(function).names if n in self._declared or n in self._overrides
        ]
        made = call(function, {each: self.get(each) for each in needs})
        if isinstance(made, _GeneratorContextManager):  # also decorated with @contextmanager
            manager: AbstractContextManager[object] = made
            return self._cleanup.enter_context(manager)
        if not isinstance(made, GeneratorType | AsyncGeneratorType):
            return self.loop.wait(made) if hasattr(made, "cr_frame") else made
        if (value := self._advance(made)) is made:
            raise UsageError(f"The resource {name!r} ended without yielding. Yield it once.")
        self._cleanup.callback(self._advance, made)
        return value

    def _advance(self, generator: Any) -> object:
        """Return the next value, or the generator itself at its end."""
        if isinstance(generator, GeneratorType):
            return next(generator, generator)
        return self.loop.wait(anext(generator, generator))
