"""The arguments of `asset`, `task` and `DAG`, checked and turned into fields of the graph."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, TypedDict, get_args

from headwater.define import arguments, params, partitions
from headwater.define.arguments import Duration, Zone
from headwater.define.assets import (
    Previous,
    Reading,
    Reference,
    identify,
    parse_uri,
    reading,
    reference,
)
from headwater.define.conditions import (
    AssetAll,
    Cron,
    Debounce,
    Operand,
    Part,
    parse_cron,
    parse_debounce,
)
from headwater.define.declarations import Pool
from headwater.model.errors import UsageError
from headwater.model.graph import LineageMode
from headwater.model.names import is_uri
from headwater.model.partitions import UNPARTITIONED
from headwater.model.times import parse_duration

MAX_BATCH = 10_000
MAX_LOOKBACK = 10_000
MAX_RETRIES = 1_000

Readable = Reference | Reading | Previous
Reads = Readable | Mapping[str, Readable]
Fields = dict[str, Any]
When = Literal[
    "all_succeeded", "all_done", "none_failed", "any_succeeded", "any_failed", "all_failed"
]


class JobOptions(TypedDict, total=False):
    schedule: Part | None
    tz: Zone | None
    max_lag: Duration | None
    due_by: str | Cron | None
    debounce: Debounce | Duration | None
    per_update: bool
    partitions: partitions.Scheme | None
    catchup: bool
    latest_only: bool
    lookback: int
    depends_on_past: bool
    freeze_after: Duration | None
    consistent: bool
    renamed_from: str | None
    max_active_runs: int | None
    batch: int | None
    code_version: str | int | None
    priority: int
    tags: str | Iterable[str] | Mapping[str, object] | None
    description: str | None
    params: type | None


class StepOptions(TypedDict, total=False):
    reads: Reads | Iterable[Reads] | None
    retries: int
    retry_delay: Duration | None
    timeout: Duration | None
    grace: Duration | None
    expected_duration: Duration | None
    pool: str | Pool | None
    requires: str | Iterable[str] | Mapping[str, float] | None
    lineage: LineageMode | None


class AssetOptions(JobOptions, StepOptions, total=False):
    name: str | None
    uri: str | os.PathLike[str] | None
    fingerprint: bool


class TaskOptions(JobOptions, StepOptions, total=False):
    name: str | None
    writes: Reference | Iterable[Reference] | None
    when: When | None
    concurrency: int | None


def parse_reads(value: object) -> Fields:
    """A dict binds parameters and a list only declares, though it may hold dicts too."""
    reads: list[tuple[str | None, object]] = []
    previous: list[str | None] = []
    for item in arguments.several(value):
        if type(item) is str:  # the usual case, which needs none of the slower questions below
            reads.append((None, reading(item)))
            continue
        given: list[tuple[str | None, object]] = [(None, item)]
        if isinstance(item, Mapping):
            given = [(arguments.name(key), each) for key, each in item.items()]
        for key, each in given:
            if isinstance(each, Previous):
                previous.append(key)
            else:
                reads.append((key, reading(each)))
    return {"reads": tuple(reads), "previous": tuple(previous)}


def _tags(value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [key if each in (None, "") else f"{key}={each}" for key, each in value.items()]
    return tuple(dict.fromkeys(map(arguments.name, arguments.several(value))))


def _requires(value: object) -> tuple[tuple[str, float], ...]:
    if not isinstance(value, Mapping):
        value = dict.fromkeys(map(arguments.name, arguments.several(value)), 1)
    for tag, amount in value.items():
        if not isinstance(amount, int | float) or not 0 < amount < math.inf:
            raise UsageError(f"the amount of {tag!r} must be a number above zero.")
    return tuple(sorted((arguments.name(tag), float(amount)) for tag, amount in value.items()))


def _code_version(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise UsageError(f'use text such as "2", not {arguments.shown(value)}.')
    return arguments.name(str(value)) if value != "" else ""


def _lineage(value: object) -> object:
    text = {True: "warn", False: "off"}[value] if isinstance(value, bool) else value
    return arguments.choice(text, ("warn", "strict", "off"), "a lineage mode")


# Each argument's field in the graph, and its parser. `reads`, `writes`, `pool` and `condition`
# hold the user's objects until the whole graph is known.
_Table = dict[str, tuple[str, Callable[[Any], object]]]
_JOB: _Table = {
    "debounce": ("debounce", parse_debounce),
    "per_update": ("per_update", arguments.flag),
    "partitions": ("partitions", partitions.compiled),
    "catchup": ("catchup", arguments.flag),
    "latest_only": ("latest_only", arguments.flag),
    "lookback": ("lookback", lambda value: arguments.whole(value, 0, MAX_LOOKBACK)),
    "depends_on_past": ("depends_on_past", arguments.flag),
    "freeze_after": ("freeze_after_seconds", parse_duration),
    "consistent": ("consistent", arguments.flag),
    "renamed_from": ("renamed_from", lambda value: identify(value, None)[0]),
    "max_active_runs": ("max_active_runs", lambda value: arguments.whole(value, 1)),
    "batch": ("batch", lambda value: arguments.whole(value, 1, MAX_BATCH)),
    "code_version": ("code_version", _code_version),
    "priority": ("priority", lambda value: arguments.whole(value, -arguments.MAX_COUNT)),
    "tags": ("tags", _tags),
    "description": ("description", str),
    "params": ("params", params.describe),
}
_STEP: _Table = {
    "writes": ("writes", lambda value: tuple(map(reference, arguments.several(value)))),
    "retries": ("retries", lambda value: arguments.whole(value, 0, MAX_RETRIES)),
    "retry_delay": ("retry_delay_seconds", parse_duration),
    "timeout": ("timeout_seconds", arguments.positive_duration),
    "grace": ("grace_seconds", arguments.positive_duration),
    "expected_duration": ("expected_seconds", parse_duration),
    "pool": ("pool", lambda value: value if isinstance(value, Pool) else arguments.name(value)),
    "requires": ("requires", _requires),
    "lineage": ("lineage", _lineage),
    "fingerprint": ("fingerprint", arguments.flag),
}
_FLOW: dict[str, Callable[[Any], object]] = {
    "when": lambda value: arguments.choice(value, get_args(When), "a rule"),
    "concurrency": lambda value: arguments.whole(value, 1),
}
_KNOWN = {
    "asset": AssetOptions.__optional_keys__,
    "task": TaskOptions.__optional_keys__,
    "DAG": JobOptions.__optional_keys__ - {"batch"} | {"name"},
}
_ELSEWHERE = {
    ("asset", "writes"): "An asset writes itself; use @hw.task(writes=[...]) to write others.",
    ("asset", "watch"): "Watch an external asset, hw.Asset(..., watch=...), and read that.",
    ("asset", "when"): "It is for the steps of a DAG: use @hw.task inside `with hw.DAG(...)`.",
    ("task", "trigger_rule"): 'Use when=, as in when="all_done".',
    ("asset", "deps"): "Use reads=[...].",
    ("DAG", "batch"): "A range is one call of one function: use it on an @hw.asset or a lone task.",
    ("task", "uri"): "Put it on what the task writes: writes=[hw.Asset(name, uri=...)].",
    **{
        ("DAG", key): "Put it on the DAG's tasks."
        for key in ("reads", *_STEP, *_FLOW)
        if key != "fingerprint"
    },
}


class Options:
    """The checked arguments of one decorator or DAG."""

    __slots__ = ("flow", "job", "params", "step", "tz", "uri")

    def __init__(self, kind: str, given: Mapping[str, Any]) -> None:
        self.job: Fields = {}
        self.step: Fields = {}
        self.flow: Fields = {}
        self.uri: str | None = None
        self.params: type | None = given.get("params")
        self.tz = arguments.zone_name(given.get("tz"))
        for key, value in given.items():
            if key not in _KNOWN[kind]:
                if advice := _ELSEWHERE.get((kind, key)):
                    raise UsageError(f"there is no argument {key!r}. {advice}")
                raise UsageError(arguments.unknown_argument(key, _KNOWN[kind]))
            if value is not None:
                try:
                    self.take(key, value)
                except UsageError as error:
                    raise UsageError(f"bad {key}: {error}") from None
        if self.job and (problem := conflict(self.job)):
            raise UsageError(problem)
        if self.job.get("depends_on_past"):
            self.job["catchup"] = True

    def take(self, key: str, value: Any) -> None:
        if key == "reads":
            self.step.update(parse_reads(value))
        elif key in _STEP:
            field, parse = _STEP[key]
            self.step[field] = parse(value)
        elif key in _FLOW:
            self.flow[key] = _FLOW[key](value)
        elif key in _JOB:
            field, parse = _JOB[key]
            self.job[field] = parse(value)
        elif key == "schedule":
            self.job.update(_schedule(value, self.tz))
        elif key == "due_by":
            self.job["due_by"] = parse_cron(value, self.tz)
        elif key == "max_lag" and str(value).strip().lower() == "downstream":
            self.job["downstream"] = True
        elif key == "max_lag":
            self.job["max_lag_seconds"] = arguments.positive_duration(value)
        elif key == "uri":
            self.uri = parse_uri(value)


def _schedule(value: object, tz: str) -> Fields:
    if isinstance(value, timedelta | int | float):
        raise UsageError(
            "a schedule is a cron, not an interval. Write one like '*/5 * * * *', "
            'or say how fresh the data must be with max_lag="5m".'
        )
    if isinstance(value, str) and value.strip().lower() == "manual":
        return {"manual": True}
    if isinstance(value, Cron) or (isinstance(value, str) and not is_uri(value)):
        try:
            return {"cron": parse_cron(value, tz)}
        except UsageError as error:
            if len(str(value).split()) > 1 or str(value).startswith("@"):
                raise
            raise UsageError(
                f'{error} A schedule may also be "manual", or a list of assets to wait for.'
            ) from None
    return {"condition": value if isinstance(value, Operand) else AssetAll(value)}  # type: ignore[arg-type]


def conflict(job: Fields) -> str | None:
    scheme = job.get("partitions", UNPARTITIONED)
    timed = "cron" in job or "manual" in job
    for key in ("lookback", "depends_on_past", "catchup", "latest_only"):
        if job.get(key) and not (scheme.periods or (key == "catchup" and scheme)):
            return f'{key} needs time partitions. Add partitions=hw.Daily("...") or remove it.'
    if "freeze_after_seconds" in job and not scheme.periods:
        return 'freeze_after needs time partitions. Add partitions=hw.Daily("...") or remove it.'
    if "batch" in job and not scheme:
        return 'batch needs partitions. Add partitions=hw.Daily("...") or remove it.'
    if job.get("latest_only") and (job.get("catchup") or job.get("depends_on_past")):
        return "latest_only skips periods that catchup and depends_on_past build. Remove one."
    if job.get("per_update"):
        if job.get("consistent"):
            return (
                "per_update runs for each update as it comes, so it cannot wait for its inputs "
                "to be consistent. Remove one of the two."
            )
        if scheme:
            return (
                "per_update cannot be combined with partitions: each update is already a slot. "
                "Remove partitions, and read the key from context.events[0].partition."
            )
        if timed or "debounce" in job:
            return (
                "per_update runs once for each update, so it cannot have a cron, a manual "
                "schedule or a debounce. Remove one of the two."
            )
    if "debounce" in job and timed:
        return "debounce holds back updates, which a cron or manual schedule ignores. Remove one."
    if "downstream" in job and (timed or "condition" in job or job.get("per_update")):
        return (
            'max_lag="downstream" runs a job when its consumers need it, but nothing pulls a job '
            "that has a schedule. Remove one of the two."
        )
    return None
