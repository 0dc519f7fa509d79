"""`partitions`: the completeness grid, adopting data, and carrying it across a change of scheme."""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from headwater.cli import calendar, words
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.options import NO_ACT, Act, First, Json, Last, Name, Source, Yes
from headwater.cli.output import Styled, confirm, emit_json, note, say, table
from headwater.model.errors import UsageError

if TYPE_CHECKING:
    from headwater.service.views.partitions import Cell

_MAX_GAPS = 20


def partitions(
    name: Name,
    /,
    *,
    first: First = None,
    last: Last = None,
    mark: Annotated[
        bool, Parameter(help="Adopt data that exists: the range becomes complete with no run.")
    ] = False,
    carry: Annotated[
        bool, Parameter(help="Mark what the complete partitions of the earlier scheme cover.")
    ] = False,
    freeze: Annotated[bool, Parameter(help="Keep the range from running, whoever asks.")] = False,
    thaw: Annotated[bool, Parameter(help="Let the range run again.")] = False,
    retire: Annotated[
        str | None, Parameter(help="Take this key out, here and below. Its history stays.")
    ] = None,
    reinstate: Annotated[str | None, Parameter(help="Bring a retired key back.")] = None,
    dry_run: Annotated[bool, Parameter(help="With --carry: only show the preview.")] = False,
    yes: Yes = False,
    json: Json = False,
    source: Act = NO_ACT,
) -> int:
    """Show which partitions are complete, as a calendar with counts and gaps."""
    if (key := reinstate if retire is None else retire) is not None:
        if None not in (retire, reinstate) or any(
            (first, last, mark, carry, freeze, thaw, dry_run)
        ):
            raise UsageError("--retire and --reinstate take one key, and go with no other action.")
        _set_retired(name, key, retire is not None, source, json=json)
        return 0
    if (freeze or thaw) and freeze + thaw + mark + carry > 1:
        raise UsageError("Give only one of --freeze, --thaw, --mark and --carry.")
    if carry and (mark or first or last):
        raise UsageError("--carry finds its own range. Leave out --mark, --from and --to.")
    if dry_run and not carry:
        raise UsageError("--dry-run goes with --carry. To see a range, leave out --mark.")
    if carry:
        return _carry(name, source, dry_run=dry_run, yes=yes, json=json)
    if mark:
        _mark(name, first, last, source, json=json)
    elif freeze or thaw:
        _set_frozen(name, freeze, first, last, source, json=json)
    else:
        _show(name, first, last, source, json=json)
    return 0


def _show(name: str, first: str | None, last: str | None, source: Source, *, json: bool) -> None:
    with client_for(source, definitions=True) as client:
        grid = client.partitions(name, first, last)
    if json:
        emit_json(grid.cells)
        return
    if grid.retired:
        note(f"Retired, and left out: {words.some(grid.retired, _MAX_GAPS)}.")
    if not grid.cells:
        note(f"{grid.name} has no partition yet: none has fallen due or been named by an update.")
        return
    say(
        Styled(grid.name, "bold"),
        f"  {words.span(grid.cells[0].partition, grid.cells[-1].partition)}",
    )
    calendar.draw(grid)
    complete = grid.counts.get("fresh", 0) + grid.counts.get("empty", 0)
    say(f"{complete:,} of {len(grid.cells):,} complete: {words.tally(grid.counts)}.")
    _print_spans("Frozen", grid.cells, lambda cell: cell.frozen)
    _print_spans("Frozen with a changed input", grid.cells, lambda cell: cell.outdated)
    if grid.gaps and grid.period:
        say()
        gaps = grid.gaps[-_MAX_GAPS:]
        table(
            ("gap", "state", "partitions"),
            ((words.span(g.first, g.last), words.state(g.state), f"{g.count:,}") for g in gaps),
        )
        if earlier := len(grid.gaps) - len(gaps):
            say(f"and {words.count(earlier, 'earlier gap')}")


def _print_spans(title: str, cells: "list[Cell]", holds: "Callable[[Cell], bool]") -> None:
    groups = [list(group) for chosen, group in groupby(cells, holds) if chosen]
    if groups:
        spans = [words.span(group[0].partition, group[-1].partition) for group in groups]
        say(f"{title}: {words.some(spans, _MAX_GAPS)}.")


def _set_retired(name: str, key: str, retired: bool, source: Source, *, json: bool) -> None:
    with session_for(source, "partitions") as session:
        switched = (session.client.retire if retired else session.client.reinstate)(name, key)
    if json:
        emit_json(switched)
    elif switched.count:
        say(f"{'Retired' if retired else 'Reinstated'} {key} in {name} and the jobs that share it.")
    else:
        say(f"Nothing was changed: {key} is {'already' if retired else 'not'} retired in {name}.")


def _set_frozen(
    name: str, frozen: bool, first: str | None, last: str | None, source: Source, *, json: bool
) -> None:
    with session_for(source, "partitions") as session:
        switched = (session.client.freeze if frozen else session.client.thaw)(name, first, last)
    if json:
        emit_json(switched)
    else:
        verb = "Froze" if frozen else "Thawed"
        say(f"{verb} {words.count(switched.count, 'partition')} of {name}.")


def _mark(name: str, first: str | None, last: str | None, source: Source, *, json: bool) -> None:
    with session_for(source, "partitions") as session:
        marked = session.client.mark(name, first, last)
    if json:
        emit_json(marked)
    else:
        say(f"Marked {words.count(marked.count, 'partition')} of {name} complete.")


def _carry(name: str, source: Source, *, dry_run: bool, yes: bool, json: bool) -> int:
    with client_for(source, definitions=True) as client:
        preview = client.preview_carry(name)
    if not json:
        covered = f": {words.span(preview.first, preview.last)}" if preview.first else ""
        say(
            f"{preview.job} has {words.count(preview.complete_before, 'complete partition')} under "
            f"{preview.old_scheme}. "
            f"Under {preview.new_scheme} they cover {preview.count:,}{covered}."
        )
    if preview.count and not dry_run:
        if not (yes or confirm(f"Mark {words.count(preview.count, 'partition')} complete?")):
            note("Nothing was changed.")
            return 1
        with session_for(source, "partitions") as session:
            marked = session.client.carry(name)
        if not json:
            say(f"Marked {words.count(marked.count, 'partition')} of {preview.job} complete.")
    if json:
        emit_json(preview)
    return 0
