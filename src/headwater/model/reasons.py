"""Why something ran, waits or is in its state: data first, and a sentence for people."""

from enum import StrEnum

from msgspec import Struct

from headwater.model.times import format_time


class Why(StrEnum):
    """The kinds of reason. Each is stored by its value and has a sentence below."""

    # Causes of a run, and changes that a slot has not absorbed.
    MISSING = "missing"
    UPDATED = "updated"
    NEW_CODE = "new_code"
    NEW_INPUT = "new_input"
    NEW_DAYS = "new_days"
    NEW_PAST = "new_past"
    REWIRED = "rewired"
    TICK = "tick"
    DUE = "due"
    LOOKBACK = "lookback"
    CONDITION = "condition"
    TARGET = "target"
    PULLED = "pulled"
    TRIGGERED = "triggered"
    LAUNCHED = "launched"
    BUILD = "build"
    BACKFILL = "backfill"
    FOLLOWS_BACKFILL = "follows_backfill"
    RETRIED = "retried"
    DAMAGED = "damaged"
    ALIGNED = "aligned"
    SAME_BATCH = "same_batch"
    ACCEPTED = "accepted"
    CHECK_UPDATE = "check_update"
    CHECK_AGAIN = "check_again"
    # States.
    FRESH = "fresh"
    EMPTY = "empty"
    HISTORY = "history"
    OLD_HISTORY = "old_history"
    NEW_DUE = "new_due"
    FROZEN = "frozen"
    FROZEN_CHANGED = "frozen_changed"
    FROZEN_LEFT_OUT = "frozen_left_out"
    FROZEN_OUTDATED = "frozen_outdated"
    NOT_DUE = "not_due"
    FAILED = "failed"
    STEP_FAILED = "step_failed"
    FAILING = "failing"
    CANCELLED = "cancelled"
    UPDATE_CANCELLED = "update_cancelled"
    QUEUED = "queued"
    RUNNING = "running"
    LEAVES_OUT = "leaves_out"
    LEAVES_OUT_MORE = "leaves_out_more"
    UPSTREAM_FAILED = "upstream_failed"
    UPSTREAM_STALE = "upstream_stale"
    UPSTREAM_BEHIND = "upstream_behind"
    OUTSIDE_MOVES = "outside_moves"
    LAST_UPDATE = "last_update"
    NO_UPDATE = "no_update"
    LATE = "late"
    OVERDUE = "overdue"
    IMPOSSIBLE = "impossible"
    WILL_BE_LATE = "will_be_late"
    LIMIT_TOO_LOW = "limit_too_low"
    PARTITIONS = "partitions"
    UPDATES = "updates"
    NO_KEYS = "no_keys"
    RETIRED = "retired"
    LOST_WRITER = "lost_writer"
    FOCUS = "focus"
    WATCHER_FAILING = "watcher_failing"
    WATCHER_NOTE = "watcher_note"
    LINEAGE = "lineage"
    CHECK_FAILED = "check_failed"
    CHECK_REMEDY = "check_remedy"
    CHECK_FROZEN = "check_frozen"
    CHECKS_MORE = "checks_more"
    CALENDAR_ENDS = "calendar_ends"
    # What a slot or a run waits for.
    UPSTREAM_BUSY = "upstream_busy"
    PARENT_MISSING = "parent_missing"
    PARENT_NOT_DUE = "parent_not_due"
    PARENT_FAILED = "parent_failed"
    PARENT_BLOCKED = "parent_blocked"
    AWAITS_UPDATE = "awaits_update"
    AWAITS_CHECKS = "awaits_checks"
    CHECK_HOLDS = "check_holds"
    CHECK_NEEDS = "check_needs"
    AWAITS_PAST = "awaits_past"
    CONDITION_HOLDS = "condition_holds"
    CONDITION_OPEN = "condition_open"
    PAUSED = "paused"
    ABSENT = "absent"
    UNFIT = "unfit"
    TOO_LARGE = "too_large"
    DEBOUNCED = "debounced"
    BACKOFF = "backoff"
    RETRY_DELAY = "retry_delay"
    WAITING = "waiting"
    LISTENING = "listening"
    ITEMS = "items"
    LIMIT = "limit"
    POOL_FULL = "pool_full"
    WORKERS_BUSY = "workers_busy"
    NO_WORKER = "no_worker"
    ALIGNING = "aligning"
    OWN_PACE = "own_pace"
    FROZEN_SIDE = "frozen_side"
    HELD_STILL = "held_still"
    OVERTAKEN = "overtaken"
    KEPT_FREE = "kept_free"
    GROUP_BUSY = "group_busy"
    AWAITS_NEIGHBOURS = "awaits_neighbours"
    RELEASED = "released"
    NOT_NEEDED = "not_needed"
    # When it runs next.
    NEXT_TICK = "next_tick"
    NEXT_DUE = "next_due"
    NEXT_TARGET = "next_target"
    NEXT_PULL = "next_pull"
    NEXT_START = "next_start"
    NEXT_OTHER = "next_other"
    ON_CHANGE = "on_change"
    ON_DEMAND = "on_demand"
    ON_CONDITION = "on_condition"
    ONLY_ASKED = "only_asked"
    HELD = "held"
    UPDATE_HELD = "update_held"
    UPDATE_LEFT = "update_left"
    PASSED_OVER = "passed_over"


