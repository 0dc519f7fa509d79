"""Give a compiled job other options. They are read and checked as its decorator's are."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs
from msgspec.structs import replace

from headwater.define import arguments
from headwater.define.conditions import Debounce, Group
from headwater.define.declarations import Pool
from headwater.define.options import Fields, Options, conflict
from headwater.define.registry import recording
from headwater.model.conditions import AllOf, Condition, Updated, leaves
from headwater.model.errors import DefinitionError, UsageError, suggest
from headwater.model.graph import Job, Read, Step
from headwater.model.topology import Topology

# Each option with the fields that it replaces: of the job, or of every one of its steps.
_OF_JOB = {
    "schedule": ("cron", "condition", "manual"),
    "tz": (),
    "max_lag": ("max_lag_seconds", "downstream"),
    "due_by": ("due_by",),
    "debounce": ("debounce",),
    "catchup": ("catchup",),
    "latest_only": ("latest_only",),
    "lookback": ("lookback",),
    "depends_on_past": ("depends_on_past",),
    "freeze_after": ("freeze_after_seconds",),
    "consistent": ("consistent",),
    "renamed_from": ("renamed_from",),
    "max_active_runs": ("max_active_runs",),
    "batch": ("batch",),
    "code_version": ("code_version",),
    "priority": ("priority",),
    "tags": ("tags",),
    "description": ("description",),
}
_OF_STEPS = {
    "retries": ("retries",),
    "retry_delay": ("retry_delay_seconds",),
    "timeout": ("timeout_seconds",),
    "grace": ("grace_seconds",),
    "expected_duration": ("expected_seconds",),
    "pool": ("pool",),
    "requires": ("requires",),
    "lineage": ("lineage",),
    "fingerprint": ("fingerprint",),
}
OPTIONS = (*_OF_JOB, *_OF_STEPS)
_IN_CODE = (
    "name",
    "uri",
    "reads",
    "writes",
    "partitions",
    "per_update",
    "params",
    "when",
    "concurrency",
)
_OF_PARTITIONS = (
    "partitions", "catchup", "latest_only", "lookback", "depends_on_past", "freeze_after_seconds",
    "batch",
)  # fmt: skip
_JOB_DEFAULTS = {field.name: field.default for field in structs.fields(Job)}
_STEP_DEFAULTS = {field.name: field.default for field in structs.fields(Step)}


def parse(option: str, value: Any, tz: str = "UTC") -> Fields:
    """Return the fields that an option sets. Raises `UsageError`."""
    if option in _IN_CODE:
        raise UsageError(
            f"{option} is part of what a function is given, so it is set in code only."
        )
    if option not in OPTIONS:
        hint = suggest(option, OPTIONS) or f" Use: {', '.join(sorted(OPTIONS))}."
        raise UsageError(f"there is no option {option!r}.{hint}")
    fields = {name: _JOB_DEFAULTS[name] for name in _OF_JOB.get(option, ())}
    fields |= {name: _STEP_DEFAULTS[name] for name in _OF_STEPS.get(option, ())}
    if value == "":
        return fields
    try:
        parsed = Options("asset", {"tz": value if option == "tz" else tz})
        with recording():  # keeps a pool out of any load that is under way
            parsed.take(option, _as_in_python(option, value))
    except (UsageError, DefinitionError) as error:
        raise UsageError(f"bad {option}: {getattr(error, 'message', error)}") from None
    return fields | parsed.job | parsed.step


def _as_in_python(option: str, value: Any) -> object:
    """A TOML table stands for the object with those arguments."""
    if option == "debounce" and isinstance(value, dict):
        return Debounce(**value)
    if option == "pool" and isinstance(value, dict):
        if value.keys() != {"name", "slots"}:
            raise UsageError('give a name, or declare one as {name = "warehouse", slots = 4}.')
        return Pool(**value)
    return value


def overridden(
    job: Job, options: Mapping[str, Any], topology: Topology, pools: Mapping[str, int]
) -> Job:
    """Return a job with these options, each of which `parse` accepts. Raises `UsageError`."""
    own = job.cron or job.due_by
    tz = arguments.zone_name(options.get("tz", own and own.tz) or None)
    changes: Fields = {}
    of_steps: Fields = {}
    if "tz" in options:
        changes["cron"] = job.cron and replace(job.cron, tz=tz)
        changes["due_by"] = job.due_by and replace(job.due_by, tz=tz)
    if "schedule" in options and job.partitions_are_schedule:
        changes |= {name: _JOB_DEFAULTS[name] for name in _OF_PARTITIONS}
    for option, value in options.items():
        (of_steps if option in _OF_STEPS else changes).update(parse(option, value, tz))
    if changes.get("condition") is not None:
        changes["condition"] = _condition(changes["condition"], topology)
    if pool := of_steps.get("pool"):
        of_steps["pool"] = _pool(pool, pools)
    if job.group and of_steps.get("fingerprint"):
        raise UsageError(
            "its tool writes it in place, so a fingerprint would never see its data change. "
            "Leave it out of the selection."
        )
    if job.group and "code_version" in options:  # an edit must still rebuild it
        changes["code_version"] = f"{job.code_version}{changes['code_version']}"
    steps = [replace(step, **of_steps) for step in job.steps]
    if options.get("schedule") == "" and job.condition and not job.per_update:
        steps[0] = _reading_awaited(steps[0], job)
    changed = replace(job, steps=tuple(steps), **changes)
    _check(changed)
    if bool(changed.batch) != bool(job.batch) and not job.group:
        raise UsageError("batch changes what its function is given, so only the size can change.")
    return replace(changed, catchup=True) if changed.depends_on_past else changed


def _condition(part: Group | str, topology: Topology) -> Condition:
    """In TOML it is a list of names, all of which are awaited."""
    if isinstance(part, str):
        return Updated(topology.asset(part).name)
    parts = tuple(dict.fromkeys(_condition(each, topology) for each in part.parts))  # type: ignore[arg-type]
    return parts[0] if len(parts) == 1 else AllOf(parts)


def _pool(pool: Pool | str, pools: Mapping[str, int]) -> str:
    if (name := pool if isinstance(pool, str) else pool.name) not in pools:
        raise UsageError(
            f"nothing declares the pool {name!r}.{suggest(name, pools)} "
            f'Declare it here, as pool = {{name = "{name}", slots = 4}}.'
        )
    return name


def _reading_awaited(step: Step, job: Job) -> Step:
    """A job that loses its condition still depends on the assets in it, so a target pulls them."""
    assert job.condition is not None
    read = {each.asset for own in job.steps for each in own.reads if not each.latest}
    awaited = (leaf.asset for leaf in leaves(job.condition) if isinstance(leaf, Updated))
    added = (Read(name) for name in dict.fromkeys(awaited) if name not in read)
    return replace(step, reads=(*step.reads, *added))


def _check(job: Job) -> None:
    given = {n: value for n, value in structs.asdict(job).items() if value != _JOB_DEFAULTS[n]}
    if problem := conflict(given):
        raise UsageError(problem)
    if job.cascades and not job.depends_on_past:
        raise UsageError("it reads hw.Previous(), so it depends on its past.")
    if job.per_update and job.condition is None:
        raise UsageError("it has per_update, so its schedule lists the assets that it handles.")
