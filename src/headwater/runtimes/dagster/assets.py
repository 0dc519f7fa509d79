"""Dagster's assets as native jobs and assets."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headwater import define
from headwater.compat.dagster_terms import freshness_options, tag_options
from headwater.compat.running import taking
from headwater.define.declarations import DefaultPool
from headwater.define.digests import Digests
from headwater.define.groups import Call, Group
from headwater.define.location import located
from headwater.define.options import MAX_BATCH
from headwater.define.registry import Definition
from headwater.model.errors import HeadwaterError, UsageError
from headwater.runtimes.dagster import conditions
from headwater.runtimes.dagster.building import Alone, Builder
from headwater.runtimes.dagster.checks import native_check
from headwater.runtimes.dagster.observing import observe
from headwater.runtimes.dagster.project import Project, name
from headwater.runtimes.dagster.reads import Reader, Reads, loaded_inputs
from headwater.runtimes.dagster.tags import (
    UNSHOWN_OWNERS,
    owner_tags,
    tell_unfollowed,
    tell_unfollowed_within,
)

_RETRIES = "Dagster applies a RetryPolicy within one attempt, which keeps its worker meanwhile."
_POOLS = "A pool has one slot, unless hw.Pool(name, slots) declares it."
_REPORTS = (
    "A FreshnessPolicy that only reports is not watched. To be alerted, set max_lag or due_by "
    "under [tool.headwater.jobs]."
)
_EXTERNAL_DEPS = "The deps of an external asset do not make it stale. Only its own updates count."
_INTERVAL = "auto_observe_interval_minutes is not used. Use an on_cron condition."
_UNSCHEDULED_CHECKS = "A check runs on each new version, and not by a condition of its own."


class Assets:
    """Reads every asset first, since a schedule must know which load and what else starts them."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._reads: dict[Any, Reads] = {}
        self._when: dict[Any, conditions.When] = {}
        self._builders = [Builder(project, each) for each in _definitions(project.graph)]
        self._left_out: set[Any] = set()
        for key in sorted(project.graph.get_all_asset_keys()):
            try:
                project.spellings[key] = project.spelling_for(project.graph.get(key).partitions_def)
            except HeadwaterError as error:
                self._leave_out(key, error)
        for key in sorted(project.broken):
            self._leave_out(key, None)  # which has been told already
        reader = Reader(project)
        for builder in self._builders:
            self._take(builder, reader)

    def is_automatic(self, key: Any) -> bool:
        return self._when[key] is not conditions.MANUAL

    def natives(
        self, in_jobs: Mapping[Any, list[Any]], scheduled: set[str]
    ) -> Iterator[Definition]:
        """`in_jobs` has the asset jobs that select each asset."""
        project, made, digests = self._project, {}, Digests()
        for builder in self._builders:
            keys = [key for key in sorted(builder.definition.keys) if key in project.makers]
            with located(project.place_of(builder.definition.node_def)):
                for key in keys[:1] if builder.definition.is_observable else keys:
                    try:
                        made[key] = self._job(builder, key, in_jobs.get(key, []), scheduled)
                    except HeadwaterError as error:
                        self._leave_out(key, error)
        groups: dict[Any, Group] = {}
        for builder in self._builders:
            with located(project.place_of(builder.definition.node_def)):
                group = self._group(builder)
            for key in sorted(builder.definition.keys):
                if key in made and key in project.makers:
                    groups |= {key: group} if group else {}
                    yield group.add(made[key]) if group else made[key]
        for builder in self._builders:
            with located(project.place_of(builder.definition.node_def)):
                yield from self._checks(builder, groups, digests)
        yield from self._externals()

    def _take(self, builder: Builder, reader: Reader) -> None:
        project, definition = self._project, builder.definition
        loaded = loaded_inputs(project, definition)
        for key in sorted(definition.keys):
            try:
                if key not in self._left_out:
                    self._reads[key] = reader.reads_of(definition, key, loaded)
            except HeadwaterError as error:
                self._leave_out(key, error)
        for key in sorted(definition.keys - self._left_out):
            self._when[key] = self._automation(definition, key)
            first = min(definition.keys) if definition.is_observable else key
            project.makers[key] = name(first)
            builder.bound[name(key)] = self._reads[key].bound
            if (dynamic := project.spellings[key].dynamic) and not definition.is_observable:
                project.dynamic.setdefault(dynamic, []).append(name(key))

    def _automation(self, definition: Any, key: Any) -> conditions.When:
        spec = definition.get_asset_spec(key)
        triggers = conditions.triggers_of(spec)
        if definition.auto_observe_interval_minutes:
            self._project.differs(name(key), _INTERVAL)
        try:
            when = None if triggers is None else conditions.when(triggers, self._reads[key].parents)
        except HeadwaterError:  # such as a cron that only Dagster can read
            when = None
        if when is None:
            label = spec.automation_condition.get_label() or spec.automation_condition.name
            self._project.remark(
                "left_out",
                f"The automation condition of {name(key)} ({label}) has no native form, so only "
                "people, schedules and sensors run it. Give it a schedule or a max_lag under "
                "[tool.headwater.jobs].",
                self._project.place_of(definition.node_def),
            )
        elif triggers and conditions.looks_back(spec.automation_condition):
            self._project.differs(name(key), conditions.LOOKS_BACK)
        return when or conditions.MANUAL

    def _group(self, builder: Builder) -> Group | None:
        definition = builder.definition
        is_several = len(definition.keys) > 1
        if definition.is_observable or not definition.keys:
            return None
        if not is_several and (_batch(definition) == 1 or not definition.partitions_def):
            return None

        def run(call: Call) -> None:
            builder.build(call.members)

        # dbt keeps its files in one folder, and DuckDB lets one process write.
        is_dbt = any(key.startswith("dagster_dbt/") for key in definition.node_def.tags)
        title, whole = (
            f"dagster:{name(min(definition.keys))}",
            is_several and not definition.can_subset,
        )
        return Group(title, run, exclusive=is_dbt, whole=whole, startup="5s" if is_dbt else 0)

    def _job(self, builder: Builder, key: Any, jobs: list[Any], scheduled: set[str]) -> Any:
        project, definition, job = self._project, builder.definition, name(key)
        spec, reads, when = definition.get_asset_spec(key), self._reads[key], self._when[key]
        options = {} if job in scheduled else dict(when.options)
        if policy := definition.legacy_freshness_policies_by_key.get(key):
            tz = policy.cron_schedule_timezone
            options |= freshness_options(policy.maximum_lag_minutes, policy.cron_schedule, tz)
        of_runs = (*(each.run_tags for each in jobs), project.run_tags[job])
        for tags in (*of_runs, spec.tags, definition.node_def.tags):
            options |= tag_options(tags)
        tell_unfollowed(project, job, [*spec.tags, *definition.node_def.tags])
        tell_unfollowed_within(project, job, definition.node_def)
        for op in definition.node_def.iterate_op_defs():
            options |= {"pool": DefaultPool(op.pool, slots=1)} if op.pool else {}
        labels = [f"{k}={v}" if v else k for k, v in spec.tags.items()]
        labels += [
            *owner_tags(spec),
            f"group={spec.group_name or 'default'}",
            *(f"job={each.name}" for each in jobs if not each.name.startswith("__")),
        ]
        options |= {"name": job, "tags": labels, "code_version": spec.code_version}
        options["description"] = " ".join((spec.description or "").split("\n\n")[0].split())
        if definition.is_observable:
            made: Any = self._observer(builder, options)
        else:
            if (batch := _batch(definition)) > 1 and project.spellings[key].compiled:
                options["batch"] = batch
            function = taking(_function(builder, job), [each.parameter for each in reads.bound])
            scheme = project.spellings[key].scheme
            made = define.asset(function, reads=reads.natives, partitions=scheme, **options)
        for difference in (*reads.differences, *when.differences):
            project.differs(job, difference)
        if any(op.retry_policy for op in definition.node_def.iterate_op_defs()):
            project.differs(job, _RETRIES)
        if spec.freshness_policy:
            project.differs(job, _REPORTS)
        if "pool" in options:
            project.differs(options["pool"].name, _POOLS)
        return made

    def _observer(self, builder: Builder, options: dict[str, Any]) -> object:
        """One call observes all of its assets, and any of their partitions."""
        spellings = self._project.spellings
        keys = sorted(builder.definition.keys)
        writes = [define.Asset(name(key), partitions=spellings[key].scheme) for key in keys]
        return define.task(lambda context: observe(builder, context), writes=writes, **options)

    def _checks(
        self, builder: Builder, groups: Mapping[Any, Group], digests: Digests
    ) -> Iterator[Definition]:
        project, definition = self._project, builder.definition
        for spec in definition.check_specs:
            title, is_inline = f"{spec.name} of {name(spec.asset_key)}", bool(definition.keys)
            if spec.asset_key not in project.spellings or spec.asset_key in self._left_out:
                project.remark("left_out", f"The check {title} is left out with its asset.")
                continue
            if is_inline and spec.asset_key not in definition.keys and not definition.can_subset:
                project.remark(
                    "left_out",
                    f"The check {title} is left out: it runs only inside another asset's function.",
                )
                continue
            if "dagster/freshness_params" in spec.metadata:
                why = "Set max_lag or due_by under [tool.headwater.jobs], which alert when missed."
                project.remark("left_out", f"The freshness check {title} is left out. {why}")
                continue
            if spec.automation_condition:
                project.differs(title, _UNSCHEDULED_CHECKS)
            if not is_inline:
                tell_unfollowed(project, title, definition.node_def.tags, are_options=False)
            loaded = [] if is_inline else list(loaded_inputs(project, definition))
            check = native_check(builder, spec, loaded, digests)
            # A check that is not its group's keeps what is below it for a later call, and the
            # assets of a whole group cannot be parted.
            group = groups.get(spec.asset_key)
            if group and (group.compiled.whole or spec.asset_key in definition.keys):
                group.add(check)
            yield check

    def _externals(self) -> Iterator[Definition]:
        project = self._project
        with located(project.location):
            for key, spelling in project.spellings.items():
                if key in project.makers:
                    continue
                # Dagster takes data that it does not build to be there already.
                present = key not in self._left_out
                yield define.Asset(name(key), partitions=spelling.scheme, present=present)
                if present and project.graph.get(key).parent_keys:
                    project.differs(name(key), _EXTERNAL_DEPS)
                if present and project.graph.get(key).owners:
                    project.differs(name(key), UNSHOWN_OWNERS)
                if present and any("/" not in tag for tag in project.graph.get(key).tags):
                    project.differs(
                        name(key), "An external asset's tags are not shown, and select nothing."
                    )

    def _leave_out(self, first: Any, error: HeadwaterError | None) -> None:
        """All that is built from it goes too, or it would be built from nothing and look fresh."""
        project = self._project
        pending = [(first, "" if error is None else getattr(error, "message", str(error)))]
        for key, why in pending:
            if key in self._left_out:
                continue
            self._left_out.add(key)
            project.makers.pop(key, None)
            node, subject = project.graph.get(key), name(key)
            definition = node.assets_def
            if why:
                place = project.place_of(definition.node_def if node.is_executable else None)
                project.remark("left_out", f"The asset {subject} is left out: {why}", place)
            below = (each for each in node.child_keys if project.graph.get(each).is_executable)
            pending += [(each, f"it reads {subject}, which is left out.") for each in sorted(below)]
            if node.is_executable and (definition.is_observable or not definition.can_subset):
                together = f"it is made together with {subject}."
                pending += [(each, together) for each in sorted(definition.keys)]


def _definitions(graph: Any) -> list[Any]:
    executable = [each for each in graph.assets_defs if each.is_executable]
    return sorted(executable, key=lambda each: sorted(map(str, each.keys or each.check_keys)))


def _batch(definition: Any) -> int:
    if (policy := definition.backfill_policy) is None:
        return 1
    return int(min(policy.max_partitions_per_run or MAX_BATCH, MAX_BATCH))


def _function(builder: Builder, job: str) -> Callable[..., object]:
    def build(context: define.Context, **given: Any) -> define.Output:
        if context.unpublished and not builder.project.is_local(builder.keys[job]):
            raise UsageError(f"The I/O manager of {job} would publish it, so it cannot be tried.")
        slot = Alone(builder, job, context, given)
        builder.build([slot])
        if slot.output is None:
            raise define.Skip
        return slot.output

    return build
