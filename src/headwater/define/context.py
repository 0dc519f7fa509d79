"""What user code is told: about its run, the updates that it consumes, and alerts."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from headwater.define import partitions as schemes
from headwater.define.assets import Named, Reference, parse_uri
from headwater.define.items import value_of
from headwater.define.signals import Stopped
from headwater.model.errors import UsageError, suggest
from headwater.model.flow import item_name
from headwater.model.keys import parse_key
from headwater.model.partitions import Partitions
from headwater.model.periods import Kind, Periods
from headwater.model.records import AlertKind, Outcome, Update, Value
from headwater.model.times import parse_time, to_datetime, zone
from headwater.model.watch import restore_body
from headwater.model.work import Assignment

if TYPE_CHECKING:
    import logging

Reader = Callable[[Value, str, str], object]
Recorder = Callable[[Literal["read", "write"], str, str | None], None]

#: What the attempt in this process has asked to be called on a gentle stop.
stop_handlers: list[Callable[[], object]] = []

_KINDS: dict[Kind, str] = {
    "monthly": r"\d{4}-\d\d",
    "daily": r"\d{4}-\d\d-\d\d",
}


def _now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Partition:
    """A run's partition. It covers `start` up to but not including `end`, in its own zone."""

    key: str
    start: datetime | None = None  # None without time partitions
    end: datetime | None = None
    name: str | None = None  # the part of the key that comes from `Keys`

    def __str__(self) -> str:
        return self.key


_Key = str | date | Partition


@dataclass(frozen=True)
class Event:
    """An update that a run consumes."""

    id: int = 0
    asset: str = ""
    partition: str | None = None
    uri: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    time: datetime = field(default_factory=_now)
    data_version: str | None = None


@dataclass(frozen=True)
class Alert:
    """What an `@on_alert` handler receives. One that is delivered again has the same `id`."""

    kind: AlertKind
    asset: str
    partition: str | None = None
    message: str = ""
    time: datetime = field(default_factory=_now)
    run_id: int | None = None
    id: int = 0

    def __str__(self) -> str:
        return self.message or f"{self.asset}: {self.kind}"


class Context:
    """What a parameter named `context` receives. Build one by hand to test a function."""

    def __init__(
        self,
        partition: _Key | list[_Key] | None = None,
        *,
        partitions: schemes.Scheme | None = None,
        params: object = None,
        unpublished: bool = False,
        events: Iterable[Event] = (),
        previous: Any = None,
        missing: Mapping[str, Iterable[str]] | None = None,
        run_id: int = 0,
        attempt: int = 1,
        now: str | datetime | None = None,
        run_after: str | datetime | None = None,
        job: str = "test",
        log: "logging.Logger | None" = None,
        state: Any = None,
        item: int | None = None,
        failed: Iterable[str] = (),
    ) -> None:
        keys = (
            partition if isinstance(partition, list) else [] if partition is None else [partition]
        )
        #: All that this call builds, oldest first. Only a job with `batch` has several.
        self.partitions = [_partition(key, partitions) for key in keys]
        if len(keys) <= 1:
            self.partition = self.partitions[0] if keys else None
        #: An instance of the job's dataclass, or a dict if it declares none.
        self.params: Any = dict(params or {}) if isinstance(params, Mapping | None) else params
        #: True under `trigger --no-publish`. A step that writes elsewhere should then hold back.
        self.unpublished = unpublished
        self.events = list(events)
        #: By asset, the keys of the failed partitions that this run lacks.
        self.missing = {name: list(keys) for name, keys in (missing or {}).items()}
        self.run_id = run_id
        self.attempt = attempt
        self.now = _now() if now is None else to_datetime(parse_time(now))
        self.run_after = self.now if run_after is None else to_datetime(parse_time(run_after))
        self.job = self.step = job
        #: In a mapped step, the index of this item.
        self.item = item
        #: The steps of this run that have failed so far, for a step that runs in spite of them.
        self.failed = list(failed)
        self._state = state
        self._previous = previous
        self._record: Recorder | None = None
        if log:
            self.log = log

    @property
    def previous(self) -> Any:
        """The value of the partition before, or of the last success if unpartitioned; or None."""
        return self._previous

    @property
    def state(self) -> Any:
        """What the step last gave to `Wait`, or None."""
        return self._state

    def on_stop(self, handler: Callable[[], object]) -> None:
        """Have a cancel or a timeout call this on another thread, and not raise `Stopped`."""

    @cached_property
    def log(self) -> "logging.Logger":
        return job_logger(self.job)

    def record_read(self, asset: Reference, partition: object = None) -> None:
        """Tell lineage of a read that it cannot see, such as one by another program."""
        self._note("read", asset, partition)

    def record_write(self, asset: Reference, partition: object = None) -> None:
        """Tell lineage of a write that it cannot see. This records no update."""
        self._note("write", asset, partition)

    def _note(self, kind: Literal["read", "write"], asset: Any, partition: object) -> None:
        name = asset.name if isinstance(asset, Named) else parse_uri(asset)
        if self._record:
            self._record(kind, name, None if partition is None else str(partition))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name == "partition" and len(vars(self).get("partitions", ())) > 1:
                raise AttributeError(
                    f"This call builds {len(self.partitions):,} partitions, as its job has batch=. "
                    "Use context.partitions, a list."
                )
            known = [each for each in dir(self) if not each.startswith("_")]
            if name in known:  # a property raised AttributeError; let that one be seen
                return object.__getattribute__(self, name)
            raise AttributeError(f"The context has no {name!r}.{suggest(name, known)}")


