"""Work given to a thread pool belongs to the attempt that gave it, whoever started the thread."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from headwater.lineage import scope
from headwater.lineage.wrapping import replace


def patch(module: ModuleType) -> None:
    replace(module.ThreadPoolExecutor, "submit", _owned)


def _owned(original: Callable[..., Any]) -> Callable[..., Any]:
    def submit(pool: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if scope.active and (capture := scope.owner()) is not None:
            function = partial(scope.run_for, capture, function)
        return original(pool, function, *args, **kwargs)

    return submit
