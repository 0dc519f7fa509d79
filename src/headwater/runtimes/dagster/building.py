"""Executing one of Dagster's definitions of assets, and reporting what comes of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Protocol

import dagster as dg

from headwater import define
from headwater.define.context import Context
from headwater.define.examining import Warned
from headwater.model.mapping import Mapping as KeyMapping
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.executing import executing, named_job
from headwater.runtimes.dagster.history import extra
from headwater.runtimes.dagster.inputs import as_dagster_loads
from headwater.runtimes.dagster.project import Project, name
from headwater.runtimes.dagster.values import Managed

#: By an asset's key: its values, by native partition key.
Stored = Callable[[Any, list[str]], Mapping[str, object]]
NOT_EVALUATED = Warned(False, "Dagster's execution gave no result for this check.")


class Slot(Protocol):
    """What is used of a group's `Member`. A job that runs by itself has a stand-in for one."""

    job: str

    @property
    def context(self) -> Context: ...
    @property
    def open(self) -> bool: ...
    def arguments(self) -> dict[str, Any]: ...
    def succeed(self, *outputs: define.Output, checks: Mapping[Any, object] | None) -> None: ...
    def skip(self) -> None: ...


class Bound(NamedTuple):
    """A parameter that receives the stored values of one asset."""

    parameter: str
    key: Any
    mapping: KeyMapping | None  # None for the job's own partition before

    def by_key(self, value: Any, own: str, wanted: list[str]) -> Mapping[str, object]:
        if self.mapping is None:
            return dict.fromkeys(wanted, value)
        if not self.mapping.single:
            return value or {}
        return dict.fromkeys(
            (self.mapping.parents(own) or ()) if self.mapping.asset else [""], value
        )


def key_of(context: Context) -> str:
    return context.partition.key if context.partition else ""


def verdict(evaluation: Any) -> define.CheckResult:
    """In Dagster the severity is the result's, so a blocking check may fail and only warn."""
    warns = evaluation.severity is dg.AssetCheckSeverity.WARN
    kind = Warned if warns else define.CheckResult
    return kind(evaluation.passed, evaluation.description or "", extra(evaluation.metadata))


@dataclass
class _Progress:
    """What an execution has said of one asset so far."""

    slots: dict[str, Slot] = field(default_factory=dict)  # by native key
    has_output: bool = False
    value: object = None
    events: dict[str, Any] = field(default_factory=dict)  # its materializations, by native key
    # By native key, or None for all of them; then by the check's name.
    verdicts: dict[str | None, dict[str, object]] = field(default_factory=dict)

    def verdicts_of(self, key: str) -> dict[str, object]:
        return self.verdicts.get(None, {}) | self.verdicts.get(key, {})


