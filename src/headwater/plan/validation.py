"""Works out again, from the rows and the wants, all that the planner keeps count of as it goes.

It costs as much as the whole state, so only tests call it. Whoever adds a counter or an index to a
part adds its check here.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from headwater.model.facts import Arrivals, Progress
from headwater.model.storage import Changes
from headwater.model.times import NEVER
from headwater.plan.memory.answers import Answers
from headwater.plan.memory.rows import copied
from headwater.plan.memory.seats import Seats
from headwater.plan.memory.state import Ref
from headwater.plan.memory.walks import parents_first
from headwater.plan.parts import Parts
from headwater.plan.rules.relations import Relations
from headwater.plan.running.steps import Steps
from headwater.plan.timetable.limits import Limit
from headwater.plan.wants.cone import Member, below
from headwater.plan.wants.demand import Order, Want

T = TypeVar("T")
_Check = tuple[str, object, object]  # what it is, as it is kept, and as it should be


def validate(parts: Parts, committed: Changes | None = None) -> None:
    """Raise `AssertionError` for the first that is wrong. Call it when a pass is committed.

    Totals are checked against the archive, which is slow. Given what the pass `committed`, that is
    done only for the jobs and assets in it.
    """
    totals = _totals(parts, committed)
    for name, kept, right in chain(
        _rows(parts),
        totals,
        _wants(parts),
        _work(parts),
        _runs(parts),
        _lines(parts),
        _queue(parts),
        _answers(parts),
        _timetable(parts),
    ):
        if kept != right:
            raise AssertionError(f"{name}: the planner has {kept!r}, and {right!r} is right")


def _rows(parts: Parts) -> Iterator[_Check]:
    state = parts.state
    yield "entries left on the agenda", len(parts.agenda), 0
    yield "ended runs held as live", [id for id, r in state.runs.items() if not r.live], []
    yield "ended requests held as open", [id for id, r in state.requests.items() if not r.live], []
    ended = [a.id for a in state.attempts.values() if a.outcome or a.run not in state.runs]
    yield "ended attempts held as live", ended, []
    for node in parts.topology.order:
        book = state.book(node)
        own = node.name, node.scheme  # a retired key's run keeps its slot until it has stopped
        runs = (r for r in state.runs.values() if (r.job, r.scheme) == own and not r.ad_hoc)
        yield f"live runs of {node.name}", book.live, {run.key: run for run in runs}
        pending = {
            key: slot
            for key, slot in book.slots.items()
            if slot.pending and (not node.partitions or node.partitions.has(key))
        }
        yield f"pending slots of {node.name}", book.pending, pending


def _totals(parts: Parts, committed: Changes | None) -> Iterator[_Check]:
    # It reads the archive directly, so that the planner itself goes on fetching rows lazily.
    state, jobs, assets = parts.state, parts.topology.order, list(parts.topology.assets.values())
    if committed is not None:
        names = {slot.job for slot in (*committed.slots, *committed.dropped_slots)}
        names.update(f.subject[0] for f in committed.facts if isinstance(f, Progress | Arrivals))
        names.update(update.asset for update in committed.updates)
        jobs, assets = [j for j in jobs if j.name in names], [a for a in assets if a.name in names]
    for node in jobs:
        progress = state.progress[node.name, node.scheme]
        if node.partitions:
            slots = state.archive.slots(node.name, node.scheme)
        else:
            slots = state.book(node).slots.values()
        built = [s for s in slots if s.complete and (not s.key or node.partitions.has(s.key))]
        yield f"built slots of {node.name}", progress.built, Counter(s.code_version for s in built)
        yield f"empty slots of {node.name}", progress.empty, sum(slot.empty for slot in built)
    for asset in assets:
        heads = list(
            state.archive.heads(asset.name, asset.scheme) if asset.scheme else state.heads(asset)
        )
        arrivals = state.arrivals(asset)
        yield f"partitions of {asset.name} with an update", arrivals.count, len(heads)
        newest = max((head.id for head in heads if not head.history), default=0)
        yield f"newest update of {asset.name}", arrivals.newest, newest


def _wants(parts: Parts) -> Iterator[_Check]:
    demand, state = parts.demand, parts.state
    yield "orders", sorted(demand.orders), sorted(state.requests)
    yield "slots with an empty list of wants", [r for r, w in demand.wants.items() if not w], []
    yield "backlogs behind no want", demand.backlog.keys() - demand.wants.keys(), set()
    groups = [*demand.wants.values(), *(g for b in demand.backlog.values() for g in b.values())]
    of_order: dict[Order, list[Want]] = {order: [] for order in demand.orders.values()}
    for want in (want for group in groups for want in group):
        if want.order is not None:
            of_order.setdefault(want.order, []).append(want)
        if want.run is not None:
            yield f"run that serves {_name(want)}", want.run, state.live(*want.ref)
    started = Counter(run.request for run in state.runs.values())
    for order, wants in of_order.items():
        request = order.request
        name = f"request {request.id}"
        yield f"order of {name}", order, demand.orders.get(request.id)
        yield f"wants of {name}", order.wants, {want.ref: want for want in wants}
        yield f"unblocked wants of {name}", order.unblocked_wants, sum(w.unblocked for w in wants)
        yield f"live runs of {name}", order.live_runs, started[request.id]
        if not order.absent:
            yield f"total of {name}", request.total, request.done + request.failed + len(wants)
    bulk = sum(started[id] for id, order in demand.orders.items() if order.kind.bulk)
    yield "live runs of backfills", demand.bulk_runs, bulk


def _work(parts: Parts) -> Iterator[_Check]:
    demand = parts.demand
    kept = {(node, key): work for node, each in demand.work.items() for key, work in each.items()}
    live = [(node, key) for node in parts.topology.order for key in parts.state.book(node).live]
    live = [(node, key) for node, key in live if not node.partitions.is_retired(key)]
    for ref in {*kept, *demand.wants, *live}:
        yield f"work in {ref[0].name}[{ref[1]}]", kept.get(ref), demand.work_in(ref)
    in_order = [
        (n, key) for (n, name), of in demand.earlier.busy.items() for _, key in of if name is None
    ]
    yield "work by period", Counter(in_order), Counter(r for r in kept if r[0].feeds_cascade)
    lowest = min((ref[0].level for ref in kept), default=NEVER)
    yield "lowest busy level", demand.lowest_busy_level(), lowest
    yield "busy levels", dict(+demand.busy_levels), dict(Counter(ref[0].level for ref in kept))


def _runs(parts: Parts) -> Iterator[_Check]:
    state, runs = parts.state, parts.runs
    yield "runs with steps", sorted(runs.steps), sorted(state.runs)
    yield "seats", vars(state.seats), vars(Seats(state.runs.values(), state.attempts.values()))
    running = {attempt.run for attempt in state.attempts.values() if attempt.batch}
    yield (
        "runs that wait in no batch",
        {r.id for r in state.runs.values() if r.after} - running,
        set(),
    )
    for run in state.runs.values():
        under_way = {a.step: a.id for a in state.attempts.values() if a.run == run.id}
        kept, afresh = runs.steps[run.id], Steps(copied(run), runs.node_of(run), under_way)
        yield f"attempts of run {run.id}", kept.under_way, under_way
        yield f"open steps of run {run.id}", kept.open, afresh.open
        yield f"values of run {run.id}", kept.values, afresh.values
        yield f"whether run {run.id} has anything left", bool(under_way or kept.open), True


def _lines(parts: Parts) -> Iterator[_Check]:
    state, lines = parts.state, parts.lines
    yield "admitted runs that have ended", lines.admitted.keys() - state.runs.keys(), set()
    yield "admitted runs by job", +lines.admitted_of, Counter(lines.admitted.values())
    yield "jobs with a negative count", -lines.admitted_of, Counter()
    waiting = {waiter for line in lines.lines.values() for waiter in line.members}
    for run in state.runs.values():
        placed = run.id in lines.admitted or run.id in waiting or parts.demand.is_held(run)
        placed = placed or parts.runs.kept(run) is not None  # it lines up once the join is over
        yield f"whether run {run.id} is admitted, in line or held", placed, True
    for gate, line in lines.lines.items():
        yield "members of a line", line.members, {entry[2] for entry in line.heap}
        yield "whether a line waits though there is room", lines.has_room(gate), False
    backfills = {gate for gate in lines.lines if isinstance(gate, Order)}
    yield "backfills with a line", set(lines.backfills), backfills
    yield "lines of ended backfills", [o.request.id for o in backfills if not o.request.live], []


def _queue(parts: Parts) -> Iterator[_Check]:
    state, queue = parts.state, parts.queue
    holders = state.attempts.keys() | state.seats.batches.keys()
    yield "attempts that hold a pool or a tag", queue.occupied.keys() - holders, set()
    use: Counter[Limit] = Counter()
    for limit, amount in chain.from_iterable(queue.occupied.values()):
        use[limit] += round(amount * 1e6)
    yield "use of limits", +Counter({k: round(n * 1e6) for k, n in queue.use.items()}), use
    is_open = {(id, name) for id, steps in parts.runs.steps.items() for name in steps.open}
    yield "queued steps that are not open", queue.queued.keys() - is_open, set()


def _answers(parts: Parts) -> Iterator[_Check]:
    """What is remembered about slots must be what would be worked out now."""
    yield from _remembered("horizon", parts.freshness.horizons, float)
    yield from _remembered("staleness", parts.freshness.staleness, bool)
    yield from _remembered("cone", parts.cones.members, _standing)


def _remembered(name: str, answers: Answers[T], told: Callable[[T], object]) -> Iterator[_Check]:
    afresh = answers.afresh()
    for ref, answer in answers.known.items():
        yield f"{name} of {ref[0].name}[{ref[1]}]", told(answer), told(afresh(ref))


def _standing(member: Member) -> tuple[object, ...]:
    return member.stuck, member.horizon, member.promised, member.path_seconds, member.retry_at


def _timetable(parts: Parts) -> Iterator[_Check]:
    timetable = parts.targets.timetable
    filed = sorted((time, node.name, key) for (node, key), time in timetable.needed.items())
    yield "targets in order", timetable.order, filed
    # The planner lets one slot stand for many of a cascade. This lists them all.
    whole = Relations(parts.state, deciding=False)
    whole.holds.follow(parts.topology)
    for node in parts.topology.order if parts.targets.active else ():
        for key in whole.unsettled(node) if node.targeted else ():
            ref, name = (node, key), f"{node.name}[{key}]"
            yield f"whether {name} is planned in time", _is_planned(parts, whole, ref), True
            if not node.partitions.periods:
                kept, right = (_cascades_above(each, ref) for each in (parts.relations, whole))
                yield f"the cascades above {name}", kept, right


def _cascades_above(relations: Relations, ref: Ref) -> set[tuple[str, str]]:
    """The periods with a change to hand on, from which a slot inherits lag."""

    def parents(each: Ref) -> list[Ref]:
        return [parent for parent in relations.upstream(each) if not parent[0].boundary]

    return {
        (node.name, key)
        for (node, key), _ in parents_first([ref], parents)
        if node.job.cascades and relations.state.slot(node, key).behind is not None
    }


def _is_planned(parts: Parts, whole: Relations, ref: Ref) -> bool:
    timetable, cones = parts.targets.timetable, parts.cones
    if (pull := timetable.planning.alone(top := cones.of(ref))) is None:
        return True

    def in_time(each: Ref) -> bool:
        return each in timetable.pulls and timetable.pulls[each].deadline <= pull.deadline

    def takes_along(each: Ref) -> bool:
        later = cones.of(each)
        pulled = in_time(each) or later.horizon <= top.promised < later.promised
        return pulled and bool(cascading(top) & cascading(later))

    def cascading(member: Member) -> set[Ref]:
        return {each.ref for each, _ in below([member], NEVER) if each.ref[0].job.cascades}

    # A later period that the same cascade may reach is pulled for those before it.
    node, order = ref[0], ref[0].partitions.order
    later_keys = (key for key in whole.unsettled(node) if order(key) > order(ref[1]))
    return in_time(ref) or any(takes_along((node, key)) for key in later_keys)


def _name(want: Want) -> str:
    return f"{want.ref[0].name}[{want.ref[1]}]"
