"""Runs that check a stored version: an update from outside, or what a new check has yet to see."""

from collections.abc import Callable, Iterable
from itertools import islice, takewhile

from msgspec.structs import replace

from headwater.model.commands import Accept, Reply
from headwater.model.errors import UsageError
from headwater.model.facts import Checked, Progress, Review, Unchecked
from headwater.model.graph import Check
from headwater.model.keys import parse_key
from headwater.model.mapping import Mapping
from headwater.model.reasons import Reason, Why, label
from headwater.model.records import Failure, Run, RunState, Update, Verdict
from headwater.model.topology import AssetNode, JobNode, Topology, checker_name
from headwater.model.work import Produced
from headwater.plan.changes.check_alerts import describe, report
from headwater.plan.changes.versions import Versions, can_be_checked, is_judged
from headwater.plan.checking.makers import Makers
from headwater.plan.memory.state import State
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.running.runs import Runs
from headwater.plan.wants.demand import Order
from headwater.plan.wants.holding import Holding

MAX_REASON_LENGTH = 1_000
_LIVE_RUNS = 32  # of one asset's checker. The rest wait as reviews, which cost no run
_UPDATES_OF_A_RUN = 1_000


class Checkers:
    """With `runs` None it only works out what a load would mean."""

    def __init__(
        self,
        topology: Topology,
        state: State,
        versions: Versions,
        makers: Makers,
        holding: Holding,
        runs: Runs | None,
    ) -> None:
        self._topology = topology
        self._state = state
        self._reviews = state.reviews
        self._versions = versions
        self._makers = makers
        self._holding = holding
        self._runs = runs
        # The partitions that need a run: those with new updates, and those to check again.
        self._lines: dict[AssetNode, tuple[dict[str, None], dict[str, None]]] = {}
        self._live: dict[AssetNode, set[int]] = {}
        self._comparing: dict[str, list[AssetNode]] = {}  # by what their checks read
        for asset in topology.checked:
            self._lines[asset], self._live[asset] = ({}, {}), set()
            for other in asset.compared:
                self._comparing.setdefault(other.name, []).append(asset)

    def load(self) -> None:
        """Compare each asset's checks with those that it had."""
        state, assets = self._state, self._topology.assets
        earlier = (assets[name] for name, _ in self._reviews.checked if name in assets)
        for asset in dict.fromkeys((*self._topology.checked, *earlier)):
            known = self._reviews.checked.get((asset.name, asset.scheme))
            before = known.versions if known else {}
            versions = {check.name: check.version for check in asset.asset.checks}
            if versions and (checker_name(asset.name), "") not in state.progress:
                state.save(Progress(checker_name(asset.name), "", state.now))
            for review in self._reviews.all.of(asset).values() if versions == before else ():
                if review.failed and (not review.key or asset.partitions.has(review.key)):
                    report(state, review, review, None, "")  # its alert ended while it was away
            if versions != before:
                state.save(Checked(asset.name, asset.scheme, versions))
                if changed := [name for name in versions if versions[name] != before.get(name)]:
                    self._recheck_all(asset, changed)
            for review in list(self._reviews.all.of(asset).values()):
                names = {*review.due, *(verdict.check for verdict in review.failed)}
                # A key that has returned may name checks that were removed while it was away.
                outdated = versions != before or not versions or not names <= versions.keys()
                # A refused version stays so until each new check has seen it.
                awaited = review.refused and any(name in versions for name in review.due)
                if outdated and not awaited and not _is_away(asset, review.key):
                    self._versions.forget_checks(asset, review)

    def _recheck_all(self, asset: AssetNode, names: list[str]) -> None:
        heads = (head for head in self._state.all_heads(asset) if _may_count(asset, head.key))
        keys = [head.key for head in heads if can_be_checked(asset, head)]
        keys += [review.key for review in self._reviews.all.of(asset).values() if review.refused]
        for key in dict.fromkeys(keys):
            self._versions.recheck(asset, key, names)

    def restore(self) -> None:
        for asset in self._topology.checked:
            reviews = self._reviews.all.of(asset)
            keys = [key for key in reviews if _may_count(asset, key)]
            for key in sorted(keys, key=asset.partitions.order, reverse=True):
                self._line_up(asset, reviews[key])
            self._start(asset)

    def touched(self, place: tuple[str, str]) -> None:
        for comparing in self._comparing.get(place[0], ()):
            for review in list(self._reviews.all.of(comparing).values()):
                self._recheck_if_outdated(comparing, review)
        if (asset := self._topology.assets.get(place[0])) is not None and asset.asset.checks:
            if place[1] in self._reviews.all.of(asset):
                self._recheck_if_outdated(asset, self._versions.review(asset, place[1]))
                self._line_up(asset, self._versions.review(asset, place[1]))
            self._start(asset)
            if place[1] in self._reviews.blocking.of(asset):
                self._withdraw_held()

    def against_start(self, node: JobNode, run: Run) -> Reason | None:
        if run.ad_hoc or not self._topology.checked:
            return None
        return self._holding.against_start((node, run.key), asked=run.asked)

    def refusal(self, node: JobNode, outputs: Iterable[Produced]) -> Failure | None:
        """The failure that an attempt's verdicts amount to."""
        for output in outputs if self._topology.checked else ():
            if blocking := [verdict for verdict in output.verdicts if verdict.blocks]:
                asset = self._topology.assets.get(output.asset)
                if node.checks or (asset is not None and is_judged(asset, output)):
                    message = describe(output.asset, output.key, blocking)
                    return Failure("check", message, final=True)
        return None

    def reported(self, asset: AssetNode, run: Run, outputs: Iterable[Produced]) -> None:
        found = {verdict.check: verdict for output in outputs for verdict in output.verdicts}
        self._conclude(asset, run, found, "The worker that ran it has other definitions.")

    def prevented(self, run: Run, outputs: Iterable[Produced]) -> None:
        """Checks kept a version from being made. They hold what is there, and refuse nothing."""
        for output in outputs:
            asset = self._topology.assets.get(output.asset)
            today = {(c.name, c.version) for c in asset.asset.checks} if asset else set()
            verdicts = [each for each in output.verdicts if (each.check, each.version) in today]
            if asset is not None and verdicts:
                review = self._versions.review(asset, output.key)
                self._versions.conclude(asset, review, verdicts, review.refused, run)

    def ended(self, node: JobNode, run: Run) -> None:
        if node.checks is None:
            if self._topology.checked and not run.ad_hoc:
                self._makers.ran(node, run.key)
            return
        # A check that crashed or was stopped has not passed.
        ending = "was cancelled." if run.state is RunState.CANCELLED else f"failed: {run.error}"
        self._conclude(node.checks, run, {}, f"Its run {ending}")
        self._live[node.checks].discard(run.id)
        self._start(node.checks)

    def retry(self, asset: AssetNode, run: Run, order: Callable[[], Order]) -> Reply:
        """Run the failing checks of a partition again, for a request that `order` opens."""
        review = self._versions.review(asset, run.key)
        if not review.failed or _is_away(asset, run.key):
            raise UsageError(f"No check of {label(asset.name, run.key)} is failing.", "run")
        self._versions.recheck(asset, run.key, (verdict.check for verdict in review.failed))
        self._begin(asset, self._versions.review(asset, run.key), opened := order())
        return Reply(request=opened.request.id)

    def accept(self, command: Accept) -> Reply:
        asset, reason = self._topology.asset(command.asset), " ".join(command.reason.split())
        if not 0 < len(reason) <= MAX_REASON_LENGTH:
            raise UsageError(
                f"Say why it is accepted, in at most {MAX_REASON_LENGTH:,} characters.", "reason"
            )
        held = self._reviews.blocking.of(asset)
        if command.partition is None and asset.partitions:
            example = f", such as {next(iter(held))!r}" if held else ""
            raise UsageError(f"{asset.name} is partitioned, so name one{example}.", "partition")
        if command.partition and not asset.partitions:
            raise UsageError(f"{asset.name} has no partitions, so name none.", "partition")
        key = parse_key(asset.partitions, command.partition) if asset.partitions else ""
        if key not in held:
            raise UsageError(
                f"No check holds back {label(asset.name, key)}, so there is nothing to accept. "
                f"See `headwater quality {asset.name}`.",
                "asset",
            )
        makers = {update.run for update in held[key].refused} & self._state.runs.keys()
        live = self._state.live(asset.owner, key) if asset.owner else None
        if busy := live.id if live else next(iter(makers), None):
            raise UsageError(
                f"Run {busy}, which writes it, is under way. Wait for it to end, or cancel it.",
                "asset",
            )
        if held[key].refused and asset.owner and is_frozen(self._state, asset.owner, key):
            raise UsageError(
                f"{label(asset.name, key)} is frozen, so it keeps its value. Thaw it first.",
                "partition",
            )
        self._versions.accept(asset, held[key], reason)
        return Reply(count=1)

    def _withdraw_held(self) -> None:
        """A queued run that is held would otherwise show as queued, with others waiting for it."""
        if (runs := self._runs) is None:
            return
        for run in [run for run in self._state.runs.values() if run.started is None]:
            if (node := runs.node_of(run)) and (reason := self.against_start(node, run)):
                runs.withdraw(run, reason)

    def _recheck_if_outdated(self, asset: AssetNode, review: Review) -> None:
        """A check that failed may pass once what it compared the version with has changed."""
        if asset.compared and review.failed and not self._reviews.has_work(review):
            failed = {verdict.check for verdict in review.failed}
            checks = (check for check in asset.asset.checks if check.name in failed)
            if names := [check.name for check in checks if self._has_news(asset, check, review)]:
                self._versions.recheck(asset, review.key, names)

    def _has_news(self, asset: AssetNode, check: Check, review: Review) -> bool:
        for read in check.reads:
            other = self._topology.assets[read.asset]
            if self._state.arrivals(other).newest > review.position:
                mapping = Mapping(asset.partitions, other.partitions, read.window)
                keys = mapping.parents(review.key, self._state.names(other.name))
                heads = (self._state.head(other, key) for key in keys or ())
                if keys is None or any(head and head.id > review.position for head in heads):
                    return True
        return False

    def _line_up(self, asset: AssetNode, review: Review) -> None:
        if review.run in self._state.runs:
            self._live[asset].add(review.run or 0)
        elif self._reviews.has_work(review) and not _is_away(asset, review.key):
            self._lines[asset][not self._reviews.has_unchecked(review)][review.key] = None

    def _start(self, asset: AssetNode) -> None:
        for line in self._lines[asset] if self._runs else ():
            while line and len(self._live[asset]) < _LIVE_RUNS:
                del line[key := next(iter(line))]
                review = self._versions.review(asset, key)
                if self._reviews.has_work(review) and review.run not in self._state.runs:
                    self._begin(asset, review)

    def _begin(self, asset: AssetNode, review: Review, order: Order | None = None) -> None:
        assert self._runs is not None
        taken = _alike(asset, self._reviews.unchecked(review))
        cause = Reason(Why.CHECK_UPDATE if taken else Why.CHECK_AGAIN, asset.name, review.key)
        node = self._topology.jobs[checker_name(asset.name)]
        run = self._runs.create_for_checks(
            node, review.key, cause, order, filling=not (taken or order)
        )
        self._live[asset].add(run.id)
        self._state.save(replace(review, run=run.id, taken=tuple(update.id for update in taken)))
        self._runs.advance(run)

    def _conclude(
        self, asset: AssetNode, run: Run, found: dict[str, Verdict], otherwise: str
    ) -> None:
        review = self._versions.review(asset, run.key)
        if review.run != run.id:
            return  # a newer version, or a newer check, has taken its place
        if _is_away(asset, run.key):
            self._versions.save(asset, replace(review, run=None, taken=()))
            return
        version, names = list(review.refused), review.due
        if review.taken:
            version = self._reviews.unchecked(review)[: len(review.taken)]
            names = tuple(check.name for check in asset.asset.checks)
            for update in version:
                self._state.drop(Unchecked(update))
        verdicts = [
            _as_of(
                check, found.get(check.name) or Verdict(check.name, "", False, message=otherwise)
            )
            for check in asset.asset.checks
            if check.name in names
        ]
        self._versions.conclude(asset, review, verdicts, version, run)


def _may_count(asset: AssetNode, key: str) -> bool:
    """Whether an asset has a partition, or would once its key is reinstated."""
    return not key or asset.partitions.has(key) or asset.partitions.is_retired(key)


def _is_away(asset: AssetNode, key: str) -> bool:
    """Whether a partition's slot is outside its job for now, so that its checks must wait.

    Updates from outside are checked all the same, or they would pile up.
    """
    return bool(key) and asset.owner is not None and not asset.partitions.has(key)


def _as_of(check: Check, verdict: Verdict) -> Verdict:
    """A verdict of today's check has its own severity. One of an earlier version takes today's."""
    if verdict.version == check.version:
        return verdict
    return replace(verdict, version=check.version, severity=check.severity)


def _alike(asset: AssetNode, waiting: list[Update]) -> list[Update]:
    """The oldest updates, as many as the checks could not tell apart."""
    if any(check.takes_context for check in asset.asset.checks):
        return waiting[:1]
    same = takewhile(lambda u: (u.uri, u.value) == (waiting[0].uri, waiting[0].value), waiting)
    return list(islice(same, _UPDATES_OF_A_RUN))
