"""Declared against observed, from what the latest attempt of each step showed."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from msgspec import Struct

from headwater.model.facts import Fact, Observed
from headwater.model.lineage import FindingKind, open_findings
from headwater.model.topology import JobNode, Topology, reach


class FindingRow(Struct, frozen=True):
    job: str
    asset: str
    kind: FindingKind
    step: str
    message: str
    fix: str
    location: str
    partitions: tuple[str, ...]
    run: int  # that showed it
    wasted_runs: int  # of a `too_coarse` step


class Hint(Struct, frozen=True):
    """Data that jobs share and no asset names. It is not a finding."""

    place: str
    writers: tuple[str, ...]
    readers: tuple[str, ...]
    message: str
    fix: str


class Report(Struct, frozen=True):
    findings: list[FindingRow]
    hints: list[Hint]
    observed_jobs: int
    jobs: int


class UndeclaredArrow(Struct, frozen=True):
    job: str
    asset: str
    kind: FindingKind  # a read points from the asset to the job, a write the other way


def report(topology: Topology, facts: Iterable[Fact]) -> Report:
    observed = _observed(topology, facts)
    return Report(
        list(_findings(topology, observed)),
        list(_hints(topology, observed)),
        len({fact.job for fact in observed}),
        len(topology.order),
    )


def undeclared_arrows(topology: Topology, facts: Iterable[Fact]) -> list[UndeclaredArrow]:
    rows = _undeclared(topology, facts)
    return list(dict.fromkeys(UndeclaredArrow(row.job, row.asset, row.kind) for row in rows))


def cycle_warnings(topology: Topology, facts: Iterable[Fact]) -> list[tuple[str, str]]:
    """Return the location of, and a message on, each observed arrow that would close a cycle."""
    rows = _undeclared(topology, facts)
    # A cycle may need several of the observed arrows, so the search follows them too.
    readers = {
        name: [a.reader.name for a in node.readers] for name, node in topology.assets.items()
    }
    outputs = {node.name: [asset.name for asset in node.outputs] for node in topology.order}
    for row in rows:
        if row.kind == "undeclared_read":
            readers[row.asset].append(row.job)
        else:
            outputs[row.job].append(row.asset)
    warnings = []
    for row in rows:
        reading = row.kind == "undeclared_read"
        if path := _cycle(row, readers, outputs):
            fix = (
                f"Declare it as hw.Latest({json.dumps(row.asset, ensure_ascii=False)}), which "
                "never waits, or stop reading it."
                if reading
                else "Stop writing it, or make one of the reads hw.Latest(...)."
            )
            message = (
                f"{row.job} {'reads' if reading else 'writes'} {row.asset} without declaring it, "
                f"and that arrow would close a cycle: {' -> '.join(path)}. {fix}"
            )
            warnings.append((row.location, message))
    return list(dict.fromkeys(warnings))


def _cycle(
    row: FindingRow, readers: dict[str, list[str]], outputs: dict[str, list[str]]
) -> list[str] | None:
    """Return the jobs on the shortest way from a job back to itself by its observed arrow."""
    reading = row.kind == "undeclared_read"
    came_from: dict[str, str] = {}
    frontier = deque([row.job])
    while frontier:
        job = frontier.popleft()
        for asset in [row.asset] if job == row.job and not reading else outputs[job]:
            for reader in readers[asset]:
                if asset in outputs[reader]:
                    continue  # a job's own writes never wake it
                if reader == row.job and (asset == row.asset or not reading):
                    path = [row.job, job]
                    while path[-1] != row.job:
                        path.append(came_from[path[-1]])
                    return path[::-1]
                if reader != row.job and reader not in came_from:
                    came_from[reader] = job
                    frontier.append(reader)
    return None


def _observed(topology: Topology, facts: Iterable[Fact]) -> list[Observed]:
    def is_watched(fact: Observed) -> bool:
        steps = topology.jobs[fact.job].job.steps if fact.job in topology.jobs else ()
        return any(step.name == fact.step and step.lineage != "off" for step in steps)

    observed = (fact for fact in facts if isinstance(fact, Observed) and is_watched(fact))
    return sorted(observed, key=lambda fact: fact.subject)


def _findings(topology: Topology, observed: list[Observed]) -> Iterator[FindingRow]:
    for fact in observed:
        for finding in open_findings(topology.jobs[fact.job].job, fact.step, fact.observation):
            if finding.asset in topology.assets:
                yield FindingRow(
                    job=fact.job,
                    asset=finding.asset,
                    kind=finding.kind,
                    step=fact.step,
                    message=finding.message,
                    fix=finding.fix,
                    location=finding.location,
                    partitions=finding.partitions,
                    run=fact.run,
                    wasted_runs=fact.wasted_runs if finding.kind == "too_coarse" else 0,
                )


def _undeclared(topology: Topology, facts: Iterable[Fact]) -> list[FindingRow]:
    rows = _findings(topology, _observed(topology, facts))
    return [row for row in rows if row.kind in ("undeclared_read", "undeclared_write")]


def _hints(topology: Topology, observed: list[Observed]) -> Iterator[Hint]:
    writers: defaultdict[str, set[str]] = defaultdict(set)
    for fact in observed:
        for place in fact.observation.unnamed_writes:
            writers[place].add(fact.job)
    readers: defaultdict[str, set[str]] = defaultdict(set)
    for fact in observed:
        places = [place for place in fact.observation.unnamed_reads if place in writers]
        upstream = _upstream(topology.jobs[fact.job]) if places else set()
        for place in places:
            # With an arrow between them already, the reader does follow the writer.
            if writers[place] - upstream and topology.find_asset(place) is None:
                readers[place].add(fact.job)
    for place in sorted(readers):
        wrote, read = sorted(writers[place]), sorted(readers[place])
        quoted = json.dumps(place, ensure_ascii=False)
        asset = f"hw.Asset(NAME, uri={quoted})" if "/" in place else f"hw.Asset({quoted})"
        yield Hint(
            place,
            tuple(wrote),
            tuple(read),
            f"{place} is written by {', '.join(wrote)} and read by {', '.join(read)}, "
            "and no asset names it.",
            f"Declare {asset}, and add it to their writes and reads.",
        )


def _upstream(node: JobNode) -> set[str]:
    return {each.name for each in reach([node], upstream=True)}
