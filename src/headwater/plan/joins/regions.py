"""What lies between a join and the ancestors that its inputs have in common.

A *fork* is a partition from which several ways lead down to different inputs of a join. The join's
*region* is its forks and all that lies between them and it. A *top* is a fork with no other above.
"""

from collections import Counter
from typing import NamedTuple

from headwater.model.records import RunState
from headwater.model.topology import Arrow, AssetNode, JobNode, Topology
from headwater.plan.joins.totals import earlier_periods
from headwater.plan.memory.state import Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import OTHER_INPUTS
from headwater.plan.rules.relations import Relations

Maker = JobNode | AssetNode  # an asset that no single job owns is known by its updates alone
Vertex = tuple[Maker, str]


class Edge(NamedTuple):
    """One slot's reading of one partition."""

    arrow: Arrow
    key: str

    @property
    def parent(self) -> Vertex:
        return maker(self.arrow), self.key

    @property
    def name(self) -> str:
        """As `Seen.versions` has it."""
        return f"{self.arrow.asset.name}|{self.key}"


#: Parents first and the join last, each with its readings of the others. A top has none.
Region = dict[Vertex, list[Edge]]


def maker(arrow: Arrow) -> Maker:
    return arrow.asset.owner or arrow.asset


def makers_above(each: Maker) -> list[Maker]:
    return [maker(arrow) for arrow in each.needs] if isinstance(each, JobNode) else []


def writers(each: Maker) -> list[JobNode]:
    return [each] if isinstance(each, JobNode) else each.writers


class Regions:
    def __init__(self, topology: Topology, relations: Relations) -> None:
        self._relations = relations
        self._state = relations.state
        #: For each consistent job with a common ancestor, all that may be in a region of its own,
        #: parents first.
        self.scopes: dict[JobNode, dict[Maker, None]] = {}
        self._of_inner_joins: dict[JobNode, set[Maker]] = {}
        #: The joins that each job is, or is in the scope of.
        self.joins_of: dict[JobNode, list[JobNode]] = {}
        #: The inputs of each of those jobs whose versions count.
        self.arrows: dict[JobNode, dict[Arrow, None]] = {}
        for node in topology.order:
            if node.job.consistent:
                self._add(node)

    def of(self, ref: Ref) -> Region:
        scope, inner = self.scopes[ref[0]], self._of_inner_joins[ref[0]]
        edges: Region = {}
        earlier: dict[Vertex, Vertex] = {}

        def parents_of(vertex: Vertex) -> list[Vertex]:
            node, key = vertex
            if vertex not in edges:
                arrows = node.needs if isinstance(node, JobNode) else ()
                # An input with no periods does not reopen a total's past, so nor does a join.
                arrows = [a for a in arrows if a.asset.partitions.periods] if earlier else arrows
                edges[vertex] = [e for a in arrows if maker(a) in scope for e in self.edges(a, key)]
            parents = list(dict.fromkeys(edge.parent for edge in edges[vertex]))
            return [earlier[vertex], *parents] if vertex in earlier else parents

        join: Vertex = ref
        walked = list(parents_first([join], parents_of))
        earlier.update(earlier_periods(self._relations, [each for each, _ in walked[:-1]]))
        if earlier:
            walked = list(parents_first([join], parents_of))
        children = Counter(p for each, _ in walked[:-1] for p in {e.parent for e in edges[each]})
        children.update(edge.parent for edge in edges[ref])
        inputs: dict[Vertex, set[Arrow]] = {vertex: set() for vertex, _ in walked}
        for edge in edges[ref]:
            inputs[edge.parent].add(edge.arrow)
        for vertex, parents in reversed(walked):
            for parent in parents:
                inputs[parent] |= inputs[vertex]
        region: Region = {}
        for vertex, _ in walked:
            within = [edge for edge in edges[vertex] if edge.parent in region]
            is_fork = children[vertex] > 1 and (len(inputs[vertex]) > 1 or vertex[0] in inner)
            if within or is_fork or vertex == ref or self.has_lost_parent(vertex, ref[0]):
                region[vertex] = within
        return region

    def has_lost_parent(self, vertex: Vertex, join: Maker) -> bool:
        """Whether a value may derive from a partition that it reads no more, such as a retired key.

        No edge shows which versions came that way, so it cannot be known to agree with anything.
        """
        node, key = vertex
        if not (isinstance(node, JobNode) and isinstance(join, JobNode)):
            return False
        slot = self._state.slot(node, key)
        # A run that was under way when the inputs changed leaves its slot behind, and untagged.
        rewired = self._state.progress[node.name, node.scheme].rewired
        since = slot.behind is not None and rewired > slot.position
        if not (since or OTHER_INPUTS in slot.code_version) or (saw := slot.saw) is None:
            return False
        arrows = [arrow for arrow in node.needs if maker(arrow) in self.scopes[join]]
        if saw.run != slot.run or slot.outcome is not RunState.SUCCEEDED:
            return bool(arrows)  # a later run has replaced the record of what it read
        read = tuple(f"{arrow.asset.name}|" for arrow in arrows)
        present = {edge.name for arrow in arrows for edge in self.edges(arrow, key)}
        return any(name.startswith(read) and name not in present for name in saw.versions)

    def edges(self, arrow: Arrow, key: str) -> list[Edge]:
        """What a slot reads of one input, leaving out what has never been made."""
        state, asset = self._state, arrow.asset
        keys = self._relations.required(arrow, key)
        if keys is None:
            heads = state.heads(asset)
            keys = [head.key for head in heads if arrow.mapping.covers(key, head.key)]
        owner = asset.owner
        return [
            Edge(arrow, each)
            for each in keys
            if owner is None or state.slot(owner, each).complete or state.head(asset, each)
        ]

    def _add(self, join: JobNode) -> None:
        walked = list(parents_first(list[Maker]([join]), makers_above))
        inputs: dict[Maker, set[Arrow]] = {each: set() for each, _ in walked}
        ways = Counter(parent for _, parents in walked for parent in parents)
        for arrow in join.needs:
            inputs[maker(arrow)].add(arrow)
        for each, parents in reversed(walked):
            for parent in parents:
                inputs[parent] |= inputs[each]
            for arrow in each.needs if isinstance(each, JobNode) else ():
                # Several slots of one reader may read the same partition.
                ways[maker(arrow)] += bool(arrow.reader.scheme) and not arrow.mapping.identical
        found: set[Maker] = set()
        for each, parents in walked[:-1]:
            if (ways[each] > 1 and len(inputs[each]) > 1) or not found.isdisjoint(parents):
                found.add(each)
        if not found:
            return
        # To rebuild a consistent join among these takes its own scope too. Whatever else reads the
        # forks of that has no part in it.
        scopes = (self.scopes.get(each, ()) for each in found if isinstance(each, JobNode))
        inner = set[Maker]().union(*scopes)
        found |= inner
        self.scopes[join] = scope = {each: None for each, _ in walked if each in found}
        self._of_inner_joins[join] = inner
        for node in dict.fromkeys(w for each in (*scope, join) for w in writers(each)):
            self.joins_of.setdefault(node, []).append(join)
            counted = (arrow for arrow in node.needs if maker(arrow) in scope)
            self.arrows.setdefault(node, {}).update(dict.fromkeys(counted))
