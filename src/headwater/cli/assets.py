"""`assets`: who writes this, who reads it, and when it last changed and with what."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter
from msgspec.structs import asdict

from headwater.cli import words
from headwater.cli.clients import (
    client_for,
    session_for,
)
from headwater.cli.options import (
    NO_ACT,
    NO_SOURCE,
    Act,
    Json,
    Limit,
    Name,
    Partition,
    Source,
    Terms,
    json_object,
)
from headwater.cli.origin import find_settings
from headwater.cli.output import Styled, emit_json, fields, note, say, table, warn
from headwater.cli.project import looking
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.printing import cut, printed, size
from headwater.model.reasons import label

if TYPE_CHECKING:
    from headwater.client import Client
    from headwater.service.views.assets import Link, TableView, UpdateView

_CELL_CHARACTERS = 200

app = App(name="assets", help="Inspect assets, record an update by hand, or forget one.")
Uri = Annotated[str | None, Parameter(help="Name the asset by its URI.")]


@app.command(name="list")
def list_assets(*selection: Terms, json: Json = False, source: Source = NO_SOURCE) -> None:
    """List assets with their writers and consumers."""
    with client_for(source, definitions=True) as client:
        rows = client.assets(*selection)
    if json:
        emit_json(rows)
        return
    table(
        ("name", "state", "updated", "writers", "consumers", "uri"),
        (
            (
                row.name,
                words.condition(row),
                words.ago(row.updated),
                words.some(row.writers) or "(external)",
                words.some(row.consumers),
                row.uri if row.uri and row.uri != row.name else "",
            )
            for row in rows
        ),
    )


@app.command
def show(
    name: Name = "",
    /,
    *,
    uri: Uri = None,
    partition: Partition = None,
    rows: Annotated[int, Parameter(help="Show this many rows of a table value.")] = 10,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """Show an asset: its state, writers, consumers, latest updates and first rows."""
    name = _one(name, uri)
    with client_for(source, definitions=True) as client:
        asset = client.asset(name, partition)
        latest = client.updates(name, partition, limit=5)
        value = _first_rows(client, name, partition, rows, as_text=not json)
    if json:
        emit_json({**asdict(asset), "table": value})
        return
    say(Styled(label(asset.name, asset.partition), "bold"), " is ", words.condition(asset))
    watchers = [f"failing: {watcher.error}" for watcher in asset.watchers if watcher.error]
    fields(
        (
            ("About", asset.description),
            ("URI", asset.uri),
            ("Project", asset.project),
            ("Defined at", asset.location),
            ("Runs", asset.policy),
            ("Lag", words.duration(asset.lag_seconds or None)),
            ("Partitions", ": ".join(filter(None, (asset.partitions, words.tally(asset.counts))))),
            ("Code version", asset.code_version),
            ("Tags", ", ".join(asset.tags + asset.source_tags)),
            ("Watches", "\n".join(asset.watches + watchers)),
            ("Writers", ", ".join(link.job for link in asset.writers)),
            ("Writes", ", ".join(each for each in asset.writes if each != asset.name)),
            ("Reads", ", ".join(link.asset + _manner(link, " ({})") for link in asset.reads)),
            ("Consumers", ", ".join(link.job for link in asset.consumers) or "none"),
            ("Updated", words.when(asset.updated) or "never"),
        )
    )
    if latest:
        say()
        _print_updates(latest)
    if value:
        print_rows(value)


def print_rows(value: "TableView") -> None:
    say()
    table(
        value.columns,
        ([cut(each, _CELL_CHARACTERS) for each in row] for row in value.rows),
        as_given=True,
    )
    where = f" in {value.partition}" if value.partition else ""
    say(Styled(f"{len(value.rows):,} of {words.count(value.total_rows, 'row')}{where}", "dim"))


@app.command
def list_consumers(
    name: Name = "", /, *, uri: Uri = None, json: Json = False, source: Source = NO_SOURCE
) -> None:
    """List the jobs that read an asset."""
    name = _one(name, uri)
    with client_for(source, definitions=True) as client:
        links = client.consumers(name)
    if json:
        emit_json(links)
    elif links:
        table(
            ("job", "runs", "reads", "steps"),
            (
                (
                    link.job,
                    link.policy,
                    _manner(link, "{}"),
                    ", ".join(step for step in link.steps if step != link.job),
                )
                for link in links
            ),
        )
    else:
        note("No job reads it.")


@app.command
def list_updates(
    name: Name = "",
    /,
    *,
    uri: Uri = None,
    partition: Partition = None,
    limit: Limit = 20,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> None:
    """List an asset's updates, newest first."""
    name = _one(name, uri)
    with client_for(source, definitions=True) as client:
        found = client.updates(name, partition, limit=limit)
    if json:
        emit_json(found)
    elif found:
        _print_updates(found)
    else:
        note("No update has been recorded.")


