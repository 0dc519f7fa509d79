"""`@asset` and `@task`."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from headwater.define.assets import Named, identify
from headwater.define.dag import Task
from headwater.define.declarations import Decorated
from headwater.define.location import mistake
from headwater.define.options import AssetOptions, Options, TaskOptions
from headwater.model.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")


class AssetFunction(Decorated[P, R], Named):
    """A job with one step, which writes the asset of its own name."""

    def __init__(self, function: Callable[P, R], name: object, options: Options) -> None:
        super().__init__(function, name)
        self._options = options
        self.name, self._uri = identify(self.name, options.uri)


@overload
def asset(function: Callable[P, R], /, **options: Unpack[AssetOptions]) -> AssetFunction[P, R]: ...
@overload
def asset(
    function: str | None = None, /, **options: Unpack[AssetOptions]
) -> Callable[[Callable[P, R]], AssetFunction[P, R]]: ...
def asset(function: Any = None, /, **options: Unpack[AssetOptions]) -> Any:
    """Declare an asset that this function builds. Its parameters name what it reads."""
    return _decorate(AssetFunction, "asset", function, dict(options))


@overload
def task(function: Callable[P, R], /, **options: Unpack[TaskOptions]) -> Task[P, R]: ...
@overload
def task(
    function: str | None = None, /, **options: Unpack[TaskOptions]
) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
    """Declare work that reads and writes assets: a job on its own, or a step of a DAG."""
    return _decorate(Task, "task", function, dict(options))


def _decorate(
    make: Callable[[Any, object, Options], object], kind: str, first: Any, given: dict[str, Any]
) -> object:
    if isinstance(first, str):
        first, given = None, {"name": first, **given}
    try:
        options = Options(kind, given)
    except UsageError as error:
        raise mistake(f"@hw.{kind}: {error}") from None

    def decorate(function: object) -> object:
        try:
            return make(function, given.get("name"), options)
        except UsageError as error:
            raise mistake(f"@hw.{kind}: {error}") from None

    return decorate if first is None else decorate(first)
