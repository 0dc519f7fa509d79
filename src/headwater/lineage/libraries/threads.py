"""A thread belongs to the attempt that starts it, and a pool's work to the one that submits it."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from headwater.lineage import scope
from headwater.lineage.wrapping import replace, wrap


def patch(module: ModuleType) -> None:
    if module.__name__ == "threading":
        wrap(module.Thread, "start", lambda capture, call: scope.adopt(capture, call.args[0]))
    else:
        replace(module.ThreadPoolExecutor, "submit", _owned)


def _owned(original: Callable[..., Any]) -> Callable[..., Any]:
    def submit(pool: object, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if scope.active and (capture := scope.owner()) is not None:
            function = partial(scope.run_for, capture, function)
        return original(pool, function, *args, **kwargs)

    return submit
