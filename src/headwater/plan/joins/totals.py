"""The earlier periods of running totals that have a part in a join's region.

A total derives from all its past, which is too much to walk for each run. Totals that have absorbed
all changes agree with each other. So only those periods count in which one of them is unsettled,
or that the join also derives from in another way.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from headwater.model.topology import AssetNode, JobNode
from headwater.plan.memory.state import Ref
from headwater.plan.rules.relations import Relations

_Totals = dict[tuple[JobNode, str], set[int]]  # numbers of periods, by job and by name of key
_Partition = tuple[JobNode | AssetNode, str]


def earlier_periods(relations: Relations, ancestors: list[_Partition]) -> list[tuple[Ref, Ref]]:
    """Pair each period of a total that counts with the last before it that does."""
    totals: _Totals = {}
    for node, key in ancestors:
        if isinstance(node, JobNode) and node.job.cascades:
            name, number = node.partitions.split(key)[1], node.partitions.number(key)
            totals.setdefault((node, name), set()).add(number)
    times = set(_times(chain(ancestors, _unsettled(relations, totals)))) if totals else ()
    pairs: list[tuple[Ref, Ref]] = []
    for (node, name), numbers in totals.items():
        periods, last = node.partitions.periods, max(numbers)
        assert periods is not None
        spans = (periods.overlapping(*each) for each in times)
        added = {n for span in spans for n in periods.between(span.start, min(span.stop - 1, last))}
        refs = [(node, node.partitions.key_of(n, name)) for n in sorted(added, reverse=True)]
        relations.state.fetch_slots(refs)
        pairs += pairwise(r for r in refs if r == refs[0] or relations.state.slot(*r).complete)
    return pairs


def _unsettled(relations: Relations, totals: _Totals) -> Iterator[Ref]:
    """Each with the period before it, which may have handed it a change."""
    cascades = relations.cascades
    for (node, name), numbers in totals.items():
        for origin in cascades.origins((node, node.partitions.key_of(max(numbers), name))):
            yield from ((node, key) for key in (origin[1], cascades.source(origin)) if key)


def _times(partitions: Iterable[_Partition]) -> Iterator[tuple[float, float]]:
    for each, key in partitions:
        if (periods := each.partitions.periods) is not None:
            number = each.partitions.number(key)
            yield periods.starts(number), periods.ends(number)
