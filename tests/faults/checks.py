"""Checks under random faults: no crash lets an unchecked version be read, or a hold be passed."""

from msgspec.structs import replace

from headwater.model import commands
from headwater.model.graph import Check
from headwater.model.records import Failure, Outcome, RunState, Verdict
from headwater.model.work import Produced, Result
from tests.faults import designs as plans
from tests.faults.harness import Harness
from tests.faults.model import Model, identity


class CheckedModel(Model):
    """It knows only what workers said, what people asked, and what was committed."""

    def __init__(self, *given):
        super().__init__(*given)
        self.checked = set()  # names
        self.cleared = set()  # versions that a worker has passed
        self.refused = set()  # and those that one has failed, or died on
        self.given_up = set()  # places whose checks were cancelled, perhaps before they began
        self.accepted = set()  # places
        self.failing = set()  # places
        self.triggers = set()
        self.begun = set()  # runs. One that goes on after a wait counts no new attempt
        self.turned_away = set()  # receipts

    def committed(self, changes):
        for record in changes.checks:
            place = record.asset, record.key
            bad = not record.verdict.passed and record.accepted is None
            (self.failing.add if bad else self.failing.discard)(place)
            if bad:
                self.turned_away.add(record.receipt)
            if record.accepted is not None:
                self.accepted.add(place)
        for update in changes.updates:
            version = identity(update.value or update.uri)
            if update.asset in self.checked and version not in self.cleared:
                assert (update.asset, update.key) in self.accepted, f"{update} was not checked"
                seen = version in self.refused or (update.asset, update.key) in self.given_up
                assert seen, f"{update} was accepted unseen"
                self.cleared.add(version)
        self.accepted.clear()
        for run in changes.runs:
            if run.job.endswith(":checks") and run.state is RunState.CANCELLED:
                self.given_up.add((run.job.removesuffix(":checks"), run.key))
        for request in changes.requests:
            if request.cause.kind == "triggered":
                (self.triggers.add if request.live else self.triggers.discard)(request.id)
        super().committed(changes)

    def _check_reason(self, run):
        if run.job not in self.checked:  # a slot that a check has failed may be built again
            super()._check_reason(run)

    def check_stored(self, ledger):
        self.acknowledged -= self.turned_away
        super().check_stored(ledger)

    def check_events(self):
        """An accepted run has consumed its events although it failed."""

    def holds(self):
        return {place for place in self.failing if not self.is_retired(*place)}

    def newest(self, design):
        """A clock that is set back makes no period the newest again."""
        return plans.due_keys(design.scheme, max(self.clock(), self.latest))[-1]

    def held_by(self, name, key):
        """A failing partition from which a slot derives, if there is one.

        A read of all periods is held only by those that a refused version would reach.
        """
        frontier, seen = [(name, key, False)], set()
        while frontier:
            name, key, among_all = frontier.pop()
            if self.may_be_frozen(name, key):
                continue
            design = self.designs[name]
            parents = self.parents(design, key)
            for read in () if design.scheme else design.reads:
                parents += [place for place in self.holds() if place[0] == read]
            if among_all and key != self.newest(design):
                parents = [parent for parent in parents if parent[1]]
            for parent in parents:
                if parent in self.failing:
                    return parent
                daily = plans.scheme_of(self.designs, parent[0]) == "daily"
                step = *parent, daily and (among_all or not design.scheme)
                if parent[0] in self.designs and step not in seen:
                    seen.add(step)
                    frontier.append(step)
        return None


