"""Binding each parameter of a step, and putting the steps of a DAG in order."""

import heapq
from collections.abc import Callable, Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import replace

from headwater.define.assets import Named, Previous, Reading
from headwater.define.catalog import Catalog
from headwater.define.dag import DAG, Call, Item, Node, Task
from headwater.define.declarations import Pool, Resource
from headwater.define.decorators import AssetFunction
from headwater.define.definitions import Body, ResultOf
from headwater.define.signature import Signature, signature
from headwater.model.errors import DefinitionError, suggest
from headwater.model.flow import PLAIN, split_item
from headwater.model.graph import Flow, Mapped, Read, Step

Work = AssetFunction[..., Any] | Task[..., Any]


def substitute(value: Any, swap: Callable[[Any], Any]) -> Any:
    """Return a value with `swap` applied inside its plain lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)([substitute(each, swap) for each in value])
    if type(value) is dict:
        return {key: substitute(each, swap) for key, each in value.items()}
    return swap(value)


class Binder:
    """Knows all that a parameter may name."""

    def __init__(
        self,
        catalog: Catalog,
        resources: dict[str, Resource[..., Any]],
        supplied: Collection[str],
        pools: Mapping[str, Pool],
    ) -> None:
        self._catalog = catalog
        self._resources = resources
        self._supplied = supplied
        self._pools = pools

    def is_resource(self, name: str, function: Callable[..., Any]) -> bool:
        """A resource beside the function counts too, so tests need not list their resources."""
        if name in self._resources or name in self._supplied:
            return True
        nearby = getattr(function, "__globals__", {}).get(name)
        if type(nearby) is Resource and nearby.name == name and name not in self._catalog.assets:
            self._resources[name] = nearby
            return True
        return False

    def step(
        self, work: Work, name: str, args: tuple[Any, ...] = (), given: dict[str, Any] | None = None
    ) -> tuple[Step, Body]:
        function, catalog = work.__wrapped__, self._catalog
        takes = signature(function)
        fields = dict(work._options.step)
        written = (work,) if isinstance(work, AssetFunction) else fields.get("writes", ())
        fields["writes"] = tuple(dict.fromkeys(map(catalog.resolve, written)))
        readings: list[tuple[str | None, Reading]] = list(fields.get("reads", ()))
        previous = list(filter(None, fields.pop("previous", ())))
        if given:
            previous += [key for key, each in given.items() if isinstance(each, Previous)]
            readings += [(key, each) for key, each in given.items() if isinstance(each, Reading)]
            given = {
                k: each for k, each in given.items() if not isinstance(each, Reading | Previous)
            }
        reads = [
            Read(
                catalog.mention(each.asset, work.location),
                parameter,
                each.window,
                each.latest,
                each.complete,
            )
            for parameter, each in readings
        ]
        bound = set(given or ())
        for parameter in filter(None, (*(read.parameter for read in reads), *previous)):
            _check_bound(work, takes, parameter, bound)
            bound.add(parameter)
        resources = []
        for parameter in takes.names:
            if parameter in bound or parameter == "context":
                continue
            if self.is_resource(parameter, function):
                self._check_unambiguous(work, parameter)
                resources.append(parameter)
            elif parameter in catalog.assets:
                if not (parameter in takes.optional and parameter in fields["writes"]):
                    _bind_by_name(reads, parameter)
            elif parameter not in takes.optional:
                if not catalog.borrow(parameter, work.location):
                    raise self._unknown(work, parameter)
                _bind_by_name(reads, parameter)
        fields["reads"], fields["previous"] = tuple(reads), tuple(previous)
        if "pool" in fields:
            fields["pool"] = self._pool(work, fields["pool"])
        takes_context = "context" in takes.names and "context" not in bound
        step = Step(name, takes_context=takes_context, location=work.location, **fields)
        return step, Body(function, tuple(resources), args, given or None)

    def dag(self, dag: DAG) -> list[tuple[Step, Body]]:
        """Return the steps of a DAG, each after those that it needs."""
        calls = {
            task: made or [Call(dag, task, (), {}, task.location)]
            for task, made in dag._calls.items()
        }
        if not calls:
            raise DefinitionError(
                f"DAG {dag.name!r} has no tasks. Define or call some in its `with` block.",
                dag.location,
            )
        names = _step_names(dag, calls)
        _check_items(calls, names)
        after: dict[Call, dict[Call, None]] = {call: {} for call in names}

        def called(node: Node) -> list[Call]:
            return [node] if isinstance(node, Call) else calls[node]

        for first, second in dag._order:
            for call in called(second):
                after[call].update(dict.fromkeys(called(first)))
        bound = {call: self._call(call, names, calls, after[call]) for call in names}
        return [
            (replace(bound[call][0], after=tuple(names[c] for c in after[call])), bound[call][1])
            for call in _in_order(dag, names, after)
        ]

    def _call(
        self,
        call: Call,
        names: dict[Call, str],
        calls: dict[Task[..., Any], list[Call]],
        after: dict[Call, None],
    ) -> tuple[Step, Body]:
        taken: list[Call] = []

        def swap(value: Any) -> Any:
            if isinstance(value, Task) and len(calls.get(value, ())) == 1:
                value = calls[value][0]
            if not isinstance(value, Call | Item):
                return value
            source, path = (value, ()) if isinstance(value, Call) else (value.call, value.path)
            if source not in names:
                raise DefinitionError(
                    f"{source.task.name!r} is a step of another DAG, {source.dag.name!r}. "
                    "Have it write an asset, and read that here.",
                    call.location,
                )
            after[source] = None
            taken.append(source)
            return ResultOf(names[source], path)

        args, given = _by_parameter(call)
        mapped = tuple(key for key in given if key not in call.kwargs) if call.mapped else ()
        needs: list[str] = []  # without its list, a mapped step cannot run whatever its rule
        constant: list[Call] = []
        for key, value in given.items():
            before = len(taken)
            given[key] = Reading(value) if isinstance(value, Named) else substitute(value, swap)
            if key not in mapped:
                constant += taken[before:]
            elif isinstance(given[key], ResultOf) and not taken[-1].mapped:
                needs.append(given[key].step)
        step, body = self.step(call.task, names[call], substitute(args, swap), given)
        if hosted := call.task._hosted:
            return replace(step, flow=hosted[0]), replace(body, expand=hosted[1])
        options = call.task._options.flow
        flow = Flow(options.get("when", PLAIN.when))
        if flow != PLAIN:
            # A step that is given a value waits for it, so that timing cannot change its result.
            awaits = tuple(dict.fromkeys(names[each] for each in taken))
            flow = replace(flow, awaits=awaits, needs=tuple(needs))
        if call.mapped:
            _check_mapped(call, step, bool(args))
            takes = tuple(dict.fromkeys(names[each] for each in constant if each.mapped))
            how = Mapped(options.get("concurrency"), gathers=bool(step.writes))
            flow, body = replace(flow, takes=takes, map=how), replace(body, mapped=mapped)
        return replace(step, flow=None if flow == PLAIN else flow), body

    def _pool(self, work: Work, pool: Pool | str) -> str:
        name = pool if isinstance(pool, str) else pool.name
        if name not in self._pools:
            raise DefinitionError(
                f"{work.name!r} uses the pool {name!r}, which nothing declares."
                f"{suggest(name, self._pools)} Declare it with hw.Pool({name!r}, slots=4).",
                work.location,
            )
        return name

    def _check_unambiguous(self, work: Work, parameter: str) -> None:
        if parameter in self._catalog.assets:
            raise DefinitionError(
                f"The parameter {parameter!r} of {work.name!r} names both an asset and a "
                "resource. Rename one of the two.",
                work.location,
            )

    def _unknown(self, work: Work, parameter: str) -> DefinitionError:
        known = [*self._catalog.assets, *self._resources, *self._supplied, "context"]
        hint = suggest(parameter, (name for name in known if name != work.name))
        passed = " pass it in the DAG's call," if isinstance(work, Task) else ""
        return DefinitionError(
            f"{work.name!r} has the parameter {parameter!r}, but no asset or resource has that "
            f"name.{hint} Rename it,{passed} bind it with reads={{{parameter!r}: 'some.asset'}}, "
            f"or declare hw.Asset({parameter!r}) if it comes from outside.",
            work.location,
        )


def _check_bound(work: Work, takes: Signature, parameter: str, bound: set[str]) -> None:
    if parameter in bound:
        problem = f"gets {parameter!r} twice, from reads and from its call. Keep one."
    elif parameter not in takes.names and not takes.var_keywords:
        problem = (
            f"binds {parameter!r} in reads, but has no such parameter."
            f"{suggest(parameter, takes.names)} Add it, or use a list, which only declares."
        )
    else:
        return
    raise DefinitionError(f"{work.name!r} {problem}", work.location)


def _check_mapped(call: Call, step: Step, has_spare: bool) -> None:
    if has_spare:
        problem = "is mapped over more lists than it has named parameters. Name one for each."
    elif step.previous:
        problem = "is mapped, and an item has no hw.Previous(). Read that in a step before it."
    else:
        return
    raise DefinitionError(f"{call.task.name!r} {problem}", call.location)


def _check_items(calls: dict[Task[..., Any], list[Call]], names: dict[Call, str]) -> None:
    mapped = {name for call, name in names.items() if call.mapped}
    for task, made in calls.items():
        if (item := split_item(task.name)) and item[0] in mapped:
            problem = f"has the name of an item of {item[0]!r}. Rename it."
        elif "concurrency" in task._options.flow and not any(call.mapped for call in made):
            problem = (
                f"has concurrency=, which limits the items of {task.name}.map(...), and is not "
                "mapped. To limit other steps, use a pool."
            )
        else:
            continue
        raise DefinitionError(f"{task.name!r} {problem}", task.location)


def _bind_by_name(reads: list[Read], parameter: str) -> None:
    """`reads=[Latest("rates")]` beside a parameter `rates` is one read, not two."""
    for place, read in enumerate(reads):
        if read.asset == parameter and read.parameter is None:
            reads[place] = replace(read, parameter=parameter)
            return
    reads.append(Read(parameter, parameter))


def _by_parameter(call: Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Name a call's positional arguments, passing over what Headwater itself supplies."""
    task = call.task
    takes = signature(task.__wrapped__)
    supplied = {"context", *(key for key, _ in task._options.step.get("reads", ()))}
    supplied.update(task._options.step.get("previous", ()))
    free = [name for name in takes.names[: takes.positional] if name not in supplied]
    given = dict(zip(free, call.args, strict=False))
    problem = ""
    if len(call.args) > len(free) and not takes.var_args:
        problem = f"takes {len(free)} positional arguments, and is given {len(call.args)}."
    for key in call.kwargs:
        if key in given:
            problem = f"is given {key!r} twice."
        elif key not in takes.names and not takes.var_keywords:
            problem = f"has no parameter {key!r}.{suggest(key, takes.names)}"
    if problem:
        raise DefinitionError(f"{task.name!r} {problem}", call.location)
    return call.args[len(free) :], given | call.kwargs


