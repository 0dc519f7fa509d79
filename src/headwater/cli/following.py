"""Follow a request from the ledger to its end, showing its progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from headwater.cli import words
from headwater.cli.output import Styled, console, note, safe, say
from headwater.model.reasons import label

if TYPE_CHECKING:
    from headwater.cli.clients import Session
    from headwater.client import Client
    from headwater.service.views.requests import RequestView
    from headwater.service.views.runs import RunDetail, RunView

POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 0.25
_PLAIN_PROGRESS_SECONDS = 5.0
_MAX_TRACEBACKS = 3
_MAX_FAILURE_LINES = 20
LIVE = ("queued", "running")


def follow(session: "Session", request: "RequestView", *, each_run: bool) -> "RequestView":
    """Return the request once it ends, stalls or is paused. `each_run` prints runs as they end."""
    client = session.client
    runs = _EndedRuns(client, request.id)
    pause_seconds = POLL_SECONDS / 5
    session.interrupts.following = True
    with _progress(client) as show:
        while True:
            stopped = session.interrupts.stopped()
            request = client.request(request.id)
            for run in runs.new() if each_run else ():
                _print_run(run)
            if stopped or client.is_at_rest(request):
                session.interrupts.following = False
                return request
            show(request)
            time.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 1.5, _LONGEST_POLL_SECONDS)


def print_failures(client: "Client", request: "RequestView") -> None:
    """Show the user's tracebacks, each different one once."""
    failed = client.failures(request.id, limit=_MAX_FAILURE_LINES)
    seen: set[str | None] = set()
    for run in reversed(failed):
        title = f"Run {run.id} of {label(run.job, run.partition)} failed"
        if run.error in seen or len(seen) >= _MAX_TRACEBACKS:
            note(Styled(title, "bold red"), f": {run.error}")
            continue
        seen.add(run.error)
        note("\n", Styled(title, "bold red"), f" (its output: headwater runs logs {run.id})")
        print_failure(client.show_run(run.id), sys.stderr)
    if request.failed > _MAX_FAILURE_LINES:
        note(f"To list them all: headwater runs list --request {request.id} --state failed")


def print_failure(run: "RunDetail", stream: TextIO) -> None:
    failed = [(s, s.attempts[-1]) for s in run.steps if s.attempts and s.attempts[-1].error]
    texts = [last.traceback or last.error or "" for step, last in failed if step.item is None]
    items = [last for step, last in failed if step.item is not None]
    texts += [f"{last.step}: {last.traceback or last.error}" for last in items[:_MAX_TRACEBACKS]]
    if (more := len(items) - _MAX_TRACEBACKS) > 0:
        texts.append(f"Failed items besides these: {more:,}.")
    for text in texts or [run.error or ""]:
        say(text.rstrip("\n"), stream=stream)


def progress_words(request: "RequestView") -> str:
    ends = {"failed": request.failed - request.cancelled, "cancelled": request.cancelled}
    failed = "".join(f", {count:,} {word}" for word, count in ends.items() if count)
    left = request.left_seconds
    about = f", about {words.duration(max(round(left), 1))} left" if left else ""
    return f"{request.done:,} of {request.total:,} done{failed}{about}"


class _EndedRuns:
    """Gives each of a request's runs once, when it has ended."""

    def __init__(self, client: "Client", request: int) -> None:
        self._client = client
        self._request = request
        self._newest = 0
        self._live: set[int] = set()

    def new(self) -> "list[RunView]":
        oldest = min(self._live, default=self._newest + 1)
        unseen = []
        for run in self._newest_first():
            if run.id < oldest:
                break
            if run.id > self._newest or run.id in self._live:
                unseen.append(run)
        self._newest = max(self._newest, unseen[0].id if unseen else 0)
        self._live = {run.id for run in unseen if run.state in LIVE}
        ended = (run for run in unseen if run.state not in LIVE)
        return sorted(ended, key=lambda run: (run.ended or run.created, run.id))

    def _newest_first(self) -> "Iterator[RunView]":
        before = None
        while page := self._client.runs(request=self._request, before=before):
            yield from page
            before = page[-1].id


def _print_run(run: "RunView") -> None:
    took = f"  {words.duration(run.duration_seconds)}" if run.duration_seconds else ""
    state = Styled(run.state.ljust(11), words.state(run.state).style)
    say(state, label(run.job, run.partition), Styled(took, "dim"))
    sys.stdout.flush()


def _activity(client: "Client", request: "RequestView") -> str:
    live = client.runs(request=request.id, states=LIVE, limit=50)
    running = [label(run.job, run.partition) for run in live if run.state == "running"]
    if running or not live:
        return words.some(running, 3)
    waiting = client.show_run(live[-1].id).waiting
    return f"{live[-1].job}: {waiting.text}" if waiting else ""


@contextmanager
def _progress(client: "Client") -> "Iterator[Callable[[RequestView], None]]":
    if not sys.stderr.isatty():
        due = time.monotonic() + _PLAIN_PROGRESS_SECONDS

        def line(request: "RequestView") -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _PLAIN_PROGRESS_SECONDS
                activity = _activity(client, request)
                note(progress_words(request), f" ({activity})" if activity else "")

        yield line
        return

    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def bar(request: "RequestView") -> None:
        row, activity = Table.grid(padding=(0, 1)), _activity(client, request)
        over = request.done + request.failed
        row.add_row(
            ProgressBar(total=max(request.total, 1), completed=over, width=24),
            Text(progress_words(request), no_wrap=True),
        )
        row.add_row("", Text(safe(activity), "dim", no_wrap=True, overflow="ellipsis"))
        live.update(row, refresh=True)

    with Live(
        console=console(sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as live:
        yield bar
