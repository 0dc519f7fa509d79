"""`runs`: list, inspect, debug, cancel and retry."""

import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import App, Parameter

from headwater.cli import words
from headwater.cli.assets import print_rows
from headwater.cli.building import conclude
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.following import LIVE, POLL_SECONDS, print_failure
from headwater.cli.options import (
    NO_ACT,
    NO_SOURCE,
    Act,
    Json,
    Partition,
    Since,
    Source,
    Until,
    Wait,
    Workers,
    Yes,
)
from headwater.cli.output import Styled, confirm, emit_json, fields, note, say, table
from headwater.cli.steps import step_rows
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.reasons import label

if TYPE_CHECKING:
    from headwater.client import Client
    from headwater.service.views.runs import AttemptView, RunDetail

_CANCEL_WAIT_SECONDS = 10.0
_ROWS_SHOWN = 10

app = App(name="runs", help="List, inspect, debug, cancel and retry runs.")
RunId = Annotated[int, Parameter(help="A run's id.")]


@app.command(name="list")
def list_runs(
    job: Annotated[str | None, Parameter(help="Only the runs of this job.")] = None,
    *,
    partition: Partition = None,
    state: Annotated[
        tuple[str, ...], Parameter(help="queued, running, succeeded, failed or cancelled.")
    ] = (),
    request: Annotated[
        int | None, Parameter(alias="--backfill", help="Only the runs of this request.")
    ] = None,
    batch: Annotated[int | None, Parameter(help="Only the runs that this call served.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, Parameter(alias="-n", help="At most this many; else 50, or 1,000 as JSON.")
    ] = None,
    before: Annotated[
        int | None, Parameter(help="Only runs older than the one with this id.")
    ] = None,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """List runs, newest first."""
    with client_for(source) as client:
        listed = partial(
            client.runs,
            job,
            partition,
            states=state,
            request=request,
            batch=batch,
            since=since,
            until=until,
        )
        found = listed(before=before, limit=(1000 if json else 50) if limit is None else limit)
        more = found and listed(before=found[-1].id, limit=1)
    if json:
        emit_json(found)
    elif found:
        table(
            ("run", "job", "state", "started", "took", "tries", "why"),
            (
                (
                    str(run.id),
                    label(run.job, run.partition),
                    words.state(run.state),
                    words.ago(run.started),
                    words.duration(run.duration_seconds),
                    str(run.attempts) if run.attempts > 1 else "",
                    "(unpublished) " * run.unpublished + (run.error or run.cause.text),
                )
                for run in found
            ),
        )
    else:
        note("No runs.")
    if more:
        note(Styled(f"There are more: add --before {found[-1].id}, or raise --limit.", "dim"))


@app.command
def show(id: RunId, /, *, json: Json = False, source: Source = NO_SOURCE) -> None:
    """Show a run: its cause, steps and attempts, and the traceback if it failed."""
    with client_for(source) as client:
        run = client.show_run(id)
        made = (
            client.run_rows(id, limit=_ROWS_SHOWN, as_text=True)
            if run.outputs and not json
            else None
        )
    if json:
        emit_json(run)
        return
    title = f"Run {run.id} of {label(run.job, run.partition)}"
    say(Styled(title, "bold"), ": ", words.state(run.state), " (cancelling)" * run.cancelling)
    fields(
        (
            ("Cause", run.cause.text),
            ("Asked by", run.asked_by),
            ("Reason", run.reason),
            ("Waiting", run.waiting.text if run.waiting else None),
            ("Retried as", ", ".join(f"run {each}" for each in run.retries) or None),
            ("If retried", run.starts_over),
            ("Run after", words.instant(run.run_after)),
            ("Started", words.when(run.started)),
            ("Took", words.duration(run.duration_seconds)),
            ("Batch", _batch(run)),
            ("Code version", run.code_version),
            ("Project version", run.version),
            ("Params", msgspec.json.encode(run.params).decode() if run.params else None),
            ("Published", "no" if run.unpublished else None),
            ("Made", words.some([label(each.asset, each.partition) for each in run.outputs])),
        )
    )
    say()
    table(("step", "attempt", "state", "took", "worker", "error"), step_rows(run))
    if made:
        print_rows(made)
    if run.state == "failed":
        say()
        print_failure(run, sys.stdout)


@app.command
def logs(
    id: RunId,
    /,
    *,
    step: Annotated[str | None, Parameter(help="Only this step's attempts.")] = None,
    attempt: Annotated[int | None, Parameter(help="Only attempts with this number.")] = None,
    batch: Annotated[bool, Parameter(help="Print the log of its batch's whole call.")] = False,
    follow: Annotated[bool, Parameter(help="Keep printing until the run ends.")] = False,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Print what a run's attempts printed and logged, and how they failed."""
    if json and follow:
        raise UsageError("--json prints one document, so it cannot --follow. Leave one out.")
    with client_for(source) as client:
        run = client.show_run(id)
        chosen = _attempts(run, step, attempt)
        if not chosen and (step or attempt) and not follow:
            whole = (each for each in run.steps if each.item is None)
            steps = ", ".join(f"{each.name} ({len(each.attempts)})" for each in whole)
            raise NotFoundError(f"Run {id} has no such attempt. Its steps and attempts: {steps}.")
        if batch:
            if follow or not (calls := [each.batch for each in chosen if each.batch]):
                raise UsageError("--batch is for a run that was in a batch, and without --follow.")
            found = [client.logs(id, each) for each in calls]
            emit_json(found) if json else say(*(each.text.rstrip("\n") for each in found))
            return
        if json:
            emit_json([client.logs(id, each.id) for each in chosen])
            return
        printer = _LogPrinter(client, id)
        printer.print_new(chosen)
        while follow and run.state in LIVE:
            time.sleep(POLL_SECONDS * 4)
            run = client.show_run(id)
            printer.print_new(_attempts(run, step, attempt))
        if not printer.printed:
            note(f"Run {id} printed nothing.")


@app.command
def debug(
    id: RunId,
    /,
    *,
    step: Annotated[str | None, Parameter(help="This step; else the one that failed.")] = None,
    source: Source = NO_SOURCE,
) -> int:
    """Run a step again in this terminal, on the same inputs, and record nothing.

    It runs the code that is on disk. breakpoint() works, and an exception opens pdb.
    """
    from headwater.cli.debugging import debug_run

    return debug_run(id, step, source)


@app.command
def cancel(
    id: RunId,
    /,
    *,
    keep_update: Annotated[
        bool, Parameter(help="Only stop the run. If it has ended, do not give up its update.")
    ] = False,
    yes: Yes = False,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Stop a run, or give up the update that a run of a per_update job failed on."""
    with session_for(source, "runs cancel", stored=True) as session:
        run = session.client.show_run(id)
        had_ended = run.state not in LIVE
        # It may have been running when the person last looked.
        if had_ended and run.update is not None and run.state != "succeeded":
            question = f"Run {id} has ended: it is {run.state}. Give up its update for good?"
            if not (keep_update or yes or confirm(question)):
                note("Nothing was changed.")
                return 1
        run = session.client.cancel_run(id, keep_update=keep_update or not had_ended)
        deadline = time.monotonic() + _CANCEL_WAIT_SECONDS
        while run.state in LIVE and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            run = session.client.show_run(id)
    if json:
        emit_json(run)
    elif had_ended:
        say(f"Gave up the update of run {id}. {run.job} will not handle it.")
    else:
        word = "being cancelled" if run.state in LIVE else run.state
        say(f"Run {id} of {label(run.job, run.partition)}: ", words.state(word))
    return 0


@app.command
def retry(
    id: RunId,
    /,
    *,
    wait: Wait = None,
    workers: Workers = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Run a failed or cancelled run again, from the step at which it stopped."""
    with session_for(source, "runs retry", works=wait is not False, workers=workers) as session:
        if starts_over := session.client.show_run(id).starts_over:
            note(starts_over)
        return conclude(session, session.client.retry_run(id), wait=wait, json=json)


def _batch(run: "RunDetail") -> str | None:
    last = next((a for step in run.steps for a in reversed(step.attempts) if a.batch), None)
    if last is None:
        return None
    return f"{last.batch}, one call for {words.count(last.batch_size or 1, 'run')}"


def _attempts(run: "RunDetail", step: str | None, number: int | None) -> "list[AttemptView]":
    steps = (each for each in run.steps if step is None or step in (each.name, each.item_of))
    chosen = (one for each in steps for one in each.attempts if number in (None, one.number))
    return sorted(chosen, key=lambda each: each.id)


class _LogPrinter:
    """Prints each part of each log once, under a heading where a run has several logs."""

    def __init__(self, client: "Client", run: int) -> None:
        self._client = client
        self._run = run
        self._offsets: dict[int, int] = {}
        self._failures: set[int] = set()
        self.printed: int | None = None  # the attempt whose text came last

    def print_new(self, attempts: "list[AttemptView]") -> None:
        for attempt in attempts:
            offset = self._offsets.get(attempt.id, 0)
            if (
                log := self._client.logs(self._run, attempt.id, offset=offset)
            ).next_offset > offset:
                self._offsets[attempt.id] = log.next_offset
                self._print(attempt, log.text, headed=len(attempts) > 1)
            if attempt.error and attempt.id not in self._failures:
                self._failures.add(attempt.id)
                failure = (attempt.traceback or attempt.error).rstrip("\n")
                self._print(attempt, f"{failure}\n", headed=len(attempts) > 1)
        sys.stdout.flush()

    def _print(self, attempt: "AttemptView", text: str, *, headed: bool) -> None:
        if headed and self.printed != attempt.id:
            say(Styled(f"--- {attempt.step}, attempt {attempt.number} ---", "dim"))
        say(text, end="")
        self.printed = attempt.id