class Builder:
    """Serves all the assets and checks of one definition."""

    def __init__(self, project: Project, definition: Any) -> None:
        self.project = project
        self.definition = definition
        self.bound: dict[str, list[Bound]] = {}  # by job
        self.keys = {name(key): key for key in definition.keys}
        self.checks: defaultdict[Any, list[Any]] = defaultdict(list)  # its own specs, by asset
        for spec in definition.check_specs:
            self.checks[spec.asset_key].append(spec)
        #: Verdicts that an execution gave beside what it was for, until their checks take them.
        self.spare: dict[tuple[int, str, str, str], object] = {}
        # Only the newest job is kept, as the subsets of a large definition are without number.
        self._jobs: dict[tuple[object, ...], Any] = {}

    def execution(
        self, assets: Iterable[Any], checks: Iterable[Any], context: Context, keys: list[str],
        spelling: Any, stored: Stored, params: Mapping[str, Any],
    ) -> AbstractContextManager[Any]:  # fmt: skip
        project, definition = self.project, self.definition
        if not definition.can_subset:
            assets, checks = definition.keys, definition.check_keys
        named = named_job(project, params)
        chosen = frozenset(assets), frozenset(checks)
        if (job := self._jobs.get(identity := (*chosen, named and named.name))) is None:
            job = internals.asset_job(project.repository, definition, *chosen, named)
            self._jobs = {identity: job}

        def load(wanted: Any) -> object:
            return as_dagster_loads(project, wanted, stored, for_check=not chosen[0])

        return executing(project, job, named, context, params, spelling, keys, load)

    def params_for(self, job: str, context: Context) -> Mapping[str, Any]:
        return context.params or self.project.usual_params.get(job, {})

    def build(self, slots: Sequence[Slot]) -> None:
        """Report each slot as soon as Dagster has said all about it. Raise what it fails with."""
        progress: defaultdict[Any, _Progress] = defaultdict(_Progress)
        for slot in slots:
            progress[self.keys[slot.job]].slots[key_of(slot.context)] = slot
        lead = max(progress, key=lambda key: bool(self.project.spellings[key].compiled))
        spelling = self.project.spellings[lead]
        keys = [key for key in progress[lead].slots if key]
        context = slots[0].context
        checks = [spec.key for key in progress for spec in self.checks[key]]
        given = (context, keys, spelling, self._stored(slots), self.params_for(name(lead), context))
        # By itself, an asset fails if its function goes on to raise after its output. And to
        # report one of a whole group runs its checks, which must not meet a function in mid-write.
        streams = len(progress) > 1 and self.definition.can_subset
        with self.execution(list(progress), checks, *given) as (execution, events, history):
            for event in events:
                key = self._note(event, execution, progress, history)
                if key in progress and streams and self._is_told(key, progress[key]):
                    self._report(key, progress[key], failed=False)
            error = execution.error()
        for key, each in progress.items():
            if error is None or len(progress) > 1 or self._is_refused(key, each):
                self._report(key, each, failed=error is not None)
        if error is not None and any(slot.open for slot in slots):
            raise error

    def _stored(self, slots: Sequence[Slot]) -> Stored:
        arguments = cache(lambda place: slots[place].arguments())
        binders: defaultdict[Any, list[tuple[int, Bound]]] = defaultdict(list)
        for place, slot in enumerate(slots):
            for bound in self.bound[slot.job]:
                binders[bound.key].append((place, bound))

        def stored(key: Any, wanted: list[str]) -> Mapping[str, object]:
            found: dict[str, object] = {}
            for place, bound in binders[key]:
                value, own = arguments(place)[bound.parameter], key_of(slots[place].context)
                found |= bound.by_key(value, own, wanted)
                if found.keys() >= set(wanted):
                    break
            return found

        return stored

    def _note(
        self, event: Any, execution: Any, progress: Mapping[Any, _Progress], history: Any
    ) -> Any:
        """Take in one event, and return the key of the asset that it is about."""
        if event.is_successful_output:
            key, value = execution.output(event)
            if key in progress:
                progress[key].has_output, progress[key].value = True, value
            return None
        if event.event_type is dg.DagsterEventType.ASSET_CHECK_EVALUATION:
            result = event.event_specific_data
            if (key := result.asset_key) in progress:
                partition = result.partition and self.project.spellings[key].ours(result.partition)
                progress[key].verdicts.setdefault(partition, {})[result.check_name] = verdict(
                    result
                )
            return key
        if event.is_step_materialization:
            made = event.materialization
            key, spelling = made.asset_key, self.project.spellings.get(made.asset_key)
            own = spelling.ours(made.partition) if spelling and made.partition else ""
            if key in progress and own in progress[key].slots:
                progress[key].events[own] = made
            elif key not in self.definition.keys or key in progress:
                history.record([made])
            return key
        if event.is_asset_observation:
            history.record([event.asset_observation_data.asset_observation])
        return None

    def _is_told(self, key: Any, each: _Progress) -> bool:
        if not each.has_output or len(each.events) < len(each.slots):
            return False
        return all(len(each.verdicts_of(own)) >= len(self.checks[key]) for own in each.slots)

    def _is_refused(self, key: Any, each: _Progress) -> bool:
        """dbt raises when a test fails, and the check's verdict is the better account of that."""
        blocking = {spec.name for spec in self.checks[key] if spec.blocking}
        return any(
            check in blocking and not result and not isinstance(result, Warned)
            for verdicts in each.verdicts.values()
            for check, result in verdicts.items()
        )

    def _report(self, key: Any, each: _Progress, *, failed: bool) -> None:
        spelling, specs = self.project.spellings[key], self.checks[key]
        value = each.value
        is_local = self.project.is_local(key)
        if is_local and value is not None and len(each.slots) > 1:
            raise dg.DagsterInvariantViolationError(
                f"{name(key)} gave one value for {len(each.slots)} partitions. Give it an I/O "
                "manager that stores ranges, or return None, or remove its backfill_policy."
            )
        for own, slot in each.slots.items():
            if not slot.open or (own not in each.events and failed):
                continue
            if (made := each.events.get(own)) is None:
                slot.skip()
                continue
            if not is_local and each.value is not None:
                value = Managed(key, spelling.theirs(own) if own else None, type(each.value))
            # After a failure, a blocking check that has no verdict is run by itself.
            unheard = {s.name: NOT_EVALUATED for s in specs if not (failed and s.blocking)}
            heard = each.verdicts_of(own)
            checks = unheard | {s.name: heard[s.name] for s in specs if s.name in heard}
            output = define.Output(value, internals.stated_version(made), extra(made.metadata))
            slot.succeed(output, checks=checks)


class Alone:
    """The one slot of a job that is in no group. Its function returns what this is told."""

    def __init__(self, builder: Builder, job: str, context: Context, given: dict[str, Any]) -> None:
        self._builder = builder
        self._given = given
        self.job = job
        self.context = context
        self.open = True
        self.output: define.Output | None = None

    def arguments(self) -> dict[str, Any]:
        return self._given

    def succeed(self, *outputs: define.Output, checks: Mapping[Any, object] | None) -> None:
        self.open, self.output = False, outputs[0]
        place = self.context.run_id, self.job, key_of(self.context)
        self._builder.spare = {(*place, check): each for check, each in (checks or {}).items()}

    def skip(self) -> None:
        self.open = False
