"""A compiled graph together with the user's code that it leaves out."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.define.declarations import Resource
from headwater.define.signature import signature
from headwater.model.errors import NotFoundError, UsageError, suggest
from headwater.model.graph import Graph, Step
from headwater.model.params import Shape, defaults
from headwater.model.topology import Topology
from headwater.model.watch import WatchSpec


class ResultOf(Struct, frozen=True):
    """Stands, in the arguments of a step, for the value of an earlier one or a part of it."""

    step: str
    path: tuple[object, ...] = ()


class Body(Struct, frozen=True):
    """A step's function, and what it takes besides its context and the assets that it reads."""

    function: Callable[..., Any]
    resources: tuple[str, ...] = ()
    args: tuple[Any, ...] = ()  # for `*args`
    kwargs: dict[str, Any] | None = None  # from its call in a DAG, by parameter
    mapped: tuple[str, ...] = ()  # the parameters that are lists, of which an item gets one entry
    expand: Callable[[Any], Iterable[Any]] | None = None  # or what lists the items, from a context


class Definitions:
    def __init__(
        self,
        graph: Graph,
        bodies: dict[tuple[str, str], Body],
        resources: dict[str, Resource[..., Any]],
        watchers: list[tuple[str, WatchSpec]],
        alert_handlers: dict[str, Callable[[Any], object]],
        secret_uris: dict[str, str],
    ) -> None:
        self.graph = graph
        self.topology = Topology(graph)
        self.bodies = bodies  # by job and step
        self.resources = resources
        self.watchers = watchers
        self.alert_handlers = alert_handlers
        self.secret_uris = secret_uris
        self.checks: dict[tuple[str, str], Body] = {}  # by asset and check
        self.params: dict[str, type] = {}  # the dataclass of each job that has one
        self.groups: dict[str, Callable[[Any], object]] = {}  # the function of each
        self.files: list[str] = []
        self.imports_aliases = False  # its files say `import airflow` or the like

    def with_defaults(self, given: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
        """Return all the params in which to look for secrets: a run's own, and every default."""
        return {"given": given, "defaults": self._defaults} if self.params else given

    @cached_property
    def _defaults(self) -> list[dict[str, Any]]:
        jobs = self.topology.jobs
        fields = {cls: jobs[name].job.params for name, cls in self.params.items() if name in jobs}
        return [x for each in fields.values() for x in defaults(Shape("object", fields=each or ()))]

    def with_graph(self, graph: Graph) -> "Definitions":
        other = copy.copy(self)
        other.graph, other.topology = graph, Topology(graph)
        return other

    def stubbed(self, stubs: Mapping[str, Callable[..., Any]]) -> "Definitions":
        """Replace functions by job or "job.step" name. A stub takes only what it asks for."""
        if not stubs:
            return self
        names = {*self.topology.jobs, *(f"{job}.{step}" for job, step in self.bodies)}
        for name, stub in stubs.items():
            if name not in names:
                raise NotFoundError(f"There is no job or step {name!r}.{suggest(name, names)}")
            if not callable(stub):
                raise UsageError(f"The stub for {name!r} must be a function, as in lambda: 1.")
        bodies = dict(self.bodies)
        jobs = []
        for job in self.graph.jobs:
            steps = []
            for step in job.steps:
                if function := stubs.get(f"{job.name}.{step.name}") or stubs.get(job.name):
                    key = (job.name, step.name)
                    step, bodies[key] = _stub(step, self.bodies[key], function, self.resources)
                steps.append(step)
            if job.group and (job.name in stubs or f"{job.name}.{steps[0].name}" in stubs):
                jobs.append(replace(job, steps=tuple(steps), group="", batch=0))
            else:
                jobs.append(replace(job, steps=tuple(steps)))
        other = self.with_graph(replace(self.graph, jobs=tuple(jobs)))
        other.bodies = bodies
        return other


def _stub(
    step: Step, body: Body, function: Callable[..., Any], resources: Collection[str]
) -> tuple[Step, Body]:
    """Match the stub's parameters to the original's by name, and the rest in order."""
    takes = signature(function)
    given = body.kwargs or {}
    offered = [read.parameter for read in step.reads if read.parameter]
    offered += [*given, *body.resources]
    order = {name: place for place, name in enumerate(signature(body.function).names)}
    spare = [name for name in offered if name not in takes.names]
    spare.sort(key=lambda name: order.get(name, len(order)))
    renamed = {name: name for name in offered if name in takes.names}
    wanted = []
    for name in takes.names:
        if name in resources or name in body.resources:
            wanted.append(name)
        elif name != "context" and name not in offered and name not in takes.optional:
            if not spare or spare[0] in body.resources:
                raise UsageError(
                    f"The stub for {step.name!r} takes {name!r}, which the step is not given. "
                    f"It may take: {', '.join(['context', *offered])}."
                )
            renamed[spare.pop(0)] = name
    if takes.var_keywords:
        renamed.update({name: name for name in spare})
    mapped = tuple(renamed.setdefault(name, name) for name in body.mapped)
    reads = tuple(replace(read, parameter=renamed.get(read.parameter or "")) for read in step.reads)
    args = body.args if takes.var_args else ()
    kwargs = {renamed[name]: value for name, value in given.items() if name in renamed}
    return (
        replace(step, reads=reads, takes_context="context" in takes.names),
        Body(function, tuple(wanted), args, kwargs, mapped, body.expand),
    )
