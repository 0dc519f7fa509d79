"""What verdicts do to a version: it is published, refused, or made to wait for them.

A version of an asset with checks reaches `Waking.publish` only by way of this module, in the same
pass that stores the verdicts on it. So no crash can leave one published and unchecked.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from headwater.model.facts import Review, Unchecked
from headwater.model.reasons import Reason, Why
from headwater.model.records import CheckRecord, Run, Update, Verdict
from headwater.model.topology import AssetNode
from headwater.model.work import Produced
from headwater.plan.agenda import Agenda
from headwater.plan.changes import check_alerts
from headwater.plan.changes.waking import Change, Waking
from headwater.plan.changes.withholding import withhold_input
from headwater.plan.memory import incidents
from headwater.plan.rules.freshness import earliest
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.holds import Hold, absorbed_since
from headwater.plan.rules.relations import Relations

# Updates that keep coming faster than they are checked make readers wait for no longer than this.
PATIENCE_SECONDS = 300.0


class Versions:
    def __init__(self, relations: Relations, waking: Waking, agenda: Agenda) -> None:
        self._relations = relations
        self._state = relations.state
        self._reviews = relations.state.reviews
        self._waking = waking
        self._agenda = agenda
        #: Told of a partition that is held, and of one that is released, with what it published.
        self.on_held: Callable[[AssetNode, str], None] = lambda *_: None
        self.on_released: Callable[[AssetNode, str, Sequence[Update]], None] = lambda *_: None

    def review(self, asset: AssetNode, key: str) -> Review:
        found = self._reviews.all.of(asset).get(key)
        return found or Review(asset.name, asset.scheme, key, self._state.now)

    def passes(self, asset: AssetNode, run: Run, output: Produced) -> bool:
        """Take in what a run has made. Returns whether its maker may publish it."""
        state, review = self._state, self.review(asset, output.key)
        update = Update(
            state.next("position"), asset.name, asset.scheme, output.key, state.now,
            run.id, output.value, output.data_version, extra=output.extra,
        )  # fmt: skip
        if self._reviews.has_unchecked(review) or not is_judged(asset, output):
            self.enqueue(asset, update)
            return False
        blocked = any(verdict.blocks for verdict in output.verdicts)
        self.conclude(
            asset, replace(review, failed=(), due=()), output.verdicts, (update,) * blocked, run
        )
        return not blocked

    def arrives(self, asset: AssetNode, update: Update) -> Update | None:
        """Store an update from outside, unless it repeats the version before it."""
        review = self.review(asset, update.key)
        waiting = self._reviews.unchecked(review) if update.data_version else []
        # After a failure the same version is news, since the data may have been put right.
        last = (
            waiting[-1]
            if waiting
            else None
            if review.blocks
            else self._state.head(asset, update.key)
        )
        if last and update.data_version and update.data_version == last.data_version:
            return None
        self.enqueue(asset, update)
        return update

    def enqueue(self, asset: AssetNode, update: Update) -> None:
        if asset.partitions.growing:
            self._state.learn(asset.name, asset.partitions.split(update.key)[1])
        self._state.save(Unchecked(update))
        review = self.review(asset, update.key)
        self.save(asset, review if review.withholds else replace(review, since=update.time))

    def recheck(self, asset: AssetNode, key: str, names: Iterable[str]) -> None:
        """Have checks run on the newest version. What one under way finds is out of date."""
        review = self.review(asset, key)
        due = tuple(dict.fromkeys((*review.due, *names)))
        self.save(asset, replace(review, due=due, run=None, taken=()))

    def conclude(
        self,
        asset: AssetNode,
        review: Review,
        verdicts: Sequence[Verdict],
        version: Sequence[Update],
        run: Run,
    ) -> None:
        """Store verdicts on a version that is not published, or with none given on the head.

        The failures of `review` stand, unless a verdict replaces them.
        """
        names = {verdict.check for verdict in verdicts}
        others = {check.name for check in asset.asset.checks} - names
        failed = [each for each in review.failed if each.check in others]
        failed += [each for each in verdicts if not each.passed]
        for verdict in verdicts:
            self._record(review, verdict, run.id)
        for update in version if any(each.blocks for each in failed) else ():
            if update.receipt is not None:
                self._record(review, verdicts[0], run.id, receipt=update.receipt)
                self._state.note_receipt(asset.name, update.receipt)
        due = tuple(name for name in review.due if name in others)
        review = replace(review, failed=tuple(failed), due=due, position=run.position)
        self._settle(asset, review, version, run.id, "passes its checks again")

    def accept(self, asset: AssetNode, review: Review, reason: str) -> None:
        for verdict in review.failed:
            self._record(review, verdict, None, accepted=reason)
        words = f"was accepted although it failed its checks: {reason}"
        self._settle(asset, replace(review, failed=()), review.refused, None, words)

    def forget_checks(self, asset: AssetNode, review: Review) -> None:
        """Go on as if the checks that are no longer defined had never been."""
        names = {check.name for check in asset.asset.checks}
        failed = tuple(each for each in review.failed if each.check in names)
        due = tuple(name for name in review.due if name in names)
        version = list(review.refused)
        for update in () if names else self._reviews.unchecked(review):
            self._state.drop(Unchecked(update))
            version.append(update)
        words = "no longer has the check that it failed"
        self._settle(asset, replace(review, failed=failed, due=due), version, None, words)

    def save(self, asset: AssetNode, review: Review) -> None:
        state, busy = self._state, self._reviews.has_work(review)
        opened = earliest(review.opened, state.now) if busy else None
        head = state.head(asset, review.key) if busy else None
        streams = (
            head is not None and not review.due and head.time > (opened or 0) + PATIENCE_SECONDS
        )
        blocking = any(check.severity == "error" for check in asset.asset.checks)
        awaited = busy and not streams and (blocking or head is None)
        before, unchecked = self.review(asset, review.key), self._reviews.has_unchecked(review)
        after = replace(review, opened=opened, awaited=awaited, unchecked=awaited and unchecked)
        if after.withholds != before.withholds:
            self._tell_targets(asset, after)
        if busy or review.failed:
            state.save(after)
        elif review.key in self._reviews.all.of(asset):
            state.drop(review)
        self._agenda.touched[asset.name, review.key] = None
        if asset.owner is not None:  # whose lag and staleness follow from the review
            state.note_change(asset.owner.name)
        if review.opened is not None and not busy:  # a build may have waited for this
            builds = (r.id for r in state.requests.values() if r.kind == "build")
            self._agenda.requests.update(dict.fromkeys(builds))

    def _tell_targets(self, asset: AssetNode, review: Review) -> None:
        agenda = self._agenda
        if any(arrow.reader.feeds_target for arrow in asset.readers) or (
            asset.owner and asset.owner.feeds_target
        ):
            for ref in self._relations.holds.withheld.reached_from(Hold(asset, review.key)):
                if ref[0].feeds_target and review.withholds:
                    agenda.lagging[ref] = earliest(agenda.lagging.get(ref), review.since)
                elif ref[0].feeds_target:
                    agenda.eased[ref] = None

    def _settle(
        self,
        asset: AssetNode,
        review: Review,
        version: Sequence[Update],
        run: int | None,
        words: str,
    ) -> None:
        state, key = self._state, review.key
        before = self.review(asset, key)
        since = before.since if before.blocks else min((u.time for u in version), default=state.now)
        if not review.blocks and self._keeps_value(asset, before):
            assert asset.owner is not None
            made = Reason(Why.UPDATED, asset.name, key, before.refused[-1].time)
            withhold_input(state, (asset.owner, key), made)
            version = [update for update in version if update not in before.refused]
        for update in () if review.blocks else version:
            self._publish(asset, update, min(since, update.time))
        refused = tuple(version) if review.blocks else ()
        self.save(asset, replace(review, since=since, refused=refused, run=None, taken=()))
        if (version or before.refused) and asset.owner and asset.owner.feeds_target:
            self._agenda.eased[asset.owner, key] = None
        if not asset.partitions.is_retired(review.key):
            check_alerts.report(state, before, review, run, words)
        if review.blocks:
            self.on_held(asset, key)
        elif before.blocks:
            self.on_released(asset, key, version)

    def _keeps_value(self, asset: AssetNode, review: Review) -> bool:
        """Whether a freeze keeps out the version that checks had refused.

        It does not keep out one that has only waited for them, as a run that is under way ends as
        it would have. Nor one whose run was the first success, without which there is no value.
        """
        state, node, key = self._state, asset.owner, review.key
        if node is None or not any(update.run for update in review.refused):
            return False
        first = state.slot(node, key).complete and state.head(asset, key) is None
        return is_frozen(state, node, key) and not first

    def _publish(self, asset: AssetNode, update: Update, time: float) -> None:
        """It takes a new position, as the runs that began while it waited have not read it."""
        state, head = self._state, self._state.head(asset, update.key)
        incidents.end(state, "overdue", asset.name, update.key)
        if not (head and update.data_version and update.data_version == head.data_version):
            if asset.owner is not None and not asset.owner.boundary:
                time = min(time, absorbed_since(state, asset.owner, update))
            update = replace(update, id=state.new_root(), time=state.now)
            self._waking.publish(asset, update, Change(time, update.id))

    def _record(
        self,
        review: Review,
        verdict: Verdict,
        run: int | None,
        *,
        accepted: str | None = None,
        receipt: str | None = None,
    ) -> None:
        state, place = self._state, (review.asset, review.scheme, review.key)
        record = CheckRecord(
            state.next("check"), *place, state.now, verdict, run, accepted, receipt
        )
        state.changes.checks.append(record)


def is_judged(asset: AssetNode, output: Produced) -> bool:
    """Whether an output has the verdicts of today's checks, which a reload may have changed."""
    given = {(verdict.check, verdict.version) for verdict in output.verdicts}
    return given == {(check.name, check.version) for check in asset.asset.checks}


def can_be_checked(asset: AssetNode, head: Update) -> bool:
    """A partition that a person has marked may have neither a value nor a place to look at."""
    return bool(not head.history or head.value or head.uri or asset.asset.uri)
