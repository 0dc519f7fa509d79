"""What the next invocation of a call takes. Nearly always that is all of it.

dbt makes a model wait for a test only if it derives from everything that the test reads, and it
knows nothing of arrows that are declared outside it. What it would start too early is left for a
further invocation, so that nothing is built on data whose test has yet to pass.
"""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from headwater.dbt.loaded import Loaded
from headwater.dbt.outline import Node, Test
from headwater.dbt.work import Work
from headwater.define.context import Partition
from headwater.define.groups import Member


class Portion(NamedTuple):
    members: dict[str, list[Member]]  # by node, including views that only pass a change through
    tests: list[Test]
    periods: list[Partition]  # dbt takes one range for all


Untried = Callable[[Work], list[Test]]


def next_portion(project: Loaded, works: dict[str, Work], untried: Untried) -> Portion:
    members, periods, unfinished = _models(project, works, untried, strict=True)
    tests = list(_tests(project, works, untried, members, unfinished))
    if not (members or tests):
        # Two tests each read a model that waits for the other. They go first, on what is there.
        tests = [test for work in works.values() if work.built for test in untried(work)]
    if not (members or tests):
        members, periods, _ = _models(project, works, untried, strict=False)
        tests = [test for id in members for test in untried(works[id])]
    return Portion(members, tests, periods)


def _models(
    project: Loaded, works: dict[str, Work], untried: Untried, *, strict: bool
) -> tuple[dict[str, list[Member]], list[Partition], set[str]]:
    outline = project.outline
    taken: dict[str, list[Member]] = {}
    periods: list[Partition] = []
    unfinished: set[str] = set()  # nodes that this portion leaves undone, and all below them

    def must_wait(node: Node, work: Work | None) -> bool:
        above = dict.fromkeys([*node.parents, *(p.node.id for p in (work.parents if work else ()))])
        tests = [test for test in untried(work) if work.is_guard(test)] if work else []
        for id in above:
            if id in unfinished or (id in taken and not outline.is_above(id, node.id)):
                return True
            tests += untried(works[id]) if id in works else ()
        return strict and not all(
            outline.is_above(each, node.id) or test.unit
            for test in tests
            if test.blocks
            for each in test.inputs
        )

    # The call's order has the arrows that dbt does not know, and the outline's has all the nodes.
    for node in _in_order(project, works):
        work = works.get(node.id)
        if must_wait(node, work):
            unfinished.add(node.id)
        elif work and work.unbuilt:
            if work.unbuilt[0].partition and not periods:
                periods = _first_stretch(work.unbuilt)
            wanted = set(periods)
            members = [m for m in work.unbuilt if m.partition is None or m.partition in wanted]
            if members and (members[0].partition is None or len(members) == len(periods)):
                taken[node.id] = members
            if len(taken.get(node.id, ())) < len(work.unbuilt):
                unfinished.add(node.id)
    return taken, periods, unfinished


def _in_order(project: Loaded, works: dict[str, Work]) -> Iterator[Node]:
    """Yield the call's models and all that is above them, parents first."""
    nodes, seen = project.outline.nodes, set()
    for id in works:
        stack = [id]
        while stack:
            if above := [each for each in nodes[stack[-1]].parents if each not in seen]:
                stack += above
            elif (top := stack.pop()) not in seen:
                seen.add(top)
                yield nodes[top]


def _first_stretch(members: list[Member]) -> list[Partition]:
    stretch: list[Partition] = []
    for member in members:
        if member.partition is None or (stretch and stretch[-1].end != member.partition.start):
            break
        stretch.append(member.partition)
    return stretch


def _tests(
    project: Loaded,
    works: dict[str, Work],
    untried: Untried,
    taken: Container[str],
    unfinished: Container[str],
) -> Iterator[Test]:
    def is_ready(id: str, test: Test) -> bool:
        if id in taken and id not in unfinished:
            return any(id == each or project.outline.is_above(id, each) for each in test.inputs)
        return id not in works or id not in unfinished

    for id, work in works.items():
        for test in untried(work):
            if id in taken if test.unit else all(is_ready(each, test) for each in test.parents):
                yield test