class RunContext(Context):
    """The context of a real attempt. Stored values are read only if they are asked for."""

    def __init__(
        self, assignment: Assignment, scheme: Partitions, read: Reader, record: Recorder | None
    ) -> None:
        keys = (each.partition for each in assignment.members or [assignment])
        super().__init__(
            [describe(scheme, key) for key in keys if key and scheme],
            params=assignment.params and unshared(assignment.params),
            unpublished=assignment.unpublished,
            events=map(event_of, assignment.events),
            missing=assignment.missing,
            run_id=assignment.run,
            attempt=assignment.number,
            now=to_datetime(assignment.now),
            run_after=to_datetime(assignment.run_after),
            job=assignment.job,
            item=assignment.item,
            failed=(name for name, end in assignment.outcomes.items() if end is Outcome.FAILED),
        )
        self.step = assignment.step
        self._assignment = assignment
        self._scheme = scheme
        self._read = read
        self._record = record

    @cached_property
    def previous(self) -> Any:
        return self._previous_of(self.step)

    def _previous_of(self, step: str) -> Any:
        own = self.partitions[0].key if self.partitions else None
        key = own and (self._scheme.previous(own) or own)  # keys without periods have no order
        value = self._assignment.previous.get(step)
        return value and self._read(value, step, key or "")

    @cached_property
    def state(self) -> Any:
        return self._load(self._assignment.state, f"the state of {self.step}")

    def on_stop(self, handler: Callable[[], object]) -> None:
        if self._assignment.last_call:
            handler()
            raise Stopped
        if self._assignment.grace_seconds is None:
            raise UsageError(
                f"{self.step!r} calls context.on_stop, and would be killed with no time for it. "
                'Give it a grace period, as in grace="30s".'
            )
        stop_handlers.append(handler)

    @cached_property
    def _element(self) -> Any:
        """This item's entry of the list that its step is mapped over."""
        part, index = self._assignment.part, self._assignment.item
        assert part is not None and index is not None
        return self._load(part.value, f"the items of {self.step}")[index - part.first]

    def _result_of(self, step: str) -> Any:
        if step in self._assignment.items:
            return list(map(value_of, self._items_of(step)))
        return self._load(self._assignment.results.get(step), step)

    def _items_of(self, step: str) -> list[Any]:
        values = enumerate(self._assignment.items[step])
        return [self._load(value, item_name(step, index)) for index, value in values]

    def _load(self, value: Value | None, step: str) -> Any:
        return value and self._read(value, step, self._assignment.partition or "")


def unshared(value: Any) -> Any:
    """Return a copy for one attempt to change, or the value itself where it cannot be copied."""
    try:
        return deepcopy(value)
    except Exception:  # such as a client among a DAG's params, which spares the others
        return (
            {key: unshared(each) for key, each in value.items()} if type(value) is dict else value
        )


def event_of(update: Update) -> Event:
    extra = restore_body(unshared(update.extra) if update.extra else {})
    time = to_datetime(update.time)
    return Event(
        update.id, update.asset, update.key or None, update.uri, extra, time, update.data_version
    )


def job_logger(name: str) -> "logging.Logger":
    import logging

    logger = logging.getLogger(f"job.{name}")
    if not logger.level and not logger.isEnabledFor(logging.INFO):
        logger.setLevel(logging.INFO)
    return logger


def describe(scheme: Partitions, key: str) -> Partition:
    parts = scheme.describe(key)
    if not scheme.periods or parts.start is None or parts.end is None:
        return Partition(key, name=parts.name)
    tz = zone(scheme.periods.tz)
    start, end = (datetime.fromtimestamp(time, tz) for time in (parts.start, parts.end))
    return Partition(key, start, end, parts.name)


def _partition(key: _Key, partitions: schemes.Scheme | None) -> Partition:
    if isinstance(key, Partition):
        return key
    if partitions is None:
        return _guess(key)
    scheme = schemes.compiled(partitions)
    return describe(scheme, parse_key(scheme, key))


def _guess(given: str | date) -> Partition:
    """Tell from a key's shape what it covers, for a test that names no scheme. Days are UTC's."""
    key = given.isoformat() if isinstance(given, date) else str(given)
    period, crossed, name = key.partition("|")
    if re.match(r"\d{4}-\d\d-\d\dT", period):
        start = to_datetime(parse_time(period))
        start = start.astimezone(datetime.fromisoformat(period).tzinfo or UTC)
        return Partition(key, start, start + timedelta(hours=1), name or None)
    kind = next((kind for kind, shape in _KINDS.items() if re.fullmatch(shape, period)), None)
    periods = kind and Periods(kind, parse_time("1900-01-01"))
    scheme = Partitions(periods, growing=bool(crossed) or not kind)
    return describe(scheme, parse_key(scheme, key))
