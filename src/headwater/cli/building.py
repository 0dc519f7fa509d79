"""`run` and `trigger`, and how every command that makes a request ends."""

import shlex
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import asdict

from headwater.cli import words
from headwater.cli.clients import (
    Session,
    session_for,
)
from headwater.cli.following import follow, print_failures, progress_words
from headwater.cli.options import (
    NO_ACT,
    Act,
    ExecutorUrl,
    Json,
    Params,
    Partition,
    Terms,
    Wait,
    Workers,
    json_object,
)
from headwater.cli.output import INTERRUPTED, emit_json, note, say, warn
from headwater.model.reasons import Why

if TYPE_CHECKING:
    from headwater.service.views.requests import RequestView

_MAX_LISTED_RUNS = 1000


def run(
    *selection: Terms,
    force: Annotated[bool, Parameter(help="Rebuild the selection even where it is fresh.")] = False,
    partition: Partition = None,
    params: Params = None,
    workers: Workers = None,
    executor: ExecutorUrl = None,
    quiet: Annotated[
        bool, Parameter(alias="-q", help="Print only failures and the summary.")
    ] = False,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Build what is missing, stale, failed or late, with its upstream, then exit."""
    values = json_object(params, "--params")
    with session_for(source, "run", works=True, workers=workers, executor=executor) as session:
        request = session.client.run(*selection, partition=partition, force=force, params=values)
        return conclude(session, request, wait=True, json=json, quiet=quiet)


def trigger(
    job: Annotated[str, Parameter(help="A job, or the asset that it writes.")],
    /,
    *,
    partition: Partition = None,
    params: Params = None,
    no_publish: Annotated[
        bool, Parameter(help="Only try it: record no update, change no state and wake nobody.")
    ] = False,
    wait: Wait = None,
    workers: Workers = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Run one job now, whether or not it is fresh."""
    values = json_object(params, "--params")
    with session_for(source, "trigger", works=wait is not False, workers=workers) as session:
        request = session.client.trigger(job, partition, params=values, publish=not no_publish)
        return conclude(session, request, wait=wait, json=json)


def conclude(
    session: Session, request: "RequestView", *, wait: bool | None, json: bool, quiet: bool = False
) -> int:
    """Follow a request if that is wanted, say how it stands, and return the exit code."""
    client, backfill = session.client, request.kind == "backfill"
    followed = not session.attended if wait is None else wait
    interrupted = False
    if followed:
        try:
            request = follow(session, request, each_run=not (json or backfill or quiet))
        except KeyboardInterrupt as interrupt:  # a second one, as the server does not answer
            interrupt.add_note(_goes_on(request))
            raise
        interrupted = request.live and session.interrupts.stopped()
        if interrupted and not backfill and not session.attended:
            # Left open, it would run unasked under the next command.
            request = client.cancel_request(request.id)
        print_failures(client, request)
    runs = client.runs(request=request.id, limit=_MAX_LISTED_RUNS)[::-1]
    # A call that fails after its last result fails no run, so only its alert tells of that.
    batched = {run.id for run in runs if run.batch and run.state != "failed"}
    for alert in client.alerts(kind="failed") if followed and batched else ():
        if alert.run in batched:
            warn(alert.message)
    if json:
        emit_json({**asdict(request), "runs": runs})
    elif (followed and not interrupted) or not request.live:
        _print_end(request, attended=session.attended)
        _print_left_out(request)
        if runs and runs[0].unpublished:
            say(f"Nothing was published. See what it made with `headwater runs show {runs[0].id}`.")
    else:
        ids = words.some([str(each.id) for each in runs])
        _print_left(request, "" if backfill else ids, attended=session.attended)
    if interrupted:
        if session.attended:
            note(f"Stopped following at {progress_words(request)}. {_goes_on(request)}")
        return INTERRUPTED
    return int(request.state != "succeeded" if followed else request.state == "failed")


def title(request: "RequestView") -> str:
    return f"Backfill {request.id}" if request.kind == "backfill" else request.kind.capitalize()


def _goes_on(request: "RequestView") -> str:
    return (
        f"The {request.kind} goes on under the scheduler. "
        f"To end it: `headwater backfills cancel {request.id}`."
    )


def _print_end(request: "RequestView", *, attended: bool) -> None:
    if request.frozen:
        say(words.left_out(request.frozen))
        if not request.total:
            return
    if request.state == "succeeded" and not request.total:
        say("Nothing was run." if request.left_out else "Nothing to run: it is all up to date.")
        return
    word = "stalled" if request.state == "open" else request.state
    took = (request.ended - request.created).total_seconds() if request.ended else None
    after = "" if took is None else f" in {words.duration(took)}"
    say(f"{title(request)} ", words.state(word), f": {progress_words(request)}{after}.")
    if request.stalled:
        say(f"The rest cannot run. {request.stalled.text}")
        if request.stalled.kind == Why.AWAITS_UPDATE and not attended:
            say(
                "Watchers look only under `headwater serve` or `dev`. "
                "`headwater assets update` records an update by hand."
            )
    if request.live:
        say(
            f"It stays open. Carry on with `headwater backfills resume {request.id}`"
            f"{' once that is put right' if request.stalled else ''}, "
            f"or end it with `headwater backfills cancel {request.id}`."
        )


def _print_left_out(request: "RequestView") -> None:
    if request.left_out:
        say(f"Still stale: {words.some(request.left_out, 20)}. A manual job runs only if named:")
        say(f"  headwater run {shlex.join(request.left_out)}")


def _print_left(request: "RequestView", run_ids: str, *, attended: bool) -> None:
    if request.kind == "backfill":
        say(f"Backfill {request.id} is {request.state}: {progress_words(request)}.")
    else:
        what = words.some(request.jobs) or "everything"
        say(f"Asked for {what}: ", f"run {run_ids}." if run_ids else f"request {request.id}.")
    if request.frozen:
        say(words.left_out(request.frozen))
    if not attended:
        resume = f", or with `headwater backfills resume {request.id}`" * (
            request.kind == "backfill"
        )
        note(f"No scheduler is running. It goes on under `headwater serve`{resume}.")
