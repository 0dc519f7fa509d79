"""One seed: the real scheduler and ledger under random work and random faults, and then none."""

import heapq
from contextlib import suppress
from itertools import count
from random import Random

from headwater.ledger import Holder, Ledger
from headwater.model import commands
from headwater.model.facts import Worker, Workforce
from headwater.model.records import Failure, Outcome, RequestState, RunState, Value
from headwater.model.storage import Changes
from headwater.model.topology import Topology
from headwater.model.work import Produced, Result
from headwater.plan import Outlook
from headwater.plan.validation import validate
from headwater.scheduler.core import Scheduler
from tests.faults import designs as plans
from tests.faults.model import Model, identity

LEASE_SECONDS = 20.0
POLL_SECONDS = 60.0


class Crash(Exception):
    """The scheduler's process is gone."""


class CrashingWriter:
    def __init__(self, writer, harness):
        self._writer, self._harness = writer, harness

    def __getattr__(self, name):
        return getattr(self._writer, name)

    def commit(self, changes):
        self._harness.maybe_crash()
        self._writer.commit(changes)
        self._harness.model.committed(changes)
        self._harness.committed = changes
        self._harness.maybe_crash()


class Harness:
    """It is also the executor. Attempts outlive a crash for as long as their lease.

    Each feature is a subclass whose methods call `super()`, so that `mix` can combine them.
    """

    lease_seconds = LEASE_SECONDS
    feature = "plain"  # what selects it on the command line of `soak`
    judge = Model
    looks_every = 8  # disturbances, after which what a person would see is judged

    def __init__(self, seed, ledger):
        self.random = Random(seed)
        self.ledger = ledger
        judges = tuple(vars(each)["judge"] for each in type(self).mro() if "judge" in vars(each))
        self.model = type("Judge", judges, {})(plans.random_designs(self.random), lambda: self.now)
        self.workers = self.random.choice([2, 4, 16])
        self.now = plans.START
        self.faulty = False
        self.crashes = 0
        self.world = 0  # what sources read
        self.serial = count(1)
        self.coming = []  # (time, serial, result)
        self.executing = {}  # by attempt: its slot and step, and when it must have ended
        self.unanswered = {}  # receipts, by inbox row
        self.writer = None
        self.prepare()
        self.define()
        self.boot()

    def prepare(self):
        """Make a feature's choices for this seed."""

    def shaped(self, graph, project=""):
        """Add to a project's graph what the designs do not describe."""
        return graph

    def project_of(self, name):
        return ""

    def define(self):
        self.graph = self.shaped(plans.graph_of(self.model.designs))

    def load(self):
        self.define()
        self.scheduler.load(self.graph, None, self)

    def happens(self, chance):
        return self.faulty and self.random.random() < chance

    def maybe_crash(self):
        if self.happens(0.02):
            raise Crash

    def boot(self):
        if self.writer is not None:
            self.writer.release()
        self.writer = self.ledger.lock(Holder.here("faults"))
        self.scheduler = Scheduler(CrashingWriter(self.writer, self), lambda: self.now)
        self.scheduler.load(self.graph, None, self)
        self.scheduler.post(self.workforce())

    def workforce(self):
        return Workforce((Worker("w", self.workers),))

    def step(self):
        for _ in range(10_000):
            try:
                self.committed = Changes()
                more = self.scheduler.step()
                validate(self.scheduler.planner.parts, self.committed)
                if not more:
                    return
            except Crash:
                self.crashes += 1
                expiry = self.now + LEASE_SECONDS
                self.executing = {
                    a: (s, min(end, expiry)) for a, (s, end) in self.executing.items()
                }
                self.now += self.random.choice([0, 1, 90])
                self.boot()
        raise AssertionError("the scheduler spins")

    def advance(self, seconds):
        end, passes = self.now + seconds, 0
        self.step()
        while self.now < end:
            finishing = self.coming[0][0] if self.coming else end
            poll = self.now + POLL_SECONDS if self.unanswered else end
            self.now = max(self.now, min(finishing, self.scheduler.planner.next_time, poll, end))
            while self.coming and self.coming[0][0] <= self.now:
                result = heapq.heappop(self.coming)[2]
                self.executing.pop(result.attempt, None)
                self.scheduler.post(result)
                if self.happens(0.1):
                    self.deliver(result, self.random.uniform(0, 60))
            if self.unanswered:
                self.scheduler.nudge()
            self.step()
            self.collect_replies()
            assert (passes := passes + 1) < 20_000, "the scheduler spins"

    def deliver(self, result, delay):
        heapq.heappush(self.coming, (self.now + delay, next(self.serial), result))

    # The executor.

    def check_start(self, assignment):
        """Judge an attempt that begins, alone or as a member of a batch."""

    def check_read(self, assignment, read):
        """Judge the versions, by asset and key, from which a step is making a value."""

    def start(self, assignment):
        self.check_start(assignment)
        run = self.scheduler.planner.state.runs[assignment.run]
        slot = assignment.job, run.key
        for other, end in self.executing.values():
            assert not (other == slot and end > self.now), f"{slot} has two live attempts"
        seconds = self.random.uniform(1, 40) if self.faulty else 10.0
        self.executing[assignment.attempt] = slot, self.now + seconds
        if self.happens(0.1):
            result = Result(assignment.attempt, Outcome.FAILED, failure=Failure("error", "bad"))
        elif self.happens(0.03):  # its answer is lost, and its lease runs out
            result, seconds = Result(assignment.attempt, Outcome.LOST), seconds + LEASE_SECONDS
        else:
            result = self.answer(assignment)
        self.deliver(result, seconds)

    def answer(self, assignment):
        outputs = self.outputs(assignment)
        returned = outputs[0].value if assignment.step == "last" else None
        result = Result(assignment.attempt, Outcome.SUCCEEDED, outputs, returned)
        self.model.succeeded[assignment.attempt] = result
        return result

    def outputs(self, assignment):
        if assignment.step == "first":
            return ()
        if assignment.job not in self.model.designs:  # a second writer
            name, digest = assignment.job.partition("_")[0], f"other-{assignment.attempt}"
            self.model.contents[digest] = None, {}, None
            return (Produced(name, assignment.partition or "", Value(digest, "", 0, "")),)
        self.model.seen[assignment.run] = assignment
        design = self.model.designs[assignment.job]
        read = {
            (given.asset, key): identity(part)
            for given in assignment.inputs.values()
            for key, part in given.parts.items()
        }
        if design.previous and (before := assignment.previous.get("last")):
            read[design.name, plans.day(plans.day_number(assignment.partition) - 1)] = before.path
        self.check_read(assignment, read)
        content = design.code, read, None if design.reads else self.world
        digest = f"{design.name}-{hash(repr(content))}"
        self.model.contents[digest] = content
        version = digest if int(design.name[1:]) % 2 else None
        value = Value(digest, "", 0, digest)
        return (Produced(design.name, assignment.partition or "", value, version),)

    def stop(self, attempt):
        if not self.happens(0.3):  # else its result is already on the way
            self.executing.pop(attempt, None)
            self.deliver(Result(attempt, Outcome.CANCELLED), 0)

    def close(self):
        raise AssertionError("the scheduler does not close its executor")

    # The outside world.

    def send(self, command, receipt=None):
        for row in self.ledger.send([command] * (2 if receipt and self.happens(0.2) else 1)):
            self.unanswered[row], self.model.sent[row] = receipt, command
        if not self.happens(0.2):
            self.scheduler.nudge()

    def collect_replies(self):
        for row, reply in (
            self.ledger.replies(list(self.unanswered), 0).items() if self.unanswered else ()
        ):
            if (receipt := self.unanswered.pop(row)) is not None:
                assert reply.error is None, reply.error
                self.model.acknowledged.add(receipt)

    def update(self, name, key):
        receipt = f"u{next(self.serial)}"
        news = commands.NewUpdate(name, key or None, uri=receipt, receipt=receipt)
        self.send(commands.RecordUpdates((news,)), receipt)

    def disturb(self):
        random, state = self.random, self.scheduler.planner.state
        design = random.choice(list(self.model.designs.values()))
        key = random.choice(plans.due_keys(design.scheme, self.now))
        roll = random.random()
        if roll < 0.45:
            name, scheme = random.choice(list(plans.EXTERNALS.items()))
            self.update(name, random.choice(plans.due_keys(scheme, self.now)))
        elif roll < 0.55:
            self.send(commands.Trigger(design.name, key or None))
        elif roll < 0.62:
            force = random.random() < 0.5
            self.send(commands.Backfill((design.name,), force=force, concurrency=2))
        elif roll < 0.66:
            self.send(commands.Build((design.name,)))
        elif roll < 0.71 and state.runs:
            self.send(commands.CancelRun(random.choice(list(state.runs))))
        elif roll < 0.74 and state.counters.run:
            self.send(commands.RetryRun(random.randint(1, state.counters.run)))
        elif roll < 0.78 and state.requests:
            action = random.choice(["pause", "resume", "cancel"])
            self.send(commands.SteerRequest(random.choice(list(state.requests)), action))
        elif roll < 0.84:
            self.send(commands.SetPaused(random.random() < 0.5, (design.name,)))
        elif roll < 0.90:
            self.reload()
        elif roll < 0.94:
            self.jump(random.choice([-300, -30, 900]))
        else:
            self.world += 1

    def reload(self):
        self.model.designs = plans.edited(self.random, self.model.designs)
        self.load()

    def jump(self, seconds):
        """The wall clock moves and the workers' own time does not."""
        self.now += seconds
        self.coming = [(time + seconds, *rest) for time, *rest in self.coming]
        self.executing = {a: (slot, end + seconds) for a, (slot, end) in self.executing.items()}
        if seconds > 0:  # a lease is measured on the wall clock, which must agree to within it
            self.executing.clear()

    def heal(self):
        """Stop the faults, and do what a person would: resume, supply and retry."""
        self.faulty = False
        self.send(commands.SetPaused(False))
        for name, scheme in plans.EXTERNALS.items():
            for key in plans.due_keys(scheme, plans.START + 86400):
                if (name, key) not in self.model.heads:
                    self.update(name, key)
        self.advance(max(plans.START + 2500 - self.now, 200))
        for request in self.ledger.requests("backfill", live=True):
            self.send(commands.SteerRequest(request.id, "resume"))
        for design in self.model.designs.values():
            keys = self.model.keys(design)
            self.let_failures_end(design)
            last = {
                run.key: run for run in reversed(self.ledger.runs(job=design.name, limit=10**6))
            }
            for run in last.values():
                if run.state in (RunState.FAILED, RunState.CANCELLED):
                    self.send(commands.RetryRun(run.id))
            for key in (
                keys if design.mode in ("manual", "all", "any", "cron") or design.past else ()
            ):
                if self.was_edited(design) or (design.name, key) not in self.model.heads:
                    self.send(commands.Trigger(design.name, key or None))
            self.advance(150)
            if left := self.left_by_cancels(design, keys):
                for key in left:
                    if design.mode == "each":  # a trigger would bring no update
                        self.send(commands.Build((design.name,)))
                    else:
                        self.send(commands.Trigger(design.name, key or None))
                self.advance(150)
        self.settle()

    def let_failures_end(self, design):
        """A run with a step that has failed for good can be retried only once it has ended."""
        for _ in range(50):
            runs = self.scheduler.planner.state.runs.values()
            steps = (step for run in runs if run.job == design.name for step in run.steps.values())
            if all(step.outcome is not Outcome.FAILED for step in steps):
                return
            self.advance(20)

    def was_edited(self, design):
        return bool(design.code)

    def left_by_cancels(self, design, keys):
        """The slots that only a cancelled backfill had woken, which wait for a person."""
        spans = [
            (request.created, request.ended)
            for request in self.ledger.requests("backfill")
            if request.state is RequestState.CANCELLED
        ]
        if design.mode not in ("eager", "each") or not spans:
            return []
        planner = self.scheduler.planner
        node = planner.parts.topology.jobs[design.name]
        keys = list(planner.state.book(node).pending) if design.mode == "each" else keys
        slots = (planner.state.slot(node, key) for key in keys)
        return [
            slot.key
            for slot in slots
            if slot.behind is not None and not slot.woken
            if any(first <= slot.changed_at <= last for first, last in spans)
        ]

    def settle(self):
        boundaries = sum(
            design.mode in ("cron", "target") for design in self.model.designs.values()
        )
        self.advance((boundaries + 1) * plans.LONGEST_LAG_SECONDS)

    def outlook(self, **options):
        ledger = self.ledger
        return Outlook(Topology(self.graph), ledger.snapshot(), ledger.archive, self.now, **options)

    def check_shown(self, outlook):
        """Judge whatever is shown as fresh. A clock set back makes no period the newest again."""
        latest = max(self.now, self.model.latest)
        for design in self.model.designs.values():
            if design.mode != "each" and not design.shared:
                due, grid = plans.due_keys(design.scheme, latest), outlook.grid(design.name)
                frozen = outlook.frozen(design.name, [key for key, _ in grid])
                for key, state in grid:
                    if state == "fresh" and key not in frozen:
                        self.model.check_fresh(design, key, key == due[-1])

    def pulls_overlap(self):
        """Whether a target must begin each pull before its last has ended, to be on time.

        A diamond may take up its lag, or durations that were measured during the faults.
        """
        parts = self.scheduler.planner.parts
        for design in (each for each in self.model.designs.values() if each.mode == "target"):
            for key in self.model.keys(design)[-1:]:
                top = parts.cones.of((parts.topology.jobs[design.name], key))
                between = design.lag_seconds - top.path_seconds - top.margin_seconds
                # The head start for a diamond is given up where it would take all of the lag.
                if between < top.path_seconds and (between > 0 or not top.held_seconds):
                    return True
        return False

    def check_converged(self):
        self.model.check_stored(self.ledger)
        validate(self.scheduler.planner.parts)
        older = set(self.scheduler.planner.state.runs)
        for _ in range(200):  # ticks and pulls go on for ever, so look between them
            if not self.scheduler.planner.state.runs:
                break
            self.advance(7)
        live = self.scheduler.planner.state.runs
        assert not live or (self.pulls_overlap() and older.isdisjoint(live)), (
            "it never came to rest"
        )
        assert not self.unanswered, "a command was never answered"
        self.check_shown(self.outlook())
        outlook = self.outlook(effort=100)
        for status in outlook.statuses():
            why = outlook.why(status.name)
            assert status.state != "failed", why
            assert not status.late, f"{status.name}: {why}"
        assert not self.ledger.requests("backfill", live=True), "a backfill never ended"
        self.model.check_values()
        self.model.check_events()
        self.model.check_alerts()


def run_seed(seed, *, faults=True, kind=Harness):
    """Return how many crashes the seed survived."""
    with Ledger.throwaway() as ledger:
        harness = kind(seed, ledger)
        try:
            for turn in range(40):
                harness.faulty = faults
                if turn % harness.looks_every == harness.looks_every - 1:
                    harness.check_shown(harness.outlook())
                harness.disturb()
                harness.advance(harness.random.choice([0, 3, 20, 200]))
            harness.heal()
            harness.check_converged()
        except Exception as error:
            designs = "\n".join(map(str, harness.model.designs.values()))
            again = f"python -m tests.faults.soak 1 {seed} {kind.feature}"
            error.add_note(f"{designs}\nSeed {seed}. Again: {again}")
            raise
        finally:
            with suppress(Exception):
                harness.writer.release()
    return harness.crashes
