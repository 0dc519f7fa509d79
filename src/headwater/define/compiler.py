"""From the user's objects to `Definitions`."""

from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from headwater.define.assets import Asset, Named, Reading, Reference
from headwater.define.catalog import Catalog
from headwater.define.checks import Check, compile_checks
from headwater.define.conditions import AssetAll, Cron, Group, Operand, parse_cron
from headwater.define.dag import DAG, Task
from headwater.define.declarations import AlertHandler, DefaultPool, Pool, Resource, Schedule
from headwater.define.decorators import AssetFunction
from headwater.define.definitions import Body, Definitions
from headwater.define.registry import Definition
from headwater.define.remarks import Remark
from headwater.define.signature import signature
from headwater.define.steps import Binder, Work
from headwater.define.unasked import only_when_asked
from headwater.model import cron, graph
from headwater.model.conditions import AllOf, AnyOf, Condition, Updated
from headwater.model.errors import DefinitionError, suggest
from headwater.model.partitions import UNPARTITIONED
from headwater.model.renames import check_renames

Runnable = Work | DAG
N = TypeVar("N", bound=Any)


def compile_definitions(
    found: Iterable[Definition],
    supplied: Collection[str] = (),
    inputs: Collection[str] = (),
    partial: bool = False,
) -> Definitions:
    """`supplied` names resources, and `inputs` assets, that a test will provide."""
    objects = _with_members(found)
    in_dags = {task for dag in objects if isinstance(dag, DAG) for task in dag._calls}
    runnables = by_name(
        "job",
        (
            each
            for each in objects
            if isinstance(each, AssetFunction | DAG)
            or (isinstance(each, Task) and each not in in_dags)
        ),
    )
    checks = [each for each in objects if isinstance(each, Check)]
    mentions = [(each, job.location) for job in runnables.values() for each in mentioned_by(job)]
    mentions += [(each, check.location) for check in checks for each in check._declares()]
    named = {id(each): each for each in objects if isinstance(each, Named)}
    named |= {id(each): each for each, _ in mentions if not isinstance(each, str)}
    # A function that is only referred to is replaced by a listed one of its name, as in a reload.
    declared = [
        each
        for each in named.values()
        if isinstance(each, Asset) or runnables.get(each.name, each) is each
    ]
    catalog = Catalog(declared, partial)
    for reference, location in (*mentions, *((name, "") for name in inputs)):
        catalog.mention(reference, location)

    pools = _pools(objects, runnables.values())
    resources = by_name("resource", (each for each in objects if isinstance(each, Resource)))
    binder = Binder(catalog, resources, supplied, pools)
    bodies: dict[tuple[str, str], Body] = {}
    jobs = {name: _job(each, binder, catalog, bodies) for name, each in runnables.items()}
    if inputs:
        catalog.stand_in(set(map(catalog.resolve, inputs)), jobs.values())
    assets, check_bodies = compile_checks(
        checks, catalog.finish(jobs.values()), catalog, binder, jobs
    )
    _check_resources(resources, binder)
    handlers = by_name("alert handler", (o for o in objects if isinstance(o, AlertHandler)))
    groups = by_name(
        "group", filter(None, (j._options.job.get("group") for j in runnables.values()))
    )
    compiled = graph.Graph(
        tuple(jobs.values()),
        assets,
        _schedules([each for each in objects if isinstance(each, Schedule)], jobs, catalog),
        {name: pool.slots for name, pool in pools.items()},
        tuple(handlers),
        tuple(dict.fromkeys(each.compiled for each in objects if isinstance(each, Remark))),
        partial,
        groups=tuple(group.compiled for group in groups.values()),
    )
    check_renames(compiled)
    compiled = only_when_asked(compiled)
    functions = {name: handler.__wrapped__ for name, handler in handlers.items()}
    definitions = Definitions(
        compiled, bodies, resources, catalog.watchers, functions, catalog.secret_uris
    )
    definitions.checks = check_bodies
    definitions.groups = {name: group.function for name, group in groups.items()}
    definitions.params = {n: cls for n, each in runnables.items() if (cls := each._options.params)}
    return definitions


def _with_members(found: Iterable[Definition]) -> list[Definition]:
    """A task brings the DAG that it is defined in, and a schedule its jobs."""
    objects = {id(each): each for each in found}
    listed = {
        each.name for each in objects.values() if isinstance(each, AssetFunction | Task | DAG)
    }
    for each in list(objects.values()):
        if isinstance(each, Schedule):
            members: list[Any] = [job for job in each._jobs if isinstance(job, Definition)]
            objects.update({id(job): job for job in members if job.name not in listed})
    for each in list(objects.values()):
        if isinstance(each, Task) and each._dag:
            objects.setdefault(id(each._dag), each._dag)
    return list(objects.values())


