"""Who wants which slots, and which slots have work under way.

A *want* is one request's, or one wake's, claim on one slot. Wants are not stored: they are worked
out again from the requests and the woken slots whenever the planner starts.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from headwater.model.reasons import Reason
from headwater.model.records import Request, Run, RunState
from headwater.model.times import NEVER
from headwater.model.topology import JobNode
from headwater.plan.changes.waking import Signals
from headwater.plan.memory.state import Ref, State


class Order:
    """The wants of one request."""

    __slots__ = ("live_runs", "oldest_first", "request", "seen", "unblocked_wants", "wants")

    def __init__(self, request: Request) -> None:
        self.request = request
        self.wants: dict[Ref, Want] = {}
        self.unblocked_wants = 0
        self.live_runs = 0  # of those that it started
        self.oldest_first = False
        self.seen: set[Ref] = set()  # a build looks for more when it is done, but at none twice


class Want:
    __slots__ = (
        "asked_parents", "cause", "filling", "force", "is_wake", "obstacle", "order", "priority",
        "ref", "root", "run", "start_by", "threshold", "unblocked", "waits_up_to",
    )  # fmt: skip

    def __init__(self, ref: Ref, cause: Reason, root: int, order: Order | None = None) -> None:
        self.ref = ref
        self.cause = cause
        self.root = root
        self.order = order
        self.is_wake = False
        self.force = False
        self.filling = False  # it builds history, which live work does not wait for
        self.threshold: float | None = None  # absorb every change older than this
        self.priority = ref[0].job.priority
        self.start_by: float | None = None
        self.waits_up_to = 0  # it waits for upstream work caused up to here
        self.asked_parents = False  # a wake has asked for its missing parents
        self.unblocked = True  # nothing blocks it for good, as far as is known
        self.obstacle: Reason | None = None
        self.run: Run | None = None  # the live run that serves it

    @property
    def asked(self) -> bool:
        return self.order is not None and self.order.request.asked

    @property
    def kind(self) -> str:
        return self.order.request.kind if self.order else "wake"


class Work(NamedTuple):
    """The earliest causes of what is under way in a slot."""

    root: float
    live_root: float  # leaving out what only fills in history


class Demand:
    def __init__(self, state: State, signals: Signals) -> None:
        self._state = state
        self._signals = signals
        self.wants: dict[Ref, list[Want]] = {}
        self.orders: dict[int, Order] = {}
        self.work: dict[JobNode, dict[str, Work]] = {}
        self.busy_levels: Counter[int] = Counter()
        self.changed_slots: dict[Ref, None] = {}  # their wants need another look
        self.changed_orders: dict[Order, None] = {}
        self.revived = 0  # grows when blocked work moves again

    def order(self, request: Request) -> Order:
        if (order := self.orders.get(request.id)) is None:
            order = self.orders[request.id] = Order(request)
        self.changed_orders[order] = None
        return order

    def on(self, ref: Ref) -> Iterable[Want]:
        return self.wants.get(ref, ())

    def add(self, want: Want) -> None:
        self.wants.setdefault(want.ref, []).append(want)
        if (order := want.order) is not None:
            order.wants[want.ref] = want
            order.unblocked_wants += 1
        self.changed_slots[want.ref] = None
        self.refresh(want.ref)

    def remove(self, want: Want, succeeded: bool | None) -> None:
        """End a want, counting it for its request unless `succeeded` is None."""
        wants = self.wants[want.ref]
        wants.remove(want)
        if not wants:
            del self.wants[want.ref]
        if (order := want.order) is not None:
            del order.wants[want.ref]
            order.unblocked_wants -= want.unblocked
            order.request.done += succeeded is True
            order.request.failed += succeeded is False
            self.changed_orders[order] = None
        self._signals.touched[want.ref[0].name, want.ref[1]] = None
        self.refresh(want.ref)

    def set_unblocked(self, want: Want, unblocked: bool) -> None:
        if want.unblocked == unblocked:
            return
        want.unblocked = unblocked
        self.revived += unblocked
        if (order := want.order) is not None:
            order.unblocked_wants += 1 if unblocked else -1
            self.changed_orders[order] = None
        self._signals.touched[want.ref[0].name, want.ref[1]] = None
        self.refresh(want.ref)

    def is_held(self, run: Run) -> bool:
        """Whether a live run may start no attempt, because of a pause."""
        state = self._state
        return not run.asked and (
            state.asked_only or (run.state is RunState.QUEUED and state.is_paused(run.job))
        )

    def refresh(self, ref: Ref) -> None:
        """Work out again whether a slot has work under way."""
        node, key = ref
        root = live_root = NEVER
        for want in self.wants.get(ref, ()):
            if want.unblocked:
                root = min(root, want.root)
                if not want.filling:
                    live_root = min(live_root, want.root)
        if (run := self._state.live(node, key)) and not self.is_held(run):
            root = min(root, run.root)
            if not run.filling:
                live_root = min(live_root, run.root)
        slots = self.work.get(node, {})
        before = slots.get(key)
        if root == NEVER:
            if before is None:
                return
            del slots[key]
            if not slots:
                del self.work[node]
            self.busy_levels[node.level] -= 1
            if not self.busy_levels[node.level]:
                del self.busy_levels[node.level]
        elif before == (root, live_root):
            return
        else:
            slots[key] = Work(root, live_root)
            self.work[node] = slots
            self.busy_levels[node.level] += before is None
        self._signals.touched[node.name, key] = None
