"""News from outside: updates, the health of watchers, and data that people adopt."""

import msgspec

from headwater.model.commands import (
    MAX_EXTRA_BYTES,
    MAX_RANGE_SLOTS,
    Mark,
    NewUpdate,
    RecordUpdates,
    Reply,
)
from headwater.model.errors import UsageError
from headwater.model.facts import WatcherHealth
from headwater.model.keys import parse_key, parse_range
from headwater.model.names import redact
from headwater.model.reasons import Reason, Why
from headwater.model.records import RunState, Update
from headwater.model.topology import AssetNode, JobNode, Topology
from headwater.model.watch import watcher_ids
from headwater.plan.agenda import Agenda
from headwater.plan.changes import missed
from headwater.plan.changes.carry import carry
from headwater.plan.changes.versions import Versions, can_be_checked
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.memory import incidents
from headwater.plan.memory.completion import complete_unrun
from headwater.plan.rules.relations import Relations


class Intake:
    def __init__(
        self,
        topology: Topology,
        relations: Relations,
        waking: Waking,
        agenda: Agenda,
        versions: Versions,
    ) -> None:
        self._topology = topology
        self._relations = relations
        self._state = relations.state
        self._waking = waking
        self._agenda = agenda
        self._versions = versions

    def record(self, command: RecordUpdates) -> Reply:
        checked = [(news, *self._place(news)) for news in command.updates]
        stored = []
        for news, asset, keys in checked:
            if news.receipt is not None and self._state.has_receipt(asset.name, news.receipt):
                continue
            receipt = news.receipt
            for key in keys:
                if update := self._store(asset, key, news, receipt):
                    stored.append(update.id)
                    receipt = None  # the first update carries it for all
        if command.cursor is not None:
            self._state.changes.cursors.append(command.cursor)
        return Reply(updates=tuple(stored))

    def report(self, health: WatcherHealth) -> Reply:
        state, asset = self._state, self._topology.asset(health.asset)
        if health.watcher not in watcher_ids(asset.asset):
            return Reply()  # sent just before a reload removed the watcher
        before = state.watchers.get(asset.name, {}).get(health.watcher)
        if health.last_good is None:
            health.last_good = before.last_good if before and before.error else state.now
        was_missed = (before and before.missed) or {}
        if health.missed is None:
            health.missed = was_missed
        state.save(health)
        missed.report(state, health, was_missed)
        since = self._relations.failing_since(asset)
        if since is None:
            incidents.end(state, "watcher", asset.name, "")
        elif health.error:
            reason = Reason(Why.WATCHER_FAILING, asset.name, time=since, detail=health.error)
            incidents.begin(state, "watcher", asset.name, "", str(reason))
        if health.error or (before and before.error):
            for node in (arrow.reader for arrow in asset.readers):
                for key in self._relations.newest(node):
                    if since is None:
                        self._agenda.eased[node, key] = None
                    else:
                        self._agenda.lagging[node, key] = since
        return Reply()

    def mark(self, command: Mark) -> Reply:
        state, topology = self._state, self._topology
        node = topology.jobs.get(command.name)
        asset = topology.asset(command.name) if node is None else None
        node = node or (asset.owner if asset else None)
        subject = node or asset
        assert subject is not None
        keys = [""]
        if subject.partitions:
            names = self._relations.names(node) if node else state.names(subject.name)
            keys = parse_range(
                subject.partitions, command.first, command.last, state.now, names,
                limit=MAX_RANGE_SLOTS // max(len(node.outputs) if node else 1, 1),
            )  # fmt: skip
        elif command.first or command.last:
            raise UsageError(f"{subject.name} has no partitions, so give no range.", "from")
        if isinstance(subject, JobNode):
            return Reply(count=sum(self._adopt(subject, key) for key in keys))
        found = NewUpdate(subject.name, history=True)
        for key in keys if state.incidents else ():
            if state.head(subject, key) is None:
                incidents.end(state, "overdue", subject.name, key, incidents.MARKED)
        return Reply(count=sum(self._store(subject, key, found) is not None for key in keys))

    def carry(self, job: str) -> Reply:
        node = self._topology.job(job)
        count = sum(self._adopt(node, key) for key in carry(self._state, node).keys)
        if notice := self._state.notices.get(f"scheme:{node.name}"):
            self._state.drop(notice)
        return Reply(count=count)

    def _adopt(self, node: JobNode, key: str) -> bool:
        state, slot = self._state, self._state.slot(node, key)
        current = slot.complete and not slot.pending and slot.code_version == node.job.code_version
        if state.live(node, key) or (current and slot.outcome is RunState.SUCCEEDED):
            return False
        if any(key in state.reviews.blocking.of(asset) for asset in node.outputs):
            return False  # a refused version is accepted, with a reason, and not adopted
        failed = slot.outcome is RunState.FAILED
        for asset in node.outputs:
            found = NewUpdate(asset.name, history=True)
            if asset.scheme == node.scheme and self._store(asset, key, found) and failed:
                self._waking.gap_adopted(asset, key)
        complete_unrun(state, node, slot, empty=False)
        if failed:
            self._waking.gap_changed((node, key))
        self._agenda.touched[node.name, key] = None
        self._agenda.eased[node, key] = None
        self._agenda.woken.setdefault((node, key), 0)  # so that its wake is withdrawn
        return True

    def _place(self, news: NewUpdate) -> tuple[AssetNode, list[str]]:
        """Check an update, and return its asset and the keys that it changes."""
        asset = self._topology.asset(news.asset)
        partitions, state = asset.partitions, self._state
        if news.extra and (size := len(msgspec.json.encode(news.extra))) > MAX_EXTRA_BYTES:
            raise UsageError(
                f"The extra is {size:,} bytes and the limit is {MAX_EXTRA_BYTES:,}. "
                "Store the data elsewhere and pass its address.",
                "extra",
            )
        if news.partition is not None and (partitions or news.partition):
            if not partitions:
                raise UsageError(f"{asset.name} has no partitions, so name none.", "partition")
            return asset, [parse_key(partitions, news.partition)]
        if not partitions:
            return asset, [""]
        newest = partitions.periods.newest_due(state.now) if partitions.periods else None
        if news.partitions_unknown:
            return asset, sorted((head.key for head in state.heads(asset)), key=partitions.order)
        example = partitions.keys([] if newest is None else [newest], ["key"])[:1]
        raise UsageError(
            f"{asset.name} is partitioned, so name the partition that changed"
            + (f", such as {example[0]!r}." if example else "."),
            "partition",
        )

    def _store(
        self, asset: AssetNode, key: str, news: NewUpdate, receipt: str | None = None
    ) -> Update | None:
        state, head, version = self._state, self._state.head(asset, key), news.data_version
        checked = bool(asset.asset.checks)
        if checked and news.history and key in state.reviews.all.of(asset):
            return None
        if (not news.history or head is None) and (news.history or not checked):
            incidents.end(state, "overdue", asset.name, key)
        if head is not None and (
            news.history or (version and version == head.data_version and not checked)
        ):
            return None
        update = Update(
            state.new_root(), asset.name, asset.scheme, key, state.now,
            # A change made by hand to a stored asset leaves its stored value in place.
            value=head.value if head else None,
            data_version=version, uri=news.uri and redact(news.uri), extra=news.extra,
            history=news.history, receipt=receipt,
        )  # fmt: skip
        if checked and not news.history:
            return self._versions.arrives(asset, update)
        self._waking.publish(asset, update, Change(state.now, update.id))
        if checked and can_be_checked(asset, update):  # its readers wait for that
            self._versions.recheck(asset, key, (check.name for check in asset.asset.checks))
        return update