def by_name(what: str, objects: Iterable[N]) -> dict[str, N]:
    named: dict[str, N] = {}
    for each in objects:
        if (first := named.setdefault(each.name, each)) is not each:
            raise DefinitionError(
                f"Duplicate name: the {what} {each.name!r} is already defined at "
                f"{first.location}. Rename one, or pass name=.",
                each.location,
            )
    return named


def _works(job: Runnable) -> Iterable[Work]:
    return job._calls if isinstance(job, DAG) else (job,)


def written_by(job: Runnable) -> list[Reference]:
    return [each for work in _works(job) for each in work._options.step.get("writes", ())]


def mentioned_by(job: Runnable) -> Iterator[Reference]:
    for work in _works(job):
        yield from work._options.step.get("writes", ())
        for _, reading in work._options.step.get("reads", ()):
            yield reading.asset
    if isinstance(job, DAG):
        for call in (call for calls in job._calls.values() for call in calls):
            for value in (*call.args, *call.kwargs.values()):
                if isinstance(value, Named | Reading):
                    yield value.asset if isinstance(value, Reading) else value
    pending = [condition] if (condition := job._options.job.get("condition")) is not None else []
    while pending:
        if isinstance(part := pending.pop(), Group):
            pending += reversed(part.parts)
        elif isinstance(part, str | Named):
            yield part
        elif isinstance(part, Task | DAG):
            yield from written_by(part)


def _pools(objects: list[Definition], jobs: Iterable[Runnable]) -> dict[str, Pool]:
    used = (work._options.step.get("pool") for job in jobs for work in _works(job))
    pools: dict[str, Pool] = {}
    defaults: dict[str, Pool] = {}
    for pool in (each for each in (*objects, *used) if isinstance(each, Pool)):
        if isinstance(pool, DefaultPool):
            defaults[pool.name] = pool
        elif (first := pools.setdefault(pool.name, pool)).slots != pool.slots:
            raise DefinitionError(
                f"The pool {pool.name!r} has {pool.slots} slots here and {first.slots} at "
                f"{first.location}. Keep one.",
                pool.location,
            )
    return defaults | pools


def _job(
    source: Runnable, binder: Binder, catalog: Catalog, bodies: dict[tuple[str, str], Body]
) -> graph.Job:
    fields = dict(source._options.job)
    kind: Literal["asset", "task", "dag"]
    if isinstance(source, DAG):
        kind, bound = "dag", binder.dag(source)
    else:
        kind = "task" if isinstance(source, Task) else "asset"
        if stray := next(iter(source._options.flow), None):
            raise DefinitionError(
                f"{source.name!r} has {stray}=, which is for a step of a DAG, and is in none. "
                "Define or call it inside `with hw.DAG(...)`.",
                source.location,
            )
        bound = [binder.step(source, source.name)]
        if source.__doc__:
            fields.setdefault("description", " ".join(source.__doc__.split("\n\n")[0].split()))
    for step, body in bound:
        bodies[source.name, step.name] = body
    steps = tuple([step for step, _ in bound])
    if group := fields.get("group"):
        if fields.get("per_update"):
            raise DefinitionError(
                f"{source.name!r} is run by {group.name}, so it cannot have per_update=True.",
                source.location,
            )
        fields["group"] = group.name
        steps = (replace(steps[0], exclusive=group.name if group.compiled.exclusive else ""),)
    if _reads_previous(source, steps):
        if not fields.get("partitions", UNPARTITIONED).periods:
            raise DefinitionError(
                f"{source.name!r} reads hw.Previous(), which needs time partitions. Add "
                'partitions=hw.Daily("..."), or use context.previous for its own last value.',
                source.location,
            )
        fields.update(cascades=True, depends_on_past=True, catchup=True)
    if "condition" in fields:
        fields["condition"] = _condition(fields["condition"], source, catalog, {})
    elif fields.get("per_update"):
        fields["condition"] = _any_read(steps, source)
    return graph.Job(source.name, steps, kind, location=source.location, **fields)


def _reads_previous(source: Runnable, steps: tuple[graph.Step, ...]) -> bool:
    declared = [work._options.step.get("previous") for work in _works(source)]
    return any(declared) or any(step.previous for step in steps)


