"""`status` and `why`."""

from collections import Counter
from typing import Annotated

from cyclopts import Parameter

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
)
from headwater.cli.options import NO_SOURCE, Json, Name, Partition, Source, Terms
from headwater.cli.output import Styled, emit_json, note, say, table, warn
from headwater.model.reasons import Why, label

_INTERRUPTED = " What shows as running was interrupted, and starts again under the next one."


def status(
    *selection: Terms,
    state: Annotated[
        tuple[str, ...], Parameter(help="Only those in this state, or late, overdue or paused.")
    ] = (),
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Show the state of every asset, or of a selection."""
    with client_for(source, definitions=True) as client:
        rows = client.status(*selection, states=state)
        health = client.health()
    if json:
        emit_json(rows)
    elif rows:
        table(
            ("name", "project", "state", "lag", "runs", "updated", "partitions"),
            (
                (
                    row.name,
                    row.project or "",
                    words.condition(row),
                    words.duration(row.lag_seconds or None),
                    row.policy,
                    words.ago(row.updated),
                    words.tally(row.counts),
                )
                for row in rows
            ),
        )
        counts: dict[str, int] = dict(Counter(row.state.value for row in rows).most_common())
        counts["late"] = sum(row.late for row in rows)
        counts["overdue"] = sum(row.overdue for row in rows)
        cut_off = "running" in counts
        idle = "" if health.scheduler else f" No scheduler is running.{_INTERRUPTED * cut_off}"
        if health.scheduler and health.scheduler.state != "scheduling":
            idle = f" The scheduler is {health.scheduler.state}."
        paused = " Everything is paused." if health.paused else ""
        note(Styled(f"{words.tally(counts)}.{paused}{idle}", "dim"))
    else:
        note("Nothing is in that state." if state else "The definitions hold no asset or job.")
    for notice in health.notices:
        warn(notice.message)


def why(
    name: Name, /, *, partition: Partition = None, json: Json = False, source: Source = NO_SOURCE
) -> None:
    """Explain why it is in this state, what it waits for, when it runs next and for whom."""
    with client_for(source, definitions=True) as client:
        found = client.why(name, partition)
        unattended = client.health().scheduler is None
    if json:
        emit_json(found)
        return
    lag = f" (lag {words.duration(found.lag_seconds)})" if found.lag_seconds else ""
    name = Styled(label(found.name, found.partition), "bold")
    whose = f" (project {found.project})" if found.project else ""
    say(name, whose, " is ", words.condition(found), lag)
    for reason in found.reasons:
        say(f"  {reason.text}")
    if found.trail:
        say(Styled("Upstream:", "bold"))
    for reason in found.trail:
        say(f"  {reason.text}")
    if found.root and found.trail:
        say(Styled("Root cause: ", "bold"), label(found.root.name, found.root.partition))
    if found.overrides:
        say(Styled("Options from outside:", "bold"))
    for override in found.overrides:
        say(f"  {override.text}")
    if unattended and found.kind != "external":
        idle = "No scheduler is running, so nothing runs until it is asked for."
        cut_off = any(each.kind == Why.RUNNING for each in (*found.reasons, *found.trail))
        note(Styled(idle + _INTERRUPTED * cut_off, "dim"))