class Checking(Harness):
    feature = "checks"
    judge = CheckedModel
    version = 0  # of every check's code

    def prepare(self):
        super().prepare()
        names = [*plans.EXTERNALS, *self.model.designs]
        self.model.checked = {name for name in names if self.random.random() < 0.4}

    def shaped(self, graph, project=""):
        checks = (Check("good", str(self.version)),)
        own = {name for name in self.model.checked if self.project_of(name) == project}
        assets = tuple(replace(a, checks=checks) if a.name in own else a for a in graph.assets)
        return super().shaped(replace(graph, assets=assets), project)

    def verdicts(self, version):
        passed = not self.happens(0.25)
        (self.model.cleared if passed else self.model.refused).add(version)
        return (Verdict("good", str(self.version), passed),)

    def outputs(self, assignment):
        outputs = super().outputs(assignment)
        if assignment.job not in self.model.checked:
            return outputs
        return tuple(replace(each, verdicts=self.verdicts(each.value.path)) for each in outputs)

    def check_read(self, assignment, read):
        super().check_read(assignment, read)
        for (name, key), version in read.items():
            if name in self.model.checked and version is not None:
                assert version in self.model.cleared, f"{name}[{key}] is read unchecked"

    def check_start(self, assignment):
        super().check_start(assignment)
        model = self.model
        if assignment.job not in model.designs:
            return
        for given in assignment.inputs.values():
            for part in given.parts.values() if given.asset in model.checked else ():
                assert part is None or identity(part) in model.cleared, f"{given} is unchecked"
        run = self.scheduler.planner.state.runs[assignment.run]
        first = run.id not in model.begun and sum(s.attempts for s in run.steps.values()) == 1
        model.begun.add(run.id)
        if first and not assignment.after and not (run.asked and model.triggers):
            hold = model.held_by(run.job, assignment.partition or "")
            assert hold is None, f"run {run.id} of {run.job} passed the hold on {hold}"

    def start(self, assignment):
        if assignment.job.endswith(":checks"):
            self.check_start(assignment)
            self.start_checks(assignment)
        else:
            super().start(assignment)

    def start_checks(self, assignment):
        versions = [identity(trial.version) for trial in assignment.trials]
        self.model.refused.update(versions)  # a cancel fails them too
        if self.happens(0.1):
            result = Result(assignment.attempt, Outcome.FAILED, failure=Failure("crash", "gone"))
        else:
            outputs = tuple(
                Produced(trial.asset, trial.key, verdicts=self.verdicts(version))
                for trial, version in zip(assignment.trials, versions, strict=True)
            )
            result = Result(assignment.attempt, Outcome.SUCCEEDED, outputs)
            self.model.succeeded[assignment.attempt] = result
        self.deliver(result, self.random.uniform(1, 20))

    def disturb(self):
        roll, failing = self.random.random(), sorted(self.model.holds())
        if roll < 0.12 and failing:
            name, key = self.random.choice(failing)
            self.send(commands.Accept(name, key or None, "known"))
        elif roll < 0.16:
            self.change_checks()
        elif roll < 0.3 and failing:
            self.check_nothing_held_is_fresh()
        else:
            super().disturb()

    def change_checks(self):
        self.version += 1
        self.load()

    def check_nothing_held_is_fresh(self):
        outlook = self.outlook()
        for name, key in self.model.holds():
            assert outlook.status(name, key or None).state not in ("fresh", "empty")
        for design in self.model.designs.values():
            key = self.model.newest(design)
            if self.model.is_retired(design.name, key):
                continue
            if hold := self.model.held_by(design.name, key):
                # A change with no period reaches only the newest, and so does its staleness.
                reaches = design.scheme != "daily" or hold[1] in ("", key)
                state = outlook.status(design.name, key or None).state
                assert state != "fresh" or not reaches, f"{design.name} is fresh below {hold}"

    def heal(self):
        self.faulty = False
        self.advance(120)
        self.change_checks()  # they all pass from here on
        self.advance(300)
        if self.model.holds():  # they wait behind targets that are hard pressed
            self.settle()
        assert not self.model.holds(), "checks that pass have left a hold"
        super().heal()

    def check_converged(self):
        super().check_converged()
        for (name, _), reviews in self.scheduler.planner.state.reviews.all.by_asset.items():
            assert all(self.model.is_retired(name, key) for key in reviews), f"{name} is unsettled"
