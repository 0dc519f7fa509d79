"""What several projects say of one asset, merged.

A project's workers know only its own graph. So a project that writes, watches or checks an asset
must have the asset's true partitions there, while one that only reads it need have none.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from headwater.model.errors import ConflictError
from headwater.model.graph import Asset, Check, Graph, Job, Watch
from headwater.model.names import canonical
from headwater.model.partitions import UNPARTITIONED, Partitions, common_partitions


class _Mention(NamedTuple):
    project: str
    asset: Asset
    writer: Job | None  # the project's `@asset` if it has one, else any job of it that writes it

    def __str__(self) -> str:
        return side(self.project, (self.writer or self.asset).location)


def side(project: str, location: str) -> str:
    return f"project {project!r} ({location})" if location else f"project {project!r}"


def merge_assets(graphs: Mapping[str, Graph]) -> dict[str, Asset]:
    found: dict[str, list[_Mention]] = {}
    for project, graph in graphs.items():
        writers: dict[str, Job] = {}
        for job in graph.jobs:
            for step in job.steps:
                for name in step.writes:
                    if job.kind == "asset" or name not in writers:
                        writers[name] = job
        for asset in graph.assets:
            mention = _Mention(project, asset, writers.get(asset.name))
            found.setdefault(asset.name, []).append(mention)
    return {name: _merged(mentions) for name, mentions in found.items()}


def _merged(mentions: list[_Mention]) -> Asset:
    if len(mentions) == 1 and not (mentions[0].asset.watches or mentions[0].asset.checks):
        return mentions[0].asset
    mentions.sort(key=lambda each: (not each.writer, not each.asset.declared, each.asset.borrowed))
    writers = [each for each in mentions if each.writer]
    assets = [each.asset for each in mentions]
    _check_owner(writers)
    checks = _checks(mentions, writers)
    watches = _watches(mentions, writers)
    return replace(
        assets[0],
        partitions=_partitions(mentions, writers),
        complete_by_time=any(each.complete_by_time for each in assets),
        present=any(each.present for each in assets),
        declared=any(each.declared for each in assets),
        description=next((each.description for each in assets if each.description), ""),
        details=next((each.details for each in assets if each.details), ""),
        tags=tuple(dict.fromkeys(tag for each in assets for tag in each.tags)),
        checks=checks,
        watches=tuple(watch for watch, _ in watches),
        watched_by=tuple(project for _, project in watches),
        **{field: _agreed(mentions, field) for field in ("uri", "due_by", "renamed_from")},
    )


def _conflict(message: str, *sides: _Mention) -> ConflictError:
    """The first side is the one that is refused, if both are new."""
    return ConflictError(message, projects=[each.project for each in sides])


def _check_owner(writers: list[_Mention]) -> None:
    for owner in (each for each in writers if each.writer and each.writer.kind == "asset"):
        for other in (each for each in writers if each is not owner):
            raise _conflict(
                f"{owner.asset.name!r} is an @asset of {owner}, so {other} cannot write it. "
                "Write to another name, or make both writers tasks.",
                other,
                owner,
            )


def _partitions(mentions: list[_Mention], writers: list[_Mention]) -> Partitions:
    """The writers' partitions count. Others need agree only on the scheme, not on the dates."""
    deciding = writers or [each for each in mentions if each.asset.partitions]
    if not deciding:
        return UNPARTITIONED
    first = deciding[0]
    for other in mentions:
        asset = other.asset
        needs_them = other.writer or asset.watches or asset.checks
        if (asset.partitions or needs_them) and (
            asset.partitions.scheme != first.asset.partitions.scheme
        ):
            fix = "." if needs_them else ", or leave partitions= out where it is only read."
            raise _conflict(
                f"{asset.name!r} has {_described(first.asset.partitions)} in {first}, and "
                f"{_described(asset.partitions)} in {other}. Give both the same{fix}",
                other,
                first,
            )
    return common_partitions([each.asset.partitions for each in deciding])


def _described(partitions: Partitions) -> str:
    return f"partitions of the scheme {partitions.scheme!r}" if partitions else "no partitions"


def _agreed(mentions: list[_Mention], field: str) -> object:
    first, *others = [each for each in mentions if getattr(each.asset, field)] or mentions[:1]
    value = getattr(first.asset, field)
    for other in others:
        theirs = getattr(other.asset, field)
        if canonical(value) != canonical(theirs) if field == "uri" else value != theirs:
            raise _conflict(
                f"{first.asset.name!r} has different values for {field} in {first} and in "
                f"{other}. Keep one: a project that only reads it needs nothing but its name.",
                other,
                first,
            )
    return value


def _checks(mentions: list[_Mention], writers: list[_Mention]) -> tuple[Check, ...]:
    checking = [each for each in mentions if each.asset.checks]
    for mention in checking:
        check = mention.asset.checks[0]
        for other in (each for each in (*writers, *checking) if each is not mention):
            raise _conflict(
                f"The check {check.name!r} of {side(mention.project, check.location)} is on "
                f"{mention.asset.name!r}, which {other} {'writes' if other.writer else 'checks'}. "
                "An asset's checks run where it is made, in one project. Move the check there, "
                "or put it on an asset of your own that reads this one.",
                mention,
                other,
            )
    return tuple(replace(c, project=each.project) for each in checking for c in each.asset.checks)


def _watches(mentions: list[_Mention], writers: list[_Mention]) -> list[tuple[Watch, str]]:
    """Each watcher with the project that runs it. One that several declare runs in the first."""
    found: dict[Watch, _Mention] = {}
    for mention in (each for each in mentions if each.asset.watches):
        name, watches = mention.asset.name, mention.asset.watches
        for writer in writers:
            raise _conflict(
                f"{name!r} has a watcher in {mention}, but {writer} writes it, so each change "
                "would count twice. Remove watch=: its readers wake when the job succeeds.",
                mention,
                writer,
            )
        for watch, count in Counter(watches).items():
            first = found.setdefault(watch, mention)
            if first.asset.watches.count(watch) != count:
                raise _conflict(
                    f"{name!r} has different watchers of {watch.place} in {first} and in "
                    f"{mention}. Declare them in one project, and only the name in the other.",
                    mention,
                    first,
                )
    return [(w, each.project) for each in mentions for w in each.asset.watches if found[w] is each]
