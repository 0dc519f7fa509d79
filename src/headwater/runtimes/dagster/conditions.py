"""Dagster's automation conditions as the options that say when a job runs.

A condition is a tree. Its *triggers* start a run, and its *guards* hold one back for something
that Headwater waits for anyway. A tree that has anything else is not understood.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import dagster as dg

from headwater import define
from headwater.compat.crons import cron_of

_Shape = tuple[object, ...]
_Condition = dg.AutomationCondition


class Trigger(NamedTuple):
    kind: str  # "inputs", "missing", "code", "downstream", "tick", or "all" inputs after a tick
    cron: str = ""
    tz: str = "UTC"


class When(NamedTuple):
    options: dict[str, Any]
    differences: tuple[str, ...] = ()


MANUAL = When({"schedule": "manual"})
_EAGER = (
    "An eager asset is also built when first loaded and for a new code_version. A change "
    "rebuilds every partition that reads it, where Dagster takes only the latest."
)
_AFTER_TICK = (
    "on_cron holds once the cron has ticked and each parent has changed since the last run. "
    "Dagster counts only the changes after the tick."
)
_ONCE = (
    "A condition that asks only for a missing or recoded asset also runs it when a parent changes."
)
LOOKS_BACK = (
    "A lookback_delta sets no bound: a change reaches any partition that reads it, and an earlier "
    "one that is only missing waits for a backfill."
)
_NOT_AT_ONCE = "An asset with a cron waits for it even when it is missing or has new code."


def _shape(condition: Any) -> _Shape:
    """What a condition does, whatever its labels."""
    return type(condition).__name__, condition.name, *map(_shape, condition.children)


_GUARDS = {
    _shape(each)
    for each in (
        _Condition.all_deps_blocking_checks_passed(),
        ~_Condition.any_deps_missing(),
        ~_Condition.any_deps_in_progress(),
        ~_Condition.in_progress(),
    )
}
_TRIGGERS = {
    _shape(_Condition.any_deps_updated()): "inputs",
    _shape(_Condition.any_deps_match(_Condition.newly_updated())): "inputs",
    _shape(_Condition.any_deps_match(_Condition.data_version_changed())): "inputs",
    _shape(_Condition.missing()): "missing",
    _shape(_Condition.newly_missing()): "missing",
    _shape(_Condition.missing().newly_true()): "missing",
    _shape(_Condition.code_version_changed()): "code",
    _shape(_Condition.any_downstream_conditions()): "downstream",
}


def _triggers(condition: Any) -> set[Trigger] | None:
    shape, children = _shape(condition), condition.children
    if kind := _TRIGGERS.get(shape):
        return {Trigger(kind)}
    if shape[0] == "CronTickPassedCondition":
        return {Trigger("tick", condition.cron_schedule, condition.cron_timezone)}
    if shape[0] == "SinceCondition" and shape == _shape(children[0].since_last_handled()):
        return _triggers(children[0])
    if shape[0] == "OrAutomationCondition":
        parts = [_triggers(each) for each in children]
        return None if None in parts else {each for part in parts for each in part or ()}
    if shape[0] != "AndAutomationCondition":
        return None
    rest = [each for each in _conjuncts(condition) if not _is_guard(each)]
    if len(rest) == 1:
        return _triggers(rest[0])
    for one, other in (rest, rest[::-1]) if len(rest) == 2 else ():
        match list(_triggers(one) or ()):
            case [Trigger("tick", cron, tz)]:
                if _shape(other) == _shape(_Condition.all_deps_updated_since_cron(cron, tz)):
                    return {Trigger("all", cron, tz)}
    return None


def _is_guard(condition: Any) -> bool:
    return _is_window(condition) or _shape(condition) in _GUARDS


def _is_window(condition: Any) -> bool:
    return type(condition) is type(_Condition.in_latest_time_window())


def looks_back(condition: Any) -> bool:
    """Whether it keeps to more periods than the latest, anywhere in its tree."""
    if _is_window(condition):
        return condition.lookback_timedelta is not None
    return any(map(looks_back, condition.children))


def _conjuncts(condition: Any) -> Iterator[Any]:
    if type(condition).__name__ != "AndAutomationCondition":
        yield condition
    else:
        for each in condition.children:
            yield from _conjuncts(each)


def triggers_of(spec: Any) -> set[Trigger] | None:
    """Return what starts an asset, or None if its condition is not understood."""
    if (condition := spec.automation_condition) is None:
        return set()
    policies = (dg.AutoMaterializePolicy.eager(), dg.AutoMaterializePolicy.lazy())
    for policy, kind in zip(policies, ("inputs", "downstream"), strict=True):
        if condition == policy.to_automation_condition():
            return {Trigger(kind)}
    return _triggers(condition)


def when(triggers: set[Trigger], parents: list[str]) -> When | None:
    """Return the options for these triggers, or None if no job can have them together."""
    kinds = {each.kind for each in triggers}
    if not kinds:
        return MANUAL
    if "downstream" in kinds:
        return When({"max_lag": "downstream"}) if len(kinds) == 1 else None
    parts: list[Any] = []
    for each in sorted(triggers):
        if each.cron:
            tick = cron_of(each.cron, each.tz)
            parts.append(
                define.AssetAll(tick, *parents) if each.kind == "all" and parents else tick
            )
    if not parts:
        return When({}, (_ONCE,) if parents and "inputs" not in kinds else (_EAGER,))
    differences = [_AFTER_TICK] if "all" in kinds and parents else []
    differences += [_NOT_AT_ONCE] if kinds & {"missing", "code"} else []
    parts += parents if "inputs" in kinds else ()
    schedule = parts[0] if len(parts) == 1 else define.AssetAny(*parts)
    return When({"schedule": schedule}, tuple(differences))
