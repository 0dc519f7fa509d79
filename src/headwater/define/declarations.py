"""What surrounds jobs: schedules, pools, resources and alert handlers."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from headwater.define import arguments
from headwater.define.arguments import Zone, checked
from headwater.define.conditions import Cron, Operand, parse_cron
from headwater.define.location import here, mistake, of_function
from headwater.define.registry import Definition, flatten
from headwater.define.signature import signature
from headwater.model.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")


class Decorated(Definition, Generic[P, R]):
    """A user's function with a part to play. It stays callable as it was."""

    def __init__(self, function: Callable[P, R], name: object) -> None:
        if not callable(function) or isinstance(function, Decorated):
            raise UsageError(
                f"{arguments.shown(function)} is not a plain function. "
                "Put one Headwater decorator directly above a def."
            )
        self.__wrapped__: Callable[..., Any] = function
        self.__name__: str = getattr(function, "__name__", "<lambda>")
        self.__qualname__: str = getattr(function, "__qualname__", self.__name__)
        self.__module__ = function.__module__
        self.__doc__ = function.__doc__ if hasattr(function, "__name__") else None
        if name is None and self.__name__ == "<lambda>":
            raise UsageError("this function has no name of its own. Pass name=...")
        self.name = self.__name__ if name is None else arguments.name(name)
        super().__init__(of_function(function))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.__wrapped__(*args, **kwargs)
        return result

    def __reduce__(self) -> str:
        return self.__qualname__  # pickled by name, as the function would be

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Resource(Decorated[P, R]):
    """Builds something that steps share, such as a connection."""


class AlertHandler(Decorated[P, R]):
    """Is called with each alert."""


@overload
def resource(function: Callable[P, R], *, name: str | None = None) -> Resource[P, R]: ...
@overload
def resource(*, name: str | None = None) -> Callable[[Callable[P, R]], Resource[P, R]]: ...
@checked
def resource(function: Any = None, *, name: str | None = None) -> Any:
    """Give a function's result to each parameter of its name. Built once per worker; may yield."""
    if function is None:
        return lambda function: resource(function, name=name)
    made = Resource(function, name)
    if made.name == "context":
        raise UsageError("the name 'context' is taken. Choose another.")
    return made


@overload
def on_alert(function: Callable[P, R], *, name: str | None = None) -> AlertHandler[P, R]: ...
@overload
def on_alert(*, name: str | None = None) -> Callable[[Callable[P, R]], AlertHandler[P, R]]: ...
@checked
def on_alert(function: Any = None, *, name: str | None = None) -> Any:
    """Call a function with each alert, at least once."""
    if function is None:
        return lambda function: on_alert(function, name=name)
    handler = AlertHandler(function, name)
    takes = signature(function)
    if len(takes.names) - len(takes.optional) > 1 or not (takes.positional or takes.var_args):
        raise UsageError(f"a handler takes one argument: def {handler.__name__}(alert).")
    return handler


class Pool(Definition):
    """At most `slots` attempts of the steps that name this pool run at once."""

    @checked
    def __init__(self, name: str, slots: int) -> None:
        self.name = arguments.name(name)
        self.slots = arguments.whole(slots, 1)
        super().__init__(here())


class DefaultPool(Pool):
    """A pool that a translation supplies. One that the user declares by its name replaces it."""


class Schedule(Definition):
    """Run exactly these jobs, in dependency order, on each tick."""

    @checked
    def __init__(
        self,
        cron: str | Cron,
        jobs: Iterable[Operand | str] | Operand | str,
        tz: Zone | None = None,
        name: str | None = None,
    ) -> None:
        self._cron = parse_cron(cron, arguments.zone_name(tz))
        self._jobs = list(flatten(arguments.several(jobs)))
        self.name = None if name is None else arguments.name(name)
        if not self._jobs:
            raise UsageError("list at least one job.")
        for job in self._jobs:
            if not isinstance(job, str) and not (
                isinstance(job, Definition) and isinstance(job, Operand)
            ):
                raise mistake(
                    f"Schedule: {arguments.shown(job)} is not a job. "
                    "List assets, tasks, DAGs or their names."
                )
        super().__init__(here())
