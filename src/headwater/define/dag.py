"""Tasks, and DAGs of them."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec, Self, TypeVar, Unpack

from headwater.define import arguments
from headwater.define.conditions import Operand
from headwater.define.declarations import Decorated
from headwater.define.location import here, mistake
from headwater.define.options import JobOptions, Options
from headwater.define.registry import Definition, flatten
from headwater.model.errors import UsageError
from headwater.model.graph import Flow

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_open: ContextVar["DAG | None"] = ContextVar("dag", default=None)


class Ordered:
    """`a >> b` and `b << a` both put `a` first. Either side may be a list."""

    def __rshift__(self, other: T) -> T:
        _order(self, other)
        return other

    def __lshift__(self, other: T) -> T:
        _order(other, self)
        return other

    def __rrshift__(self, other: object) -> Self:
        _order(other, self)
        return self

    def __rlshift__(self, other: object) -> Self:
        _order(self, other)
        return self


class Task(Decorated[P, R], Operand, Ordered):
    """A job on its own, or a step of each DAG that uses it."""

    #: Set by a runtime, in place of `when` and `map`: its flow, and what lists its items.
    _hosted: tuple[Flow, Callable[[Any], Iterable[Any]] | None] | None = None

    def __init__(self, function: Callable[P, R], name: object, options: Options) -> None:
        super().__init__(function, name)
        self._options = options
        self._dag = _open.get()
        if self._dag:
            self._dag._use(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Inside a DAG, add a step and return a stand-in for its value. Elsewhere, just call."""
        if (dag := _open.get()) is None:
            return self.__wrapped__(*args, **kwargs)
        call = Call(dag, self, args, kwargs, here())
        dag._use(self).append(call)
        return call

    def map(self, *lists: Any, **kwargs: Any) -> Any:
        """Like a call, but once for each entry of `lists`. Every item gets the same `kwargs`."""
        if not lists:
            raise mistake(
                f"{self.name}.map needs the list to map over, by position. "
                "Keyword arguments are the same for every item."
            )
        if _open.get() is None:
            return [self.__wrapped__(*each, **kwargs) for each in zip(*lists, strict=True)]
        call = self(*lists, **kwargs)
        call.mapped = True
        return call


class Call(Ordered):
    """One step of a DAG. As an argument of another, it stands for the step's value."""

    def __init__(
        self,
        dag: "DAG",
        task: Task[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        location: str,
    ) -> None:
        self.dag = dag
        self.task = task
        self.args = args
        self.kwargs = kwargs
        self.location = location
        self.mapped = False

    def __getitem__(self, key: object) -> "Item":
        return Item(self, (key,))

    def _too_early(self, *_: object) -> Any:
        raise mistake(
            f"The value of {self.task.name!r} exists only once the DAG runs. "
            "Pass it whole to another task, and use it there."
        )

    __bool__ = __iter__ = __format__ = _too_early


class Item:
    """Stands for a part of a step's value, as in `load(extract()["rows"])`."""

    def __init__(self, call: Call, path: tuple[object, ...]) -> None:
        self.call = call
        self.path = path

    def __getitem__(self, key: object) -> "Item":
        return Item(self.call, (*self.path, key))

    def __iter__(self) -> Iterator[object]:
        raise self.call._too_early()


Node = Task[..., Any] | Call


class DAG(Definition, Operand):
    """One job with several steps: the tasks that are defined or called in its `with` block."""

    def __init__(self, name: str, **options: Unpack[JobOptions]) -> None:
        try:
            self.name = arguments.name(name)
            self._options = Options("DAG", options)
        except UsageError as error:
            raise mistake(f"DAG {arguments.shown(name)}: {error}") from None
        self._calls: dict[Task[..., Any], list[Call]] = {}
        self._order: list[tuple[Node, Node]] = []
        super().__init__(here())

    def __enter__(self) -> Self:
        if outer := _open.get():
            raise mistake(
                f"DAG {self.name!r} is inside DAG {outer.name!r}. Define them one after the "
                "other, and join them with an asset that one writes and the other reads."
            )
        _open.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.set(None)

    def __repr__(self) -> str:
        return f"<DAG {self.name}>"

    def _use(self, task: Task[..., Any]) -> list[Call]:
        if misplaced := task._options.job.keys() - {"description"}:
            what = {"cron": "schedule", "condition": "schedule", "manual": "schedule"}
            what |= {"max_lag_seconds": "max_lag", "downstream": "max_lag"}
            key = min(misplaced)
            raise mistake(
                f"{task.name!r} is a step of DAG {self.name!r}, and {what.get(key, key)} belongs "
                "to the whole job. Move it to hw.DAG(...)."
            )
        return self._calls.setdefault(task, [])


def _order(earlier: object, later: object) -> None:
    sides: list[list[Any]] = [list(flatten([side])) for side in (earlier, later)]
    dag = _open.get()
    for node in (*sides[0], *sides[1]):
        if not isinstance(node, Task | Call):
            raise mistake(
                f">> orders the tasks of a DAG, and {arguments.shown(node)} is not one. "
                "Decorate it with @hw.task; to wait for an asset, use reads=[...]."
            )
        home = node.dag if isinstance(node, Call) else dag or node._dag
        if home is None or home is not (dag := dag or home):
            raise mistake(
                ">> orders the tasks of one DAG. Put them in one `with hw.DAG(...)` block, or "
                "join them with an asset that one writes and the other reads."
            )
        if isinstance(node, Task):
            home._use(node)
    if dag:
        dag._order += [(first, second) for first in sides[0] for second in sides[1]]