@app.command
def update(
    name: Name = "",
    /,
    *,
    uri: Uri = None,
    partition: Annotated[
        tuple[str, ...], Parameter(alias="-p", help="A partition key. Repeat it for several.")
    ] = (),
    extra: Annotated[str | None, Parameter(help="A JSON object for consumers, or @FILE.")] = None,
    data_version: Annotated[str | None, Parameter(help="The same as before wakes nobody.")] = None,
    id: Annotated[str | None, Parameter(help="An update with an id counts only once.")] = None,
    json: Json = False,
    source: Act = NO_ACT,
) -> None:
    """Record that an asset has a new version, which wakes its consumers."""
    name, details = _one(name, uri), json_object(extra, "--extra")
    if id and len(partition) > 1:
        raise UsageError("An --id names one update, so give it with one --partition.")
    with session_for(source, "assets update") as session:
        recorded = session.client.update(
            name, *partition, extra=details, data_version=data_version, id=id
        )
    names = words.some([label(name, key) for key in partition or [""]])
    if json:
        emit_json(recorded)
    elif recorded.updates:
        say(f"Recorded {words.count(len(recorded.updates), 'update')} to {names}.")
    else:
        say(f"Nothing new for {names}: that id or data version is already recorded.")
    if recorded.updates and not session.attended and not json:
        note(Styled("No scheduler is running. `headwater run` builds what is now stale.", "dim"))


@app.command
def forget(name: Name, /, *, json: Json = False, source: Act = NO_ACT) -> None:
    """Remove the history and the stored values of an asset or job that is no longer defined."""
    if not find_settings(source).url:
        _check_not_on_disk(name, source)
    with session_for(source, "assets forget", stored=True) as session:
        gone = session.client.forget(name)
    if json:
        emit_json(gone)
    else:
        counts = (("run", gone.runs), ("update", gone.updates), ("value", gone.values))
        what = ", ".join(words.count(number, noun) for noun, number in counts)
        say(f"Forgot {gone.name}: removed {what} ({size(gone.bytes)}).")


def _check_not_on_disk(name: str, source: Source) -> None:
    from headwater.model.renames import declared_renames
    from headwater.plan.changes.names import check_undefined

    with looking(source, on_disk=True) as service:
        # A rename that was refused waits for just this: its new name's history has to go.
        if all(each.name != name for each in declared_renames(service.topology.graph)):
            check_undefined(service.topology, name)


def _one(name: str, uri: str | None) -> str:
    if bool(name) == bool(uri):
        raise UsageError("Name one asset: by its name or URI, or with --uri.")
    return uri or name


def _first_rows(
    client: "Client", name: str, key: str | None, rows: int, *, as_text: bool
) -> "TableView | None":
    try:
        return client.rows(name, key, limit=rows, as_text=as_text) if rows else None
    except UsageError:
        raise
    except HeadwaterError as error:  # the rest of what is known is still worth showing
        warn(f"Its value cannot be shown. {error}")
        return None


def _manner(link: "Link", template: str) -> str:
    manners = ["latest"] * link.latest + ["condition"] * link.in_condition
    manners += ["complete"] * link.complete + ["previous"] * link.previous
    if link.window:
        manners.append("window {} to {}".format(*link.window))
    return template.format(", ".join(manners)) if manners else ""


def _print_updates(updates: "Sequence[UpdateView]") -> None:
    rows = []
    for each in updates:
        extra = printed(each.extra) if each.extra else ""
        rows.append(
            (
                str(each.id),
                words.instant(each.time),
                each.partition or "",
                f"run {each.run}" if each.run else "history" if each.history else "outside",
                each.data_version or "",
                "" if each.size_bytes is None else size(each.size_bytes),
                cut(extra, _CELL_CHARACTERS),
            )
        )
    table(("update", "time", "partition", "from", "version", "size", "extra"), rows)
