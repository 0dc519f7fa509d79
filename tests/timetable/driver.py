"""Play a scenario on the product, and write down what happened and what it said."""

import math
import signal
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from random import Random

import headwater as hw
from headwater.define.groups import Group
from headwater.model.facts import Worker, Workforce
from headwater.model.reasons import Why
from headwater.model.records import Failure, Outcome
from headwater.model.work import Result
from headwater.simulate import forecast
from tests.timetable.scenario import GPU, HOUR, TOOL, Answer, Attempt, Event, History, Run

START = datetime(2026, 3, 7, tzinfo=UTC)
MOST_CPU_SECONDS, MOST_CPU_SECONDS_A_RUN = 5, 0.02  # some thirty times what is usual
FORECAST_SHARE = 0.12  # of a scenario's length, for each question


class Forecasting(hw.Simulation):
    """A simulation that also answers as `headwater simulate` would on its ledger."""

    def forecast(self, seconds):
        return forecast(
            self._definitions.graph,
            seconds,
            now=self._world.now,
            workers=self._workers,
            snapshot=self._ledger.snapshot(),
            archive=self._ledger.archive,
        )


class _Stage(Forecasting):
    """Its worker has only so many GPUs, its steps fail when told, and it notes each attempt."""

    def __init__(self, scenario, variation):
        self.attempts = []
        self._scenario, self._variation, self._random = scenario, variation, Random(0)
        super().__init__(definitions(scenario), START, scenario.workers, execute=False)

    def reload(self, definitions):
        super().reload(definitions)
        self._provide()

    def outage(self, duration):
        now = _seconds(self.now)
        self.attempts = [attempt._replace(end=min(attempt.end, now)) for attempt in self.attempts]
        super().outage(duration)

    def _start(self, now):
        super()._start(now)
        self._provide()

    def _provide(self):
        if gpus := self._scenario.limits.get(GPU):
            worker = Worker("simulated", self._workers, {GPU: gpus})
            self._world.scheduler.post(Workforce((worker,)))

    def _perform(self, assignment):
        made = super()._perform(assignment)
        factor = self._random.uniform(1 - self._variation, 1 + self._variation)
        name, now = assignment.job, assignment.now - START.timestamp()
        if assignment.members:
            self.attempts.append(Attempt(name, 0, now, now + made[-1][1] * factor))
            return [(result, seconds * factor) for result, seconds in made]
        result, seconds = made[0], made[1] * factor
        step = 0 if assignment.step == name else int(assignment.step.removeprefix("step"))
        self.attempts.append(Attempt(name, step, now, now + seconds))
        if any(e.name == name and e.time <= now < e.end for e in self._failures):
            result = Result(assignment.attempt, Outcome.FAILED, failure=Failure("error", "down"))
        return result, seconds

    @property
    def _failures(self):
        return self._scenario.happenings("failure")


def definitions(scenario):
    pools = {
        name: hw.Pool(name, n) for name, n in scenario.limits.items() if name not in (GPU, TOOL)
    }
    startup = timedelta(seconds=max(job.startup for job in scenario.jobs.values()))
    tool = Group(TOOL, _idle, exclusive=True, startup=startup)
    defined = ((job, _define(job, pools)) for job in scenario.jobs.values())
    return [tool.add(each) if job.startup else each for job, each in defined]


def _define(job, pools):
    options = {"max_active_runs": job.max_active_runs, "batch": job.batch}
    if job.tick:
        options["schedule"] = job.tick.cron
    elif job.target:
        options["max_lag"] = job.lag and timedelta(seconds=job.lag)
        options["due_by"] = job.due_by and job.due_by.cron
    elif not job.eager:
        options["max_lag"] = "downstream"
    if job.keys:
        options["partitions"] = hw.Keys(list(job.keys))
    elif job.hourly:
        options["partitions"] = hw.Hourly(START - timedelta(hours=1))
    options = {name: value for name, value in options.items() if value}

    def of(step):
        own = {"expected_duration": timedelta(seconds=step.seconds)}
        for need in (need for need in step.needs if need != TOOL):
            own |= {"requires": {GPU: 1}} if need == GPU else {"pool": pools[need]}
        return own

    if len(job.steps) == 1:
        return hw.asset(name=job.name, reads=list(job.reads), **options, **of(job.steps[0]))(_idle)
    with hw.DAG(job.name, **options) as dag:
        calls = []
        for n, step in enumerate(job.steps):
            reads = [] if step.after else list(job.reads)
            writes = [job.name] if n == len(job.steps) - 1 else []
            calls.append(hw.task(name=f"step{n}", reads=reads, writes=writes, **of(step))(_idle)())
            for earlier in step.after:
                calls[earlier] >> calls[n]
    return dag


def _idle():
    pass


@contextmanager
def _no_endless_loop(scenario):
    """It counts processor time, which a loaded machine does not stretch."""
    most = MOST_CPU_SECONDS + MOST_CPU_SECONDS_A_RUN * sum(scenario.cron_runs.values())

    def stop(*_):
        raise TimeoutError(f"The scheduler was still at it after {most:.0f} CPU seconds.")

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, most)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def play(scenario, *, variation=0.0, ask=True):
    resumes = [Event(pause.end, "resume", pause.name) for pause in scenario.happenings("pause")]
    answers = []
    with _no_endless_loop(scenario), _Stage(scenario, variation) as sim:
        for event in sorted(scenario.events + resumes):
            if event.kind == "failure" or (event.kind == "question" and not ask):
                continue
            if event.time:  # what is there at the start comes before the first decision
                sim.until(START + timedelta(seconds=event.time))
            if event.kind == "question":
                answers.append(_ask(sim, scenario, event.time))
            elif event.kind == "reload":
                sim.reload(definitions(scenario))
            elif event.kind == "outage":
                sim.outage(timedelta(seconds=event.seconds))
            else:
                getattr(sim, event.kind)(*filter(None, [event.name]))
        sim.until(START + timedelta(seconds=scenario.seconds))
        runs = [
            Run(
                run.job,
                _key(scenario, run.job, run.partition),
                _seconds(run.started),
                _seconds(run.ended) if run.ended else math.inf,
                run.state in ("failed", "cancelled"),
                run.batch,
            )
            for run in sim.runs()
            if run.started
        ]
        alerts = [(a.asset, _seconds(a.time)) for a in sim.alerts() if a.kind == "late"]
        return History(sorted(runs, key=lambda run: run.start), sim.attempts, alerts, answers)


def _ask(sim, scenario, now):
    next_runs = {}
    for name, job in scenario.jobs.items():
        if job.tick or job.eager:
            continue
        status = sim.status(name)
        # The time at which a partition falls due is no promise of a run.
        falls_due = any(reason.kind is Why.NEXT_DUE for reason in status.reasons)
        if status.next_run and status.state not in ("queued", "running") and not falls_due:
            next_runs[name] = _seconds(status.next_run)
    seconds, zero = scenario.seconds * FORECAST_SHARE, START.timestamp()
    runs = [
        Run(run.job, _key(scenario, run.job, run.key), run.start - zero, run.end - zero)
        for run in sim.forecast(seconds).runs
    ]
    return Answer(now, next_runs, runs, now + seconds)


def _seconds(moment):
    return (moment - START).total_seconds()


def _key(scenario, name, key):
    if scenario.jobs[name].hourly:
        return str(round(_seconds(datetime.fromisoformat(key)) / HOUR) + 1)
    return key or ""
