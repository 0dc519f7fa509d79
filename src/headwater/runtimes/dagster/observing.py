"""Executing an observable source: a new `DataVersion` is an update, and the same one is none."""

import dagster as dg

from headwater import define
from headwater.runtimes.dagster.building import Builder, verdict
from headwater.runtimes.dagster.history import extra
from headwater.runtimes.dagster.project import name

_UNVERSIONED = "observed"  # as in Dagster, to look again is then no change


def observe(builder: Builder, context: define.Context) -> list[define.Output]:
    project, definition = builder.project, builder.definition
    whole, params = project.spelling_for(None), builder.params_for(context.job, context)
    keys, checks, builder.spare = definition.keys, definition.check_keys, {}
    outputs = []
    with builder.execution(keys, checks, context, [], whole, lambda *_: {}, params) as running:
        execution, events, _ = running
        for event in events:
            if event.is_asset_observation:
                seen = event.asset_observation_data.asset_observation
                if (key := seen.asset_key) in keys:
                    own = seen.partition and project.spellings[key].ours(seen.partition)
                    version, told = seen.data_version or _UNVERSIONED, extra(seen.metadata)
                    outputs.append(define.Output(None, version, told, name(key), own))
            elif event.event_type is dg.DagsterEventType.ASSET_CHECK_EVALUATION:
                result = event.event_specific_data
                place = context.run_id, name(result.asset_key), "", result.check_name
                builder.spare[place] = verdict(result)
        if error := execution.error():
            raise error
    if not outputs:
        raise define.Skip
    return outputs