def _step_names(dag: DAG, calls: dict[Task[..., Any], list[Call]]) -> dict[Call, str]:
    """A task's first call has its name, and later ones `name_2`, `name_3` and so on."""
    first_of: dict[str, Task[..., Any]] = {}
    for task in calls:
        first = first_of.setdefault(task.name, task)
        if first.location != task.location:  # a task defined in a loop is numbered instead
            raise DefinitionError(
                f"DAG {dag.name!r} has two tasks named {task.name!r}; the other is at "
                f"{first.location}. Rename one, or pass name=.",
                task.location,
            )
    names: dict[Call, str] = {}
    taken = set(first_of)
    counts = dict.fromkeys(first_of, 0)
    for task, made in calls.items():
        for call in made:
            name = task.name
            counts[task.name] += 1
            if counts[task.name] > 1:
                while (name := f"{task.name}_{counts[task.name]}") in taken:
                    counts[task.name] += 1
            taken.add(name)
            names[call] = name
    return names


def _in_order(dag: DAG, names: dict[Call, str], after: dict[Call, dict[Call, None]]) -> list[Call]:
    sorter = TopologicalSorter(after)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(names[call] for call in error.args[1])
        raise DefinitionError(
            f"The steps of DAG {dag.name!r} form a cycle: {cycle}. Remove one of the arrows.",
            dag.location,
        ) from None
    written = list(names)
    places = {call: place for place, call in enumerate(written)}
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for call in sorter.get_ready():
            heapq.heappush(ready, places[call])
        order.append(written[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order