def _condition(
    part: Operand | str, job: Runnable, catalog: Catalog, crons: dict[str, cron.Cron]
) -> Condition:
    if isinstance(part, str | Named):
        return Updated(catalog.resolve(part))
    if isinstance(part, Cron):
        return parse_cron(part, job._options.tz).apart_from(crons)
    if isinstance(part, Task | DAG):
        if not (written := written_by(part)):
            raise DefinitionError(
                f"{job.name!r} waits for {part.name!r}, which writes no asset. Jobs depend on "
                "data: give that one writes=['some.name'], and wait for the name.",
                job.location,
            )
        part = AssetAll(written)
    assert isinstance(part, Group)
    parts = tuple(dict.fromkeys(_condition(each, job, catalog, crons) for each in part.parts))
    if len(parts) == 1 and part.within_seconds is None:
        return parts[0]
    return AllOf(parts, part.within_seconds) if isinstance(part, AssetAll) else AnyOf(parts)


def _any_read(steps: tuple[graph.Step, ...], job: Runnable) -> Condition:
    own = {name for step in steps for name in step.writes}
    names = [r.asset for step in steps for r in step.reads if not r.latest and r.asset not in own]
    parts = tuple(map(Updated, dict.fromkeys(names)))
    if not parts:
        raise DefinitionError(
            f"{job.name!r} has per_update=True but reads no asset, so it has no updates to take. "
            "Add reads=[...] or schedule=[...].",
            job.location,
        )
    return AnyOf(parts) if len(parts) > 1 else parts[0]


def _check_resources(resources: dict[str, Resource[..., Any]], binder: Binder) -> None:
    needs: dict[str, list[str]] = {}
    while pending := [each for name, each in resources.items() if name not in needs]:
        for resource in pending:
            takes = signature(resource.__wrapped__)
            needs[resource.name] = []
            for name in takes.names:
                if binder.is_resource(name, resource.__wrapped__):
                    needs[resource.name].append(name)
                elif name not in takes.optional:
                    raise DefinitionError(
                        f"The resource {resource.name!r} has the parameter {name!r}, but no "
                        f"resource has that name.{suggest(name, resources)} A resource is built "
                        "once for many runs, so it can take only other resources.",
                        resource.location,
                    )
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise DefinitionError(
            f"These resources form a cycle: {' -> '.join(cycle)}. Remove one of the parameters.",
            resources[cycle[0]].location,
        ) from None


def _schedules(
    schedules: list[Schedule], jobs: dict[str, graph.Job], catalog: Catalog
) -> tuple[graph.Schedule, ...]:
    if not schedules:
        return ()
    by_name("schedule", (each for each in schedules if each.name))
    writers: dict[str, list[str]] = {}
    for job in jobs.values():
        for name in {name for step in job.steps for name in step.writes}:
            writers.setdefault(name, []).append(job.name)
    compiled: dict[str, graph.Schedule] = {}
    unnamed: dict[str, cron.Cron] = {}
    for schedule in schedules:
        members: dict[str, None] = {}
        for given in schedule._jobs:
            members.update(dict.fromkeys(_members(given, schedule, jobs, writers, catalog)))
        # Unnamed schedules on one cron are one, so that adding a member does not restart its clock.
        ticks = schedule._cron if schedule.name else schedule._cron.apart_from(unnamed)
        name = schedule.name or str(ticks)
        earlier = compiled[name].jobs if name in compiled else ()
        compiled[name] = graph.Schedule(name, ticks, tuple(dict.fromkeys((*earlier, *members))))
    return tuple(compiled.values())


def _members(
    given: Any,
    schedule: Schedule,
    jobs: dict[str, graph.Job],
    writers: dict[str, list[str]],
    catalog: Catalog,
) -> list[str]:
    name = given.strip() if isinstance(given, str) else given.name
    members = [name] if name in jobs else writers.get(catalog.resolve(name))
    if not members:
        raise DefinitionError(
            f"The schedule lists {name!r}, which is not a job, and which no job writes."
            f"{suggest(name, jobs)} List assets, DAGs, or tasks that are not in a DAG.",
            schedule.location,
        )
    for member in members:
        if jobs[member].condition is not None:
            raise DefinitionError(
                f"{member!r} runs on a condition of its own, so a Schedule cannot run it. "
                "Remove it here, and add `| hw.Cron(...)` to its schedule.",
                schedule.location,
            )
    return members
