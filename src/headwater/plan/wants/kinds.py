"""How each kind of request behaves. Other modules ask this table instead of testing a name."""

from dataclasses import dataclass
from enum import Enum, auto

from headwater.model.records import RequestKind
from headwater.plan.rules.inputs import ON_SCHEDULE, STRICT, Tolerance


class Upstream(Enum):
    """Which slots upstream a request builds, beside those that it names."""

    NOTHING = auto()
    MISSING = auto()  # parents that have never been built
    NEEDED = auto()  # those and the stale or failed, but it takes a built boundary as it is
    EVERYTHING = auto()  # through boundaries too, with the sources of whatever is late
    PULLED = auto()  # what has yet to absorb a change older than the request's threshold


class Awaits(Enum):
    """Which work of others, caused before it, a want lets finish first."""

    NOTHING = auto()
    CASCADES = auto()  # only that of parents which read `Previous()`
    PARENTS = auto()
    ARRIVING = auto()  # also work further up that will come down through eager jobs
    ANCESTORS = auto()  # any work upstream


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    upstream: Upstream
    awaits: Awaits
    tolerance: Tolerance
    #: It runs the slots that it names once, stale or not. A newer tick of its cron replaces it.
    from_cron: bool = False
    #: It names a range of history, which may be huge. Its runs are paced and give way to others.
    bulk: bool = False
    #: When nothing that is left can move, it fails. Otherwise it waits for that to change.
    fails_when_blocked: bool = False
    #: When its wants are done it looks for more, since what it built may call for new partitions.
    looks_again: bool = False
    #: A run of it that meets a damaged value goes again once that value is rebuilt.
    outlasts_repair: bool = True
    #: It starts only when those before it that name one of its slots are over.
    in_turn: bool = False


#: Wants that belong to no request: a woken slot's own, and those of the parents that it pulls.
WAKE = Kind(Upstream.MISSING, Awaits.ARRIVING, STRICT, outlasts_repair=False)
#: A backfill's want of a slot that its runs wake. It asks of its inputs what a wake does.
FOLLOWER = Kind(Upstream.NOTHING, Awaits.PARENTS, STRICT, bulk=True, outlasts_repair=False)

#: Wants of the slots that a consistent join has rebuilt. Its round decides their order.
#: They await nothing, since what they awaited might be a run that the round holds back.
ALIGNING = Kind(Upstream.NOTHING, Awaits.NOTHING, ON_SCHEDULE, outlasts_repair=False)

KINDS: dict[RequestKind, Kind] = {
    "trigger": Kind(
        Upstream.MISSING,
        Awaits.PARENTS,
        Tolerance(unannounced=True, last_good=True),
        fails_when_blocked=True,
    ),
    "build": Kind(
        Upstream.EVERYTHING, Awaits.PARENTS, ON_SCHEDULE, fails_when_blocked=True, looks_again=True
    ),
    "launch": Kind(Upstream.MISSING, Awaits.PARENTS, ON_SCHEDULE, in_turn=True),
    "backfill": Kind(Upstream.NEEDED, Awaits.PARENTS, ON_SCHEDULE, bulk=True),
    "tick": Kind(Upstream.PULLED, Awaits.ARRIVING, ON_SCHEDULE, from_cron=True),
    "schedule": Kind(Upstream.NOTHING, Awaits.ANCESTORS, ON_SCHEDULE, from_cron=True),
    # A target has pulled all that it needs and has no time for the rest, but it cannot know how far
    # a cascade will go. If a pull comes to nothing, the target plans another.
    "target": Kind(
        Upstream.PULLED, Awaits.CASCADES, STRICT, fails_when_blocked=True, outlasts_repair=False
    ),
}
