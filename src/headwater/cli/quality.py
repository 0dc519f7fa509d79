"""`quality`: the results of checks, and the versions that they have refused."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from headwater.cli import words
from headwater.cli.assets import print_rows
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.options import NO_SOURCE, Json, Limit, Name, Partition, Source
from headwater.cli.output import Styled, emit_json, fields, note, say, table
from headwater.model.printing import cut, printed
from headwater.model.reasons import label

if TYPE_CHECKING:
    from headwater.service.quality import ResultView

_PASSES_LISTED = 50
_EXTRA_CHARACTERS = 120

app = App(name="quality", help="Show the results of checks, or accept a refused version.")


@app.default
def results(
    name: Annotated[str | None, Parameter(help="An asset or a job; else all.")] = None,
    /,
    *,
    partition: Partition = None,
    history: Annotated[bool, Parameter(help="List earlier results too, newest first.")] = False,
    limit: Limit = 100,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> int:
    """Show the newest result of each check. Exits 1 while a blocking check fails."""
    with client_for(source, definitions=True) as client:
        current = client.quality(name, partition)
        found = client.quality_history(name, partition, limit=limit) if history else current
        waiting = client.unchecked()
    if json:
        emit_json(found)
    elif not found:
        note("No check has run.")
    else:
        passes = 0 if history else sum(each.passed for each in found)
        hidden = passes if passes > _PASSES_LISTED else 0
        if listed := [each for each in found if not (hidden and each.passed)]:
            _print_results(listed)
        if hidden:
            say(f"{words.count(hidden, 'check')} passed. --partition or --json lists those.")
    names = [label(each.name, each.partition) for each in waiting if name in (None, each.name)]
    if names and not json:
        note(f"Checks have yet to run on {words.some(names)}.")
    return int(any(each.blocks for each in current))


@app.command
def show(
    name: Name,
    /,
    *,
    partition: Partition = None,
    rows: Annotated[int, Parameter(help="Show this many rows of a table value.")] = 10,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Show a refused version: what failed, where it is kept, and its first rows."""
    with client_for(source, definitions=True) as client:
        refused = client.refused(name, partition, rows=rows, as_text=not json)
    if json:
        emit_json(refused)
        return
    say(Styled(label(refused.asset, refused.partition), "bold"), " is refused")
    fields(
        (
            ("Made", words.when(refused.time)),
            ("By", f"run {refused.run}" if refused.run else "an update from outside"),
            ("Kept at", refused.location),
        )
    )
    say()
    _print_results(refused.failed)
    if refused.table:
        print_rows(refused.table)


@app.command
def accept(
    name: Name,
    /,
    *,
    reason: Annotated[str, Parameter(help="Why it may be used. This is kept with the results.")],
    partition: Partition = None,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Publish a refused version, which releases all that it held back."""
    with session_for(source, "quality accept") as session:
        accepted = session.client.accept(name, partition, reason=reason)
    if json:
        emit_json(accepted)
        return
    say(f"Accepted {label(accepted.asset, accepted.partition)}.")
    if not session.attended:
        note(Styled("No scheduler is running. `headwater run` builds what is now stale.", "dim"))


def _print_results(found: "Sequence[ResultView]") -> None:
    table(
        ("asset", "check", "result", "when", "message", "extra"),
        (
            (
                label(each.asset, each.partition),
                each.check,
                _result(each),
                words.ago(each.time),
                each.message + (f" (accepted: {each.accepted})" if each.accepted else ""),
                cut(
                    ", ".join(f"{k}={printed(v)}" for k, v in each.extra.items()), _EXTRA_CHARACTERS
                ),
            )
            for each in found
        ),
    )


def _result(result: "ResultView") -> Styled:
    if result.passed:
        return Styled("passed", "green")
    if result.blocks:
        return words.state("failed")
    return Styled("accepted" if result.accepted else "warning", "yellow")
