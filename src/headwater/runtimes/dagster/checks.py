"""Dagster's asset checks as native ones."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from headwater import define
from headwater.compat.running import taking
from headwater.define import asking
from headwater.define.checks import Check
from headwater.define.context import RunContext
from headwater.define.digests import Digests
from headwater.define.examining import Warned
from headwater.model.mapping import Mapping as KeyMapping
from headwater.runtimes.dagster import internals
from headwater.runtimes.dagster.building import NOT_EVALUATED, Bound, Builder, key_of, verdict
from headwater.runtimes.dagster.project import name

_ONLY_WITH_ASSET = Warned(
    False, "It has not run on this version: Dagster runs it only while it builds the asset."
)


def native_check(
    builder: Builder, spec: Any, loaded: list[Any], digests: Digests
) -> Check[..., Any]:
    """`loaded` are the assets whose stored values the check's op takes."""
    project, asset = builder.project, name(spec.asset_key)
    own = project.spellings[spec.asset_key].compiled
    mappings = {key: KeyMapping(own, project.spellings[key].compiled) for key in loaded}
    bound = [
        Bound(f"input_{place}", key, mapping)
        for place, (key, mapping) in enumerate(mappings.items())
        if not mapping.problem()
    ]

    def check(context: RunContext, **given: Any) -> object:
        place = context.run_id, asset, key_of(context), spec.name
        if place in builder.spare:
            return builder.spare.pop(place)
        if builder.definition.keys and not builder.definition.can_subset:
            return _ONLY_WITH_ASSET
        return _execute(builder, spec, context, [(each, given[each.parameter]) for each in bound])

    function = internals.function_of(builder.definition.node_def)
    # A check that is part of an asset's function has no code of its own that could change.
    version = digests.of(function) if function and not builder.definition.keys else None
    return define.check(
        asset,
        severity="error" if spec.blocking else "warn",
        name=spec.name,
        reads={each.parameter: name(each.key) for each in bound},
        code_version=version,
    )(taking(_opaque(check), [each.parameter for each in bound]))


def _opaque(function: Any) -> Any:
    """Keep our own code out of a check's digest, or each release would run all checks again."""
    held = [function]
    return lambda **given: held[0](**given)


def _execute(
    builder: Builder, spec: Any, context: RunContext, given: list[tuple[Bound, Any]]
) -> object:
    own, asset = key_of(context), name(spec.asset_key)

    def stored(key: Any, wanted: list[str]) -> Mapping[str, object]:
        found: dict[str, object] = {}
        for bound, value in given:
            found |= bound.by_key(value, own, wanted) if bound.key == key else {}
        # Dagster hands a check that has no partitions every partition of its asset.
        lacking = set(wanted) - found.keys()
        for update in asking.updates(name(key)) if lacking else ():
            if update.key in lacking:
                lacking.remove(update.key)
                found[update.key] = update.value and context._read(
                    update.value, name(key), update.key
                )
                if not lacking:
                    break
        return found

    spelling, params = builder.project.spellings[spec.asset_key], builder.params_for(asset, context)
    keys, builder.spare = [own] if own else [], {}
    with builder.execution((), [spec.key], context, keys, spelling, stored, params) as running:
        execution, events, _ = running
        for event in events:
            if event.event_type is dg.DagsterEventType.ASSET_CHECK_EVALUATION:
                result = event.event_specific_data
                place = context.run_id, name(result.asset_key), own, result.check_name
                builder.spare[place] = verdict(result)
        error = execution.error()
    answer = builder.spare.pop((context.run_id, asset, own, spec.name), None)
    if answer is None and error is not None:
        raise error
    return NOT_EVALUATED if answer is None else answer
