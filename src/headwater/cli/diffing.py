"""`diff`: what loading the definitions on disk would change."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter
from msgspec.structs import replace

from headwater.cli import words
from headwater.cli.clients import server_for
from headwater.cli.options import NO_SOURCE, Json, Source
from headwater.cli.origin import find_settings, named_origin
from headwater.cli.output import Styled, emit_json, say
from headwater.model.errors import UsageError
from headwater.model.graph import Origin
from headwater.project.workspace import read_workspace

if TYPE_CHECKING:
    from headwater.service.diffing import DiffView, Proposal

_MOST_LINES = 100  # of one section, so that the whole fits in a comment on a pull request
_MARKUP = re.compile(r"(?<![^\W_])_|_(?![^\W_])|[\\`*\[\]<>|~&$!]")
_LINKED = re.compile(r"[@#](?=\w)|(?<=www)\.|:(?=//)")


class _Section(NamedTuple):
    title: str
    style: str
    lines: list[str]


def diff(
    *,
    project: Annotated[
        str | None, Parameter(help="Which project of the workspace; else the one with these jobs.")
    ] = None,
    markdown: Annotated[bool, Parameter(help="Print Markdown, for a pull request.")] = False,
    json: Json = False,
    source: Source = NO_SOURCE,
) -> int:
    """Show what loading the definitions would change. Exits 1 if that breaks a reader.

    It compares with the ledger, or with the server at HEADWATER_URL, and changes neither.
    """
    if json and markdown:
        raise UsageError("Choose one of --json and --markdown.")
    from headwater.ledger.transfer import without_upgrade
    from headwater.service import Service, diffing

    settings, origin = find_settings(source), named_origin(source)
    if server := server_for(source, reads_files=True):
        found = server._diff(_proposal(origin, project))
    else:
        with without_upgrade(settings.db_url) as ledger:
            proposal = _proposal(origin or ledger.origin(), project)
            found = diffing.diff(Service(ledger, settings.store_url), proposal)
    if json:
        emit_json(found)
    elif markdown:
        say("\n".join(_markdown(found)))
    else:
        for title, style, lines in _sections(found):
            say(Styled(f"{title}:", style))
            say("".join(f"  {' '.join(line.split())}\n" for line in lines))
        say(_summary(found))
    return int(bool(found.breaks))


def _proposal(origin: Origin | None, project: str | None) -> "Proposal":
    from headwater.scheduler.projects.lineup import Lineup, joined
    from headwater.service.diffing import Proposal

    if origin is None:
        raise UsageError(
            "No definitions are named. Pass -f FILE, -m MODULE or --workspace, or set `file` "
            "under [tool.headwater] in pyproject.toml."
        )
    project = (project or "").strip() or None
    if origin.kind != "workspace":
        # It loads as one of a workspace: only the ledger knows whether others have what it reads.
        with Lineup(replace(origin, project=project or "checkout")) as lineup:
            lineup.require_some()
            return Proposal(lineup.offers(), project=project)
    only = None if project is None else [read_workspace(Path(origin.target)).entry(project).name]
    with Lineup(origin, only) as lineup:
        offers = lineup.offers()
        if lineup.errors:
            raise joined(lineup.errors)
        return Proposal(offers, whole=only is None)


def _summary(found: "DiffView") -> str:
    counts = {"added": found.added, "removed": found.removed, "changed": found.changed}
    edits = words.tally({word: len(names) for word, names in counts.items()})
    sentences = [f"{edits}." if edits else "The graph would not change."]
    if found.runs:
        sentences.append(
            f"That rebuilds {words.count(len(found.rebuilds), 'job')} in "
            f"{words.count(found.runs, 'run')}: {words.duration(found.work_seconds)} of work, "
            f"done {words.duration(found.seconds)} after the load."
        )
    if readers := {each.reader for each in found.breaks if each.reader}:
        sentences.append(f"It breaks {words.count(len(readers), 'reader')}.")
    if any(each.kind == "refused" for each in found.breaks):
        sentences.append("The load would be refused.")
    return " ".join(sentences)


def _sections(found: "DiffView") -> Iterator[_Section]:
    changes = [f"{name}: {'; '.join(each)}" for name, each in found.changes.items()]
    rebuilds = [
        f"{row.job}{f' (project {row.project})' if row.project else ''}: "
        f"{words.count(row.runs, 'run')}, {words.duration(row.work_seconds)}"
        for row in found.rebuilds
    ]
    stale = [f"{job}: {words.count(n, 'slot')}" for job, n in found.left_stale.items()]
    functions = [
        f"{each.job}{'' if each.step == each.job else f'.{each.step}'} ({_near(each.location)})"
        for each in found.unversioned
    ]
    for title, style, lines in (
        ("Breaks", "bold red", [each.message for each in found.breaks]),
        ("Targets that could no longer be met", "red", [each.message for each in found.targets]),
        ("Added", "green", found.added),
        ("Removed", "red", found.removed),
        ("Changed", "yellow", changes),
        ("Rebuilds", "cyan", rebuilds),
        ("Left stale until someone runs or backfills them", "yellow", stale),
        ("Edited with no new code_version, so what they built stays fresh", "yellow", functions),
        ("Notes", "dim", found.notes),
    ):
        if (more := len(lines) - _MOST_LINES) > 0:
            lines = [*lines[:_MOST_LINES], f"and {more:,} more, which --json lists"]
        if lines:
            yield _Section(title, style, lines)


def _near(location: str) -> str:
    return location.removeprefix(os.getcwd() + os.sep)


def _markdown(found: "DiffView") -> Iterator[str]:
    yield f"### Headwater diff\n\n{_summary(found)}"
    for title, _, lines in _sections(found):
        yield f"\n**{title}**\n"
        yield from (f"- {_as_text(line)}" for line in lines)


def _as_text(line: str) -> str:
    """Names are the user's, and must not turn into markup, links or mentions of people."""
    text = _MARKUP.sub(r"\\\g<0>", " ".join(line.split()))
    text = re.sub(r"^(\d*)([-+#.)])", r"\1\\\2", text)
    return _LINKED.sub(r"\g<0>&#8203;", text)