_SENTENCES = {
    Why.MISSING: "It has never been built.",
    Why.UPDATED: "{name} has a new version from {time}.",
    Why.NEW_CODE: "The code_version of {name} changed to {detail}.",
    Why.NEW_INPUT: "It now reads {name}, which it has not consumed.",
    Why.NEW_DAYS: "An edit of a calendar changed what it reads of {name}.",
    Why.NEW_PAST: "An edit of its calendar or its range changed the periods before it.",
    Why.REWIRED: "The definitions changed what {name} is built from.",
    Why.TICK: "The schedule {detail} ticked at {time}.",
    Why.DUE: "The partition fell due at {time}.",
    Why.LOOKBACK: "{name} fell due, and its lookback covers this partition.",
    Why.CONDITION: "The condition {detail} holds.",
    Why.TARGET: "The target of {name} needs it by {time}.",
    Why.PULLED: "{name} needs it.",
    Why.TRIGGERED: "A person triggered it.",
    Why.LAUNCHED: "{detail} launched it.",
    Why.BUILD: "A person asked for a build.",
    Why.BACKFILL: "Backfill {id} asks for it.",
    Why.FOLLOWS_BACKFILL: "Backfill {id} changed what it reads.",
    Why.RETRIED: "A person retried run {id}.{detail}",
    Why.DAMAGED: "Its stored value is damaged: {detail}",
    Why.ACCEPTED: "It finishes run {id}, whose refused version is published.",
    Why.CHECK_UPDATE: "A new version of {name} is stored, and counts once its checks pass.",
    Why.CHECK_AGAIN: "Checks have yet to run on the version that {name} has.",
    Why.CHECK_FAILED: "{detail}",
    Why.CHECK_REMEDY: "All below {name} waits for a version that passes, or for "
    "`headwater quality accept {detail} --reason TEXT`.",
    Why.CHECK_FROZEN: "{name} is frozen, so all below it waits until it is thawed and has a "
    "version that passes or is accepted.",
    Why.CHECKS_MORE: "`headwater quality {name}` has {detail} more such partitions.",
    Why.AWAITS_CHECKS: "It waits for the checks of {name}.",
    Why.CHECK_HOLDS: "It is held back, because {name} failed the check {detail}.",
    Why.CHECK_NEEDS: "It waits for {name}, which a check of it reads.",
    Why.FRESH: "It has the newest version of all that it reads; it last ran at {time}.",
    Why.EMPTY: "It is complete with no data: its runs skipped, or all its inputs were empty.",
    Why.NEW_DUE: "The clock was wrong, which has changed the partitions of {name} that count.",
    Why.HISTORY: "It is history, which only a backfill, an upstream update or a pull rebuilds.",
    Why.OLD_HISTORY: "Earlier definitions built {detail}, which readers go on using. "
    "To rebuild: `headwater backfill {name} --only stale`.",
    Why.FROZEN: "{name} is frozen {detail}",
    Why.FROZEN_CHANGED: "An input has changed since it was built: {detail}",
    Why.FROZEN_LEFT_OUT: "It was left out of this: {detail}",
    Why.FROZEN_OUTDATED: "Frozen partitions whose inputs have changed: {detail}.",
    Why.NOT_DUE: "{name} does not fall due until {time}.",
    Why.FAILED: "Run {id} of {name} failed: {detail}",
    Why.STEP_FAILED: "Run {id} of {name} tries a step again, which failed: {detail}",
    Why.FAILING: "A step of run {id} of {name} has failed, and the others go on: {detail}",
    Why.CANCELLED: "Run {id} of {name} was cancelled; it waits for new input or a person.",
    Why.UPDATE_CANCELLED: "Run {id} of {name} was cancelled.",
    Why.QUEUED: "Run {id} is queued.",
    Why.RUNNING: "Run {id} has been running since {time}.",
    Why.LEAVES_OUT: "It leaves out {name}, {detail}.",
    Why.LEAVES_OUT_MORE: "It leaves out {detail} more.",
    Why.UPSTREAM_FAILED: "{name}, which is upstream, failed.",
    Why.UPSTREAM_STALE: "{name}, which is upstream, is stale.",
    Why.UPSTREAM_BEHIND: "{name}, which is upstream, has not absorbed a change from {time}.",
    Why.OUTSIDE_MOVES: "{name} last looked at the outside world at {time}.",
    Why.LAST_UPDATE: "It was last updated at {time}.",
    Why.NO_UPDATE: "No update to {name} has been recorded.",
    Why.LATE: "It has been late since {time}: {detail}.",
    Why.OVERDUE: "{name} was due by {time} and has not arrived.{detail}",
    Why.IMPOSSIBLE: "Its target cannot be met: {detail}. It runs as often as it can.",
    Why.WILL_BE_LATE: "It will be late at {time}.",
    Why.LIMIT_TOO_LOW: "A limit is too low for its target ({detail}).",
    Why.PARTITIONS: "Partitions: {detail}.",
    Why.UPDATES: "Updates: {detail}.",
    Why.RETIRED: "{name} is retired. {detail}",
    Why.LOST_WRITER: "{detail}",
    Why.NO_KEYS: "It has no keys yet. An update or a trigger that names one adds it.",
    Why.FOCUS: "What follows is about {name}.",
    Why.WATCHER_FAILING: "The watcher of {name} has had no good look since {time}: {detail}",
    Why.WATCHER_NOTE: "The watcher of {name} reports: {detail}",
    Why.LINEAGE: "Lineage: {detail}",
    Why.CALENDAR_ENDS: "{detail}",
    Why.UPSTREAM_BUSY: "It waits for {name}, which has work under way.",
    Why.PARENT_MISSING: "It waits for {name}, which is missing.",
    Why.PARENT_NOT_DUE: "It waits for {name}, which does not fall due until {time}.",
    Why.PARENT_FAILED: "It waits for {name}, which failed.",
    Why.PARENT_BLOCKED: "It waits for {name}, which cannot run yet.",
    Why.AWAITS_UPDATE: "It waits for the first update to {name}.",
    Why.AWAITS_PAST: "It waits for the partition before it, {name}.",
    Why.CONDITION_HOLDS: "Holds: {detail}.",
    Why.CONDITION_OPEN: "Does not hold yet: {detail}.",
    Why.PAUSED: "{detail} is paused.",
    Why.ABSENT: "{name} is not in the definitions. The backfill goes on when it is back.",
    Why.UNFIT: "It was cancelled, as it no longer fits the definitions. {detail}",
    Why.TOO_LARGE: "It reads more partitions of {name} than one run may. Put a job with coarser "
    "partitions between the two, such as a daily roll-up.",
    Why.DEBOUNCED: "Its debounce holds it until {time}.",
    Why.BACKOFF: "A target needs it, so it is tried again at {time}.",
    Why.RETRY_DELAY: "Step {detail} is retried at {time}.",
    Why.WAITING: "Step {detail}, and runs again at {time}.",
    Why.LISTENING: "Step {detail}. It began at {time}.",
    Why.ITEMS: "Step {detail}.",
    Why.LIMIT: "It waits for room under {detail}.",
    Why.GROUP_BUSY: "It waits for the call of {detail} that is under way.",
    Why.AWAITS_NEIGHBOURS: "It waits for {name} to be ready, so that the two can share a call.",
    Why.SAME_BATCH: "It follows {name} in the same batch.",
    Why.RELEASED: "It was left out of its batch, as {name} did not succeed there.",
    Why.NOT_NEEDED: "It was left out of its batch, as nothing that it reads changed.",
    Why.POOL_FULL: "It waits for room in the pool {detail}.",
    Why.WORKERS_BUSY: "It waits for a free worker.",
    Why.ALIGNED: "A consistent join needs it to be in step with {name}.",
    Why.ALIGNING: "It waits for {name}, so that its inputs derive from one version of {detail}.",
    Why.OWN_PACE: "Its inputs derive from different versions of {detail}. It waits for the next "
    "run of {name}, which has a schedule of its own.",
    Why.FROZEN_SIDE: "Its inputs derive from different versions of {detail}, and {name} is frozen.",
    Why.HELD_STILL: "It waits for the consistent join {name}, whose inputs must not change.",
    Why.OVERTAKEN: "{name} changed during the run, which starts again on inputs that agree.",
    Why.NO_WORKER: "No worker can take it: {detail}",
    Why.NEXT_TICK: "It runs next at {time}, on the schedule {detail}.",
    Why.NEXT_DUE: "Its next partition, {detail}, falls due at {time}.",
    Why.NEXT_TARGET: "It runs next at about {time}, for the target of {name}.",
    Why.NEXT_PULL: "It runs next at {time}, when the schedule of {name} pulls it.",
    Why.NEXT_START: "After what must go before it, it starts at about {time}.",
    Why.NEXT_OTHER: "The next to start is {name}, at about {time}.",
    Why.KEPT_FREE: "It gives way to the target of {name}, which needs the room at {time}.",
    Why.ON_CHANGE: "It runs next when an input or its code changes.",
    Why.ON_DEMAND: "It runs next when a consumer needs it.",
    Why.ON_CONDITION: "It runs next when the condition {detail} holds.",
    Why.ONLY_ASKED: "It runs only when asked.",
    Why.HELD: "It stays failed until new input, new code or `headwater runs retry {id}`.",
    Why.UPDATE_HELD: "Its update waits for new code or `headwater runs retry {id}`. "
    "`headwater runs cancel {id}` gives it up.",
    Why.UPDATE_LEFT: "Nothing will start a run for that update, as after a cancelled backfill, "
    "and later updates do not take it along. `headwater run {name}` handles it.",
    Why.PASSED_OVER: "Those updates came after a newer period fell due, and wake only that one. "
    "A backfill builds this one.",
}


class Reason(Struct, frozen=True, omit_defaults=True):
    kind: Why
    name: str = ""  # the job or asset that it points at
    partition: str = ""
    time: float | None = None
    id: int = 0  # of a run or a request
    detail: str = ""

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(
            name=label(self.name, self.partition),
            time="" if self.time is None else format_time(self.time),
            id=self.id,
            detail=self.detail,
        )


def label(name: str, partition: str | None) -> str:
    return f"{name}[{partition}]" if partition else name


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
