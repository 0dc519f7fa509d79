"""`backfill` and `backfills`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from headwater.cli import words
from headwater.cli.building import conclude, title
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.following import progress_words
from headwater.cli.options import (
    NO_ACT,
    NO_SOURCE,
    Act,
    ExecutorUrl,
    First,
    Json,
    Last,
    Limit,
    Params,
    Source,
    Terms,
    Wait,
    Workers,
    Yes,
    json_object,
)
from headwater.cli.output import Styled, can_ask, confirm, emit_json, fields, note, say, table

if TYPE_CHECKING:
    from headwater.service.views.requests import PreviewView, RequestView

LARGE_RUNS = 10_000
LARGE_SECONDS = 24 * 3600

app = App(name="backfills", help="List, inspect, pause, resume, cancel and rerun backfills.")
BackfillId = Annotated[int, Parameter(help="A backfill's id.")]


def backfill(
    *selection: Terms,
    first: First = None,
    last: Last = None,
    only: Annotated[
        Literal["missing", "stale", "failed"] | None,
        Parameter(help="Only the partitions in this state."),
    ] = None,
    force: Annotated[bool, Parameter(help="Rerun the complete partitions too.")] = False,
    params: Params = None,
    dry_run: Annotated[bool, Parameter(help="Show counts and an estimate; run nothing.")] = False,
    concurrency: Annotated[int | None, Parameter(help="At most this many runs at once.")] = None,
    no_wake: Annotated[bool, Parameter(help="Leave consumers stale; do not wake them.")] = False,
    detach: Annotated[bool, Parameter(help="Return once it is stored.")] = False,
    yes: Yes = False,
    workers: Workers = None,
    executor: ExecutorUrl = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Make an inclusive range of partitions complete, and follow it to its end."""
    values = json_object(params, "--params")
    options: dict[str, Any] = {
        "first": first,
        "last": last,
        "only": only,
        "force": force,
        "concurrency": concurrency,
        "wake": not no_wake,
        "params": values,
    }

    if dry_run or (can_ask() and not yes):
        with client_for(source, definitions=True) as client:
            preview = client.preview_backfill(*selection, **options, workers=workers)
        if dry_run:
            (emit_json if json else _print_preview)(preview)
            return 0
        large = preview.runs >= LARGE_RUNS or preview.elapsed_seconds >= LARGE_SECONDS
        if large and not confirm(f"This is a large backfill. {_estimate(preview)} Start it?"):
            note("Nothing was started.")
            return 1
    with session_for(
        source, "backfill", works=not detach, workers=workers, executor=executor
    ) as session:
        request = session.client.backfill(*selection, **options)
        if not (json or detach) and request.live:
            note(f"Backfill {request.id}: {words.count(request.total, 'partition')} to build.")
        return conclude(session, request, wait=not detach, json=json)


@app.command(name="list")
def list_backfills(*, limit: Limit = 100, json: Json = False, source: Source = NO_SOURCE) -> None:
    """List backfills, newest first."""
    with client_for(source) as client:
        found = client.backfills(limit=limit)
    if json:
        emit_json(found)
    elif found:
        table(
            ("backfill", "state", "jobs", "range", "progress", "made"),
            (
                (
                    str(each.id),
                    _state(each),
                    words.some(each.jobs),
                    words.span(each.first, each.last),
                    progress_words(each),
                    words.ago(each.created),
                )
                for each in found
            ),
        )
    else:
        note("No backfills.")


@app.command
def show(id: BackfillId, /, *, json: Json = False, source: Source = NO_SOURCE) -> None:
    """Show a backfill and how far it has come."""
    with client_for(source) as client:
        found = client.request(id)
        failed = client.runs(request=id, states=["failed"], limit=1)
    if json:
        emit_json(found)
        return
    say(Styled(f"{found.kind.capitalize()} {found.id}", "bold"), ": ", _state(found))
    fields(
        (
            ("Jobs", words.some(found.jobs, 20)),
            ("Range", words.span(found.first, found.last)),
            ("Takes", "every partition" if found.force else found.only and f"only {found.only}"),
            ("Concurrency", str(found.concurrency or "")),
            ("Consumers", None if found.wake else "not woken"),
            ("Progress", progress_words(found)),
            ("Left out", f"{found.frozen:,} frozen" if found.frozen else None),
            ("Stalled", found.stalled.text if found.stalled else None),
            ("Last failure", f"run {failed[0].id}: {failed[0].error}" if failed else None),
            ("Made", words.when(found.created)),
            ("Asked by", found.asked_by),
            ("Ended", words.when(found.ended)),
        )
    )


@app.command
def pause(id: BackfillId, /, *, json: Json = False, source: Act = NO_ACT) -> None:
    """Start no more of a backfill's runs. Those under way finish."""
    _steer(id, "pause", source, json)


@app.command
def cancel(id: BackfillId, /, *, json: Json = False, source: Act = NO_ACT) -> None:
    """End a backfill, and stop the runs that nothing else wants. What is done stays done."""
    _steer(id, "cancel", source, json)


@app.command
def resume(
    id: BackfillId,
    /,
    *,
    wait: Wait = None,
    workers: Workers = None,
    executor: ExecutorUrl = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Carry on with a backfill that was paused or interrupted."""
    with session_for(
        source, "backfill", works=wait is not False, workers=workers, executor=executor
    ) as session:
        request = session.client.resume_request(id)
        return conclude(session, request, wait=wait, json=json)


@app.command
def rerun(
    id: BackfillId,
    /,
    *,
    wait: Wait = None,
    workers: Workers = None,
    executor: ExecutorUrl = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Run again what failed in a backfill and is still failed, with the same options."""
    with session_for(
        source, "backfill", works=wait is not False, workers=workers, executor=executor
    ) as session:
        return conclude(session, session.client.rerun_failed(id), wait=wait, json=json)


def _steer(id: int, action: Literal["pause", "cancel"], source: Source, json: bool) -> None:
    with session_for(source, f"backfills {action}", stored=True) as session:
        client = session.client
        found = client.pause_request(id) if action == "pause" else client.cancel_request(id)
    if json:
        emit_json(found)
    else:
        say(f"{title(found)} is ", _state(found), f": {progress_words(found)}.")


def _state(request: "RequestView") -> Styled:
    return words.state("stalled" if request.state == "open" and request.stalled else request.state)


def _estimate(preview: "PreviewView") -> str:
    selected = f"{words.count(preview.selected, 'partition')} in the range"
    if not preview.runs:
        return f"{selected}, and nothing to run."
    calls = f" in {words.count(preview.calls, 'call')}" if preview.calls < preview.runs else ""
    return (
        f"{selected}: at most {words.count(preview.runs, 'run')}{calls}, "
        f"{words.duration(preview.work_seconds)} of work, "
        f"about {words.duration(preview.elapsed_seconds)} "
        f"with {words.count(preview.workers, 'worker')}."
    )


def _print_preview(preview: "PreviewView") -> None:
    if preview.runs:
        table(("job", "runs"), ((job, f"{n:,}") for job, n in preview.runs_by_job.items()))
    say(_estimate(preview))
    if preview.frozen:
        say(words.left_out(preview.frozen))
