"""`pause`, `resume`, `alerts` and `health`."""

from typing import TYPE_CHECKING, Annotated, get_args

from cyclopts import Parameter
from msgspec.structs import asdict

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.options import NO_ACT, NO_SOURCE, Act, Json, Limit, Source, Terms
from headwater.cli.output import Styled, emit_json, fields, note, say, table, warn
from headwater.model.facts import HELPER_TOPIC
from headwater.model.reasons import label
from headwater.model.records import AlertKind

if TYPE_CHECKING:
    from headwater.service.views.system import Health

_NOT_SCHEDULING = {
    "starting": "The scheduler is starting, and schedules nothing yet.",
    "draining": "The scheduler is draining: running steps finish, and nothing new starts.",
    "stuck": "The scheduler is stuck: its heartbeat has stopped. If that lasts, restart it.",
}


def pause(*selection: Terms, json: Json = False, source: Act = NO_ACT) -> None:
    """Start no more runs of these jobs, or of any. What a person asks for still runs."""
    with session_for(source, "pause", stored=not selection) as session:
        state = session.client.pause(*selection)
    _show_paused(state, json)


def resume(
    *selection: Terms,
    skip_missed: Annotated[
        bool, Parameter(help="Of the periods that fell due meanwhile, run only the newest.")
    ] = False,
    dry_run: Annotated[bool, Parameter(help="Count the waiting runs; resume nothing.")] = False,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """Undo a pause, of these jobs or of everything. A job paused by name outlasts the latter."""
    if dry_run:
        with client_for(source) as client:
            state = client.resume(*selection, skip_missed=skip_missed, dry_run=True)
    else:
        with session_for(source, "resume", stored=not selection) as session:
            state = session.client.resume(*selection, skip_missed=skip_missed)
    _show_paused(state, json, waiting_runs=state.waiting_runs, skipped_runs=state.skipped_runs)
    if json:
        return
    would = "would " * dry_run
    if state.waiting_runs or dry_run:
        say(f"Waiting, and {would or 'about to '}start: {words.count(state.waiting_runs, 'run')}.")
    if state.skipped_runs:
        skipped = words.count(state.skipped_runs, "missed partition")
        say(f"{skipped} {would or 'will '}stay unbuilt, until a backfill.")
    elif state.waiting_runs > 1 and not skip_missed:
        again = "" if dry_run else "pause again and "
        say(f"To run only the newest of the missed periods, {again}resume with --skip-missed.")


def _show_paused(state: "Health", json: bool, **counts: int) -> None:
    if json:
        emit_json({"paused": state.paused, "paused_jobs": state.paused_jobs, **counts})
    elif state.paused:
        say("Everything is paused. `headwater resume` undoes that.")
    elif state.paused_jobs:
        say(f"Paused: {words.some(state.paused_jobs, 20)}.")
    else:
        say("Nothing is paused.")


def alerts(
    name: Annotated[str | None, Parameter(help="Only those of this asset or job.")] = None,
    /,
    *,
    kind: Annotated[
        str | None, Parameter(help=f"One of: {', '.join(get_args(AlertKind))}.")
    ] = None,
    limit: Limit = 100,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """List alerts, newest first."""
    with client_for(source) as client:
        found = client.alerts(name, kind=kind, limit=limit)
    if json:
        emit_json(found)
    elif found:
        table(
            ("time", "kind", "asset", "message"),
            (
                (words.instant(a.time), words.state(a.kind), label(a.asset, a.partition), a.message)
                for a in found
            ),
        )
    else:
        note("No alerts.")


def health(*, json: Json = False, source: Source = NO_SOURCE) -> int:
    """Show the scheduler, its workers and watchers, and what runs next.

    Exits 1 if no scheduler is running, if it is starting, draining or stuck, or if a worker, a
    watcher or a helper process has a problem.
    """
    with client_for(source) as client:
        state, upcoming = client.health(), client.upcoming(limit=10)
    leader = state.scheduler
    down = [notice for notice in state.notices if notice.topic.startswith(HELPER_TOPIC)]
    problems = [_NOT_SCHEDULING[leader.state]] if leader and leader.state != "scheduling" else []
    problems += [notice.message for notice in down]
    problems += [f"worker {w.name}: {w.problem}" for w in state.workers if w.problem]
    problems += [f"watcher of {w.asset}: {w.error}" for w in state.watchers if w.error]
    code = 1 if problems or state.scheduler is None else 0
    if json:
        emit_json({**asdict(state), "upcoming": upcoming})
        return code
    slots = sum(worker.slots for worker in state.workers if not worker.problem)
    missed = [f"{w.asset}: {text}" for w in state.watchers for text in w.missed]
    healthy = sum(watcher.healthy for watcher in state.watchers)
    watching = f"{healthy:,} of {len(state.watchers):,} healthy" if leader else "not running"
    fields(
        (
            (
                "Scheduler",
                f"process {leader.pid} on {leader.host}, since {words.when(leader.since)}"
                if leader
                else Styled("not running: start one with `headwater serve`", "yellow"),
            ),
            ("Web", leader.url if leader else None),
            ("Paused", "everything" if state.paused else words.some(state.paused_jobs, 20)),
            ("Runs", f"{state.running:,} running, {state.queued:,} queued"),
            ("Workers", f"{words.count(slots, 'step')} at once" if leader else None),
            ("Watchers", watching if state.watchers else None),
            ("Missed", Styled("\n".join(missed), "yellow")),
            ("Problems", Styled("\n".join(problems), "red")),
        )
    )
    if upcoming:
        say()
        table(("next", "job", "why"), ((words.ago(u.time), u.job, u.reason.text) for u in upcoming))
    for notice in state.notices:
        if notice not in down:
            warn(notice.message)
    return code
