"""Keeps what steps were seen to touch, and the one `lineage` incident of each job in step with it.

Partitions of a job may touch different things, so an undeclared read or write stands until the
partition that made it runs without it. Past periods seldom run again, so for them any period of
the same key will do, once the `code_version` is another.
"""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from headwater.model.facts import Observed, Sighting
from headwater.model.lineage import Finding, Observation, open_findings
from headwater.model.records import Run
from headwater.model.topology import JobNode, Topology
from headwater.plan.memory import incidents
from headwater.plan.memory.state import State

_UNDECLARED = ("undeclared_read", "undeclared_write")
_MOST_KEYS = 100  # remembered for one finding, so that the record of a wide job stays small
_FINDINGS_TOLD = 5


def observe(
    state: State, topology: Topology, node: JobNode, run: Run, step: str, observation: Observation
) -> None:
    before = state.observed.get(run.job, {}).get(step)
    clean = not (observation.findings or observation.wasted)
    if clean and before and before.observation == observation and not before.sightings:
        return  # the usual case: nothing was found before or now, so the record is as it should be
    made = {_identity(finding): finding for finding in observation.findings}
    sightings = _sightings(node, run, before, made) if node.partitions else ()
    elsewhere = {(each.kind, each.asset) for each in sightings} - made.keys()
    kept = [f for f in before.observation.findings if _identity(f) in elsewhere] if before else []
    whole = replace(observation, findings=(*observation.findings, *kept))
    same = before is not None and (before.observation, before.sightings) == (whole, sightings)
    if same and not observation.wasted:
        return
    coarse = any(finding.kind == "too_coarse" for finding in observation.findings)
    wasted = (before.wasted_runs if before else 0) + observation.wasted if coarse else 0
    witness = before.run if before and kept and not made else run.id
    state.save(Observed(run.job, step, whole, witness, wasted, sightings))
    if whole.findings or incidents.is_open(state, "lineage", run.job, ""):
        _tell(state, topology, node, witness)


def review(state: State, topology: Topology) -> None:
    """After a load, drop what is about steps and keys that are gone, and see what still stands."""
    for job, steps in state.observed.items():
        node = topology.jobs.get(job)
        for seen in list(steps.values()):
            if node is None or node.step(seen.step) is None:
                state.drop(seen)
            elif gone := [each for each in seen.sightings if not _is_inside(node, each)]:
                left = tuple(each for each in seen.sightings if each not in gone)
                over = {(e.kind, e.asset) for e in gone} - {(e.kind, e.asset) for e in left}
                found = tuple(f for f in seen.observation.findings if _identity(f) not in over)
                observation = replace(seen.observation, findings=found)
                state.save(replace(seen, observation=observation, sightings=left))
        if node is not None:
            runs = (seen.run for seen in steps.values() if seen.observation.findings)
            _tell(state, topology, node, max(runs, default=None))


def _sightings(
    node: JobNode, run: Run, before: Observed | None, made: dict[tuple[str, str], Finding]
) -> tuple[Sighting, ...]:
    split = node.partitions.split
    name = split(run.key)[1]

    def stands(each: Sighting) -> bool:
        if split(each.key)[1] != name:
            return True
        again = (each.kind, each.asset) in made  # then this run takes its place
        return not again and each.key != run.key and each.code_version == run.code_version

    found = list(filter(stands, before.sightings if before else ()))
    keys = Counter((each.kind, each.asset) for each in found)
    for kind, asset in made:
        if kind in _UNDECLARED and keys[kind, asset] < _MOST_KEYS and not run.ad_hoc:
            found.append(Sighting(kind, asset, run.scheme, run.key, run.code_version))
    return tuple(sorted(found))


def _is_inside(node: JobNode, sighting: Sighting) -> bool:
    return sighting.scheme == node.scheme and node.partitions.has(sighting.key)


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.kind, finding.asset


def _tell(state: State, topology: Topology, node: JobNode, run: int | None) -> None:
    found = (
        finding
        for seen in state.observed[node.name].values()
        if seen.observation.findings
        for finding in open_findings(node.job, seen.step, seen.observation)
        if finding.asset in topology.assets
    )
    if told := [f"{each.message} {each.fix}" for each in islice(found, _FINDINGS_TOLD)]:
        incidents.begin(state, "lineage", node.name, "", " ".join(told), run)
    else:
        incidents.end(state, "lineage", node.name, "")
