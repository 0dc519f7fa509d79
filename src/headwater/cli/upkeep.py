"""`gc` and `db`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
)
from headwater.cli.options import NO_ACT, NO_SOURCE, Act, Json, Source
from headwater.cli.origin import find_settings
from headwater.cli.output import emit_json, say
from headwater.model.printing import size

app = App(name="db", help="Upgrade, back up or copy the ledger.")


def gc(
    *,
    keep: Annotated[
        str | None, Parameter(help="How long to keep history; else HEADWATER_KEEP, or 30d.")
    ] = None,
    dry_run: Annotated[bool, Parameter(help="Only count what would be removed.")] = False,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """Remove old values, logs and runs. What is current or in use always stays."""
    with client_for(source) as client:
        removed = client.gc(keep, dry_run=dry_run)
    if json:
        emit_json(removed)
        return
    counts = {
        "value": removed.values,
        "log": removed.logs,
        "run": removed.runs,
        "update": removed.updates,
        "alert": removed.alerts,
        "request": removed.requests,
        "check result": removed.checks,
        "audited action": removed.actions,
    }
    if what := ", ".join(words.count(number, noun) for noun, number in counts.items() if number):
        say(f"{'Would remove' if dry_run else 'Removed'} {what} ({size(removed.bytes)}).")
    else:
        say("Nothing to remove.")


@app.command
def upgrade(*, json: Json = False, source: Source = NO_SOURCE) -> None:
    """Bring the ledger's schema up to this release, or create it."""
    from headwater.service.upkeep import upgrade_ledger

    done = upgrade_ledger(find_settings(source).db_url)
    if json:
        emit_json(done)
    elif done.before == done.after:
        say(f"The ledger is up to date, at schema {done.after}.")
    elif done.before is None:
        say(f"Created the ledger, at schema {done.after}.")
    else:
        say(f"Upgraded the ledger from schema {done.before} to {done.after}.")


@app.command
def backup(
    path: Annotated[
        Path | None, Parameter(help="A new file, or a folder; else backups/ in HEADWATER_HOME.")
    ] = None,
    /,
    *,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Write the ledger to a new SQLite file. A scheduler may be running."""
    from headwater.service.upkeep import back_up

    done = back_up(find_settings(source), path)
    if json:
        emit_json(done)
    else:
        say(f"Backed the ledger up to {done.path} ({size(done.size_bytes)}).")


@app.command
def copy(
    to: Annotated[str, Parameter(help="The URL of an empty database.")],
    *,
    origin: Annotated[
        str | None, Parameter(name="--from", help="Another ledger's URL, or a backup's path.")
    ] = None,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Copy a whole ledger: to move from SQLite to PostgreSQL, or to restore a backup."""
    from headwater.service.upkeep import copy_ledger

    done = copy_ledger(origin or find_settings(source).db_url, to)
    if json:
        emit_json(done)
    else:
        rows = words.count(sum(done.rows.values()), "row")
        say(f"Copied {rows} to {done.target}. Set HEADWATER_DB to its URL to use it.")
