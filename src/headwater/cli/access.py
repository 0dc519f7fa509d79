"""`tokens` and `audit`."""

from functools import partial
from typing import Annotated

from cyclopts import App, Parameter

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
    client_of_new_ledger,
)
from headwater.cli.options import NO_ACT, NO_SOURCE, Act, Json, Limit, Since, Source, Until
from headwater.cli.output import Styled, emit_json, note, say, table
from headwater.model.access import Role

app = App(name="tokens", help="Create, list and revoke named tokens.")


@app.command
def create(
    name: Annotated[str, Parameter(help="Who or what will use it, as the audit trail says.")],
    /,
    *,
    role: Annotated[Role | None, Parameter(help="What it may do.")] = None,
    project: Annotated[str | None, Parameter(help="It acts on this project alone.")] = None,
    asset: Annotated[
        tuple[str, ...], Parameter(help="It only posts updates to this asset. Repeat it for more.")
    ] = (),
    expires: Annotated[str | None, Parameter(help="A duration such as 90d, or a date.")] = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """Make a token and print it, this once. From the first on, a server asks everyone for one."""
    with client_of_new_ledger(source) as client:
        made = client.create_token(name, role, project=project, assets=asset, expires=expires)
    if json:
        emit_json(made)
    else:
        note(f"This is the token of {made.name}. Keep it now: it cannot be shown again.")
        say(made.token)


@app.command(name="list")
def list_tokens(*, json: Json = False, source: Source = NO_SOURCE) -> None:
    """List the tokens, without their secrets."""
    with client_for(source) as client:
        found = client.tokens()
    if json:
        emit_json(found)
    elif found:
        table(
            ("name", "may", "project", "made", "by", "expires"),
            (
                (
                    each.name,
                    f"update {words.some(each.assets)}" if each.assets else each.role,
                    each.project or "",
                    words.ago(each.created),
                    each.created_by,
                    Styled("expired", "red") if each.expired else words.ago(each.expires),
                )
                for each in found
            ),
        )
    else:
        note("No tokens.")


@app.command
def revoke(
    name: Annotated[str, Parameter(help="A token's name, or the address of someone signed in.")],
    /,
    *,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """End a token and its sessions, on every server."""
    with client_for(source) as client:
        gone = client.revoke_token(name)
    if json:
        emit_json(gone)
    else:
        sessions = words.count(gone.sessions, "session")
        say(f"Revoked {gone.name}, and ended {sessions}." if gone.tokens else f"Ended {sessions}.")


def audit(
    *,
    actor: Annotated[str | None, Parameter(help="Only what this person or token did.")] = None,
    action: Annotated[str | None, Parameter(help="Only this action, such as pause.")] = None,
    about: Annotated[str | None, Parameter(help="Only what concerns this job or asset.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 100,
    before: Annotated[int | None, Parameter(help="Only entries older than this one.")] = None,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """List who did what and why, newest first."""
    with client_for(source) as client:
        listed = partial(
            client.audit, actor=actor, action=action, about=about, since=since, until=until
        )
        found = listed(limit=limit, before=before)
        more = found and listed(limit=1, before=found[-1].id)
    if json:
        emit_json(found)
    elif found:
        table(
            ("time", "actor", "via", "action", "target", "reason"),
            (
                (words.instant(a.time), a.actor, a.via, a.action, a.target, a.reason or "")
                for a in found
            ),
        )
    else:
        note("Nothing is recorded.")
    if more:
        note(Styled(f"There are more: add --before {found[-1].id}, or raise --limit.", "dim"))
