"""The slots that a person's request, or a wake, calls for: those named and what they need."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from headwater.model.commands import MAX_RANGE_SLOTS
from headwater.model.errors import UsageError
from headwater.model.keys import parse_range
from headwater.model.params import required
from headwater.model.records import Request, RunState
from headwater.model.topology import JobNode, Mode, Topology, reach
from headwater.plan.memory.state import Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.rules.freshness import Freshness, has_old_code
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.inputs import STRICT, Inputs, is_missing_or_failed
from headwater.plan.rules.relations import Relations
from headwater.plan.rules.sizes import Excess, Follows, Sizes
from headwater.plan.wants.demand import forces, params_for, was_overtaken
from headwater.plan.wants.kinds import KINDS, Upstream


class Found(NamedTuple):
    refs: list[Ref]  # the slots to look at, parents first
    refreshed: set[Ref]  # sources to run though they are fresh
    undue: list[Ref]  # parents that are needed, and left out until they fall due


class Scope:
    def __init__(self, topology: Topology, relations: Relations, freshness: Freshness) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._freshness = freshness
        self._inputs = Inputs(relations)
        self._sizes = Sizes(relations)

    def named(self, request: Request) -> list[Ref]:
        """The slots that a request names. Raises `UsageError` for a bad range."""
        nodes = [self._topology.jobs[name] for name in request.jobs]
        kind = KINDS[request.kind]
        if kind.bulk and request.keys is None:
            return self._in_range(request, nodes)
        if kind.upstream is Upstream.EVERYTHING and not nodes:
            nodes = [node for node in self._topology.order if node.mode is not Mode.MANUAL]
        if request.keys is not None:
            return list(zip(nodes, request.keys, strict=True))
        relations = self._relations
        return [
            (node, key)
            for node in nodes
            for key in dict.fromkeys(
                (
                    *relations.newest(node),
                    *relations.unsettled(node),
                    *relations.cascades.all_reached(node),
                )
            )
        ]

    def takes_in(self, request: Request, ref: Ref, most_walked: int) -> bool:
        """Whether a backfill is to build a slot. Past so many slots, only those named count."""
        if request.keys is None and request.only is None:
            # The slot's own job goes first, so that a large selection need not be listed whole.
            nodes = [self._topology.jobs[name] for name in request.jobs]
            size, is_named = 0, False
            for node, keys in self._ranges(request, sorted(nodes, key=lambda n: n is not ref[0])):
                is_named |= node is ref[0] and ref[1] in keys
                if (size := size + len(keys)) > most_walked:
                    return is_named
        refs = self.named(request)
        return ref in (refs if len(refs) > most_walked else self.of_request(request, refs).refs)

    def check_size(self, request: Request, named: list[Ref]) -> None:
        """Raise `UsageError` if a person's request would take in too much."""
        bulk = KINDS[request.kind].bulk
        follows = self._follows(request, set())
        if excess := self._sizes.excess(named, follows, wakes=bulk and not request.quiet):
            fix = "Backfill what is upstream in smaller ranges, and then trigger the job."
            if bulk:
                fix = "Split the range, backfill what is upstream first, or pass --no-wake."
            raise UsageError(excess.told(f"The {request.kind}", fix), "to" if bulk else "partition")

    def excess_of_pull(self, ref: Ref) -> Excess | None:
        """Whether what a wake or a tick would pull is too much."""
        if not self._sizes.fans_out(ref[0]):
            return None
        return self._sizes.excess([ref], self._goes_past, wakes=False)

    def of_request(self, request: Request, named: list[Ref]) -> Found:
        state, roots = self._state, set(named)
        self._relations.fetch_around(named)
        upstream = KINDS[request.kind].upstream
        only_missing, everything = upstream is Upstream.MISSING, upstream is Upstream.EVERYTHING
        refreshed = self._sources_of_late(named) if everything else set()

        def is_untried(ref: Ref) -> bool:
            return state.slot(*ref).tried < request.position

        def is_wanted(ref: Ref) -> bool:
            node, slot = ref[0], state.slot(*ref)
            if self._is_made_by_others(ref, request, ref in roots):
                return False
            if ref in roots:
                if forces(request, node) or is_missing_or_failed(slot) or has_old_code(node, slot):
                    return True
                if was_overtaken(state, request, ref):
                    return True
            elif only_missing or self._relations.is_history(node, slot):
                return False
            unbuilt = not slot.complete and everything
            changed = slot.behind is not None or slot.owed is not None
            changed = changed or self._relations.holds.concern(ref)
            return changed or unbuilt or slot.outcome is RunState.FAILED or ref in refreshed

        refs, undue = self._walk(
            named, self._follows(request, roots), is_wanted, past=not only_missing
        )
        # A job that is only upstream gets no params, and one that needs some would just fail.
        refs = [r for r in refs if r in roots or not required(r[0].job.params)]
        refs = [r for r in refs if is_untried(r) or (r in roots and self._owes_own(request, r))]
        return Found(refs, refreshed, undue)

    def _owes_own(self, request: Request, ref: Ref) -> bool:
        """Whether a slot that has run since a request must still run for it, as after a restart."""
        if not request.takers and (request.params is not None or request.resumes is not None):
            return True
        params = params_for(request, ref[0])
        if params is None and not (request.kind == "trigger" and ref[0].job.params):
            return False
        last = self._state.run(self._state.slot(*ref).run)
        return last is not None and last.params != params

    def count_frozen(self, request: Request, named: list[Ref]) -> int:
        """How many of the slots that a request is about it leaves out as frozen."""
        state, refs = self._state, set(named)
        if request.keys is None and not KINDS[request.kind].bulk:
            # A build with no keys takes whatever needs building. Frozen slots whose inputs have
            # changed would be among that, so they count too.
            for node in {ref[0] for ref in named}:
                refs.update((node, key) for key in state.incidents.get(("frozen", node.name), ()))
        return sum(is_frozen(state, *r) and state.slot(*r).tried < request.position for r in refs)

    def of_wake(self, ref: Ref, root: int) -> Found:
        """The missing slots that a woken one pulls, for a cause at this position."""

        def follows(parent: Ref) -> bool:
            return self._goes_past(parent) and not self._is_taken_over(parent, root)

        def is_wanted(each: Ref) -> bool:
            # A parent that runs by itself pulls its own parents, which keeps a first load linear.
            return each == ref or self._state.slot(*each).pending

        refs, undue = self._walk([ref], follows, is_wanted, past=False)
        return Found(refs[:-1], set(), undue)

    def _is_taken_over(self, parent: Ref, root: int) -> bool:
        """Whether a backfill has woken it since the reader began to wait.

        The reader asks for its parents again after each load. That is no news, and must not take
        a slot from a backfill that is paused.
        """
        state, run = self._state, self._state.live(*parent)
        ids = (*state.slot(*parent).backfills, *(run.backfills if run else ()))
        return any(state.requests[id].position > root for id in ids if id in state.requests)

    def _goes_past(self, parent: Ref) -> bool:
        """Whether a woken slot pulls a parent, which it does if nothing else would build that."""
        node, slot = parent[0], self._state.slot(*parent)
        by_itself = slot.woken and node.mode is not Mode.DOWNSTREAM
        return not (slot.complete or slot.outcome or node.boundary or by_itself)

    def _follows(self, request: Request, roots: set[Ref]) -> Follows:
        """Which slots upstream a request looks at."""
        state, upstream = self._state, KINDS[request.kind].upstream
        only_missing, everything = upstream is Upstream.MISSING, upstream is Upstream.EVERYTHING

        def follows(ref: Ref) -> bool:
            node, slot = ref[0], state.slot(*ref)
            if ref in roots or not slot.complete:
                return True
            if only_missing or node.mode is Mode.MANUAL:
                return False
            return everything or not node.boundary or is_missing_or_failed(slot)

        return follows

    def _walk(
        self,
        roots: list[Ref],
        follows: Callable[[Ref], bool],
        is_wanted: Callable[[Ref], bool],
        *,
        past: bool,
    ) -> tuple[list[Ref], list[Ref]]:
        """Walk upstream from the roots, through the slots that `follows` accepts.

        Take each slot that `is_wanted`, each that rebuilding one of those would make stale, and
        the parents without which any of them cannot run.

        Parents that are not due yet are returned in a second list.
        """
        required: dict[Ref, list[Ref]] = {}
        undue: list[Ref] = []

        def enters(ref: Ref) -> bool:
            return follows(ref) and not is_frozen(self._state, *ref)

        def parents_of(ref: Ref) -> list[Ref]:
            needed, optional = self._feeding(ref, past)
            if needed:
                due: list[Ref] = []
                for parent in needed:
                    (due if self._relations.is_due(*parent) else undue).append(parent)
                required[ref] = needed = list(filter(enters, due))
            return needed + list(filter(enters, optional)) if optional else needed

        order, chosen = [], set()
        roots = [ref for ref in roots if not is_frozen(self._state, *ref)]
        for ref, parents in parents_first(roots, parents_of):
            order.append(ref)
            if is_wanted(ref) or any(p in chosen and self._passes_on(p, ref) for p in parents):
                chosen.add(ref)
        for ref in reversed(order):
            if ref in chosen:
                chosen.update(required.get(ref, ()))
        return [ref for ref in order if ref in chosen], undue

    def _is_made_by_others(self, ref: Ref, request: Request, named: bool) -> bool:
        """Whether a slot that never ran need not, as another writer has made its partition."""
        slot = self._state.slot(*ref)
        if slot.complete or (named and (request.force or not KINDS[request.kind].bulk)):
            return False
        return (ref[0].mode is Mode.MANUAL or not slot.pending) and self._relations.is_made(*ref)

    def _passes_on(self, parent: Ref, ref: Ref) -> bool:
        """Whether rebuilding a parent would make a slot stale."""
        own_past = parent[0] is ref[0] and not ref[0].job.cascades
        if own_past or self._relations.is_history(ref[0], self._state.slot(*ref)):
            return False
        return parent[0].partitions.periods is not None or self._relations.is_open(*ref)

    def _feeding(self, ref: Ref, past: bool) -> tuple[list[Ref], list[Ref]]:
        """The slots that must be built before one can run, and the others that feed it."""
        node, key = ref
        state, relations, inputs = self._state, self._relations, self._inputs
        needed: list[Ref] = []
        optional: list[Ref] = []
        for arrow in node.needs:
            owner = arrow.asset.owner
            if owner is None:
                for writer in arrow.asset.writers:
                    optional += [(writer, each) for each in relations.unsettled(writer)]
            elif (arrow.in_condition and not arrow.complete) or relations.required(
                arrow, key
            ) is None:
                optional += relations.owner_slots(arrow, key)
                if arrow.mapping.open and inputs.of_any(arrow, ref):
                    needed += [(owner, each) for each in relations.newest(owner)]
            else:
                for parent in relations.owner_slots(arrow, key):
                    # A parent that never ran is built even if someone recorded an update for it.
                    unbuilt = not state.slot(*parent).complete
                    lacking = unbuilt or inputs.of_partition(arrow, ref, parent[1], STRICT)
                    (needed if lacking else optional).append(parent)
        if past and (lack := inputs.of_past(ref)) and lack.key is not None:
            needed.append((node, lack.key))
        elif past and node.job.cascades and (origins := relations.cascades.upstream(ref)):
            # By way of each period between, since the change may come through them all.
            optional += [*origins, (node, relations.cascades.before(ref) or origins[0][1])]
        return needed, optional

    def _sources_of_late(self, named: Iterable[Ref]) -> set[Ref]:
        freshness = self._freshness
        if not any(node.targeted for node in reach({ref[0] for ref in named}, upstream=True)):
            return set()
        everything = parents_first(named, self._relations.upstream)
        late = [ref for ref, _ in everything if freshness.is_late(ref)]
        return {
            ref
            for ref, _ in parents_first(late, freshness.pulled_from)
            if freshness.reads_outside(*ref)
        }

    def _in_range(self, request: Request, nodes: list[JobNode]) -> list[Ref]:
        refs: list[Ref] = []
        for node, keys in self._ranges(request, nodes):
            if len(keys) > 100:
                self._state.slots(node.name, node.scheme)  # one read in place of many
            refs += [(node, key) for key in keys]
            if len(refs) > MAX_RANGE_SLOTS:
                raise UsageError(
                    f"The backfill covers more than {MAX_RANGE_SLOTS:,} slots. Split it.", "to"
                )
        return [ref for ref in refs if self._passes_filter(ref, request)]

    def _ranges(
        self, request: Request, nodes: list[JobNode]
    ) -> Iterator[tuple[JobNode, list[str]]]:
        """Each job with its keys in the range.

        When the range suits another job of the selection, as days do beside a monthly roll-up
        whose month is not over, take the due periods that it touches. A job with keys alone takes
        them all.
        """
        # As of when it was made, so that a restart does not add the periods due since.
        now, ends, span = request.created, (request.first, request.last), None
        spans = (_span(self._topology.jobs[name], *ends, now) for name in request.jobs)
        for node in nodes:
            if not node.partitions:
                yield node, [""] if node.has_slots else []
                continue
            names = self._relations.names(node)
            try:
                keys = parse_range(node.partitions, *ends, now, names, limit=MAX_RANGE_SLOTS)
            except UsageError:
                if (span := span or next(filter(None, spans), None)) is None:
                    raise
                keys = node.partitions.keys(_touched(node, span, now), names)
            yield node, keys

    def _passes_filter(self, ref: Ref, request: Request) -> bool:
        if (only := request.only) is None:
            return True
        slot = self._state.slot(*ref)
        if was_overtaken(self._state, request, ref):
            last = self._state.run(slot.run)
            if last is not None and request.id in last.overtook:
                return True
        if slot.outcome is RunState.FAILED:
            return only == "failed"
        if not slot.complete:
            return only == "missing" and not self._relations.is_made(*ref)
        return only == "stale" and self._freshness.is_stale(ref)


def _span(
    node: JobNode, first: str | None, last: str | None, now: float
) -> tuple[float, float] | None:
    partitions = node.partitions
    try:
        keys = parse_range(partitions, first, last, now, limit=MAX_RANGE_SLOTS)
    except UsageError:
        return None
    if partitions.periods is None or not keys:
        return None
    numbers = partitions.number(keys[0]), partitions.number(keys[-1])
    return partitions.periods.starts(numbers[0]), partitions.periods.ends(numbers[1])


def _touched(node: JobNode, span: tuple[float, float], now: float) -> list[int]:
    """The numbers of a job's due periods that overlap a span of time."""
    if (periods := node.partitions.periods) is None:
        return []
    touched = periods.overlapping(*span)
    return [n for n in periods.between(touched[0], touched[-1]) if periods.falls_due(n) <= now]
