"""Seeded random scenarios, each of which the guarantee covers.

Even seeds are *roomy*: every lag is at least twice the time to rebuild everything, and the margin.
Odd seeds are *mixed*: no limit is over a third busy, and each lag is at least three times the sum
of the target's own rebuild and the longest step in its way.

With `calls`, a shape also has a group whose jobs share calls as dbt models do, or keys in batches.
"""

import math
from random import Random

from tests.timetable.plainest import busiest, cron_rates, rebuild_seconds
from tests.timetable.scenario import GPU, HOUR, MARGIN, TOOL, Event, Every, Job, Scenario, Step

#: The share of the seeds that has each. They are low, so that a failing seed has few suspects.
FEATURES = {
    "pool": 0.3, "few_workers": 0.4, "requires": 0.12, "keys": 0.15, "max_active_runs": 0.1,
    "hourly": 0.12, "external": 0.35, "cron": 0.18, "eager": 0.2, "dag": 0.15, "long_step": 0.15,
    "crowd": 0.08, "due_by": 0.12, "due_by_lag": 0.12, "failure": 0.15, "pause": 0.12,
    "reload": 0.12, "restart": 0.12,
}  # fmt: skip
AMPLE_WORKERS = 64
RUNS = 150  # about how many a scenario has, unless its loosest target needs more to be seen
QUESTIONS = 3
PERIODS = [60 * m for m in (10, 15, 20, 30)] + [HOUR * h for h in (1, 2, 3, 4, 6, 8, 12, 24)]


def scenario(seed, features=None, runs=RUNS, *, calls=False):
    random, mixed = Random(seed), bool(seed % 2)
    drawn = [name for name, share in FEATURES.items() if random.random() < share]
    features = drawn if features is None else list(features)
    if calls:
        features += ["group"] if seed % 8 < 6 else ["batch", *{"keys"}.difference(features)]
    made = Scenario(_graph(random, features), 0.0, AMPLE_WORKERS)
    made.label = " ".join(["mixed" if mixed else "roomy", *features])
    _limit(random, features, made)
    _share_calls(random, features, made)
    made.rebuild = rebuild_seconds(list(made.jobs.values()), made.workers, made.limits)
    gaps, rates = _time(random, features, made, mixed)

    waits = [
        cron.period if (cron := job.tick or job.due_by) else job.lag or 0
        for job in made.jobs.values()
    ]
    rate = sum(rates[job.name] * max(len(job.keys), 1) for job in made.jobs.values())
    made.seconds = math.ceil(max(runs / rate, 3 * max(waits), 10 * made.rebuild))
    made.events = _events(random, features, made, gaps)
    counts = {name: sum(e.name == name for e in made.events) / made.seconds for name in gaps}
    made.cron_runs = {
        name: rate * made.seconds
        for name, rate in cron_rates(made, _allowances(made, mixed), counts).items()
    }
    return made


def _graph(random, features):
    """Jobs and arrows. A target has a lag of 1 and a boundary a tick of 1, until they are timed."""

    def sometimes(feature, share):
        return feature in features and random.random() < share

    jobs = {}
    for n in range(random.randint(2, 9)):
        job = Job(f"j{n}", (), (Step(random.randint(5, 90)),))
        if sometimes("hourly", 0.5 if n else 1):
            job.hourly = True
        elif sometimes("keys", 0.4) or sometimes("max_active_runs", 0.4):
            job.keys = ("a", "b", "c", "d")[: 2 + len(features) % 3]
        able = [
            name
            for name, other in jobs.items()
            if (other.hourly if job.hourly else not (job.keys and other.hourly))
        ]
        if random.random() < 0.75:
            job.reads = tuple(random.sample(able, min(random.randint(1, 3), len(able))))
        if not job.hourly and sometimes("external", 0.25 if job.reads else 0.7):
            job.reads += (random.choice("xyz"),)
        if job.keys and "max_active_runs" in features:
            job.max_active_runs = random.randint(1, len(job.keys) - 1)
        elif sometimes("dag", 0.4):
            job.steps = _steps(random)
        jobs[job.name] = job
    if "long_step" in features:
        job = random.choice(list(jobs.values()))
        job.steps = (job.steps[0]._replace(seconds=random.randint(200, 600)), *job.steps[1:])

    shape, read = Scenario(jobs, 0.0), {name for job in jobs.values() for name in job.reads}
    for job in list(jobs.values())[:-1]:
        plain = not (job.keys or job.hourly or any(j.tick for j in shape.above(job.name)))
        if plain and sometimes("cron", 0.4):
            job.tick = Every(1)
        elif sometimes("eager", 0.45):
            job.eager = True
        elif job.name not in read or random.random() < 0.2:
            job.lag = 1
    list(jobs.values())[-1].lag = 1
    if "crowd" in features:
        seconds = random.randint(10, 40)
        for n in range(random.randint(4, 8)):
            jobs[f"s{n}"] = Job(f"s{n}", (), (Step(seconds),))
            jobs[f"t{n}"] = Job(f"t{n}", (f"s{n}",), (Step(seconds),), lag=1)
    return jobs


def _steps(random):
    steps = [
        Step(random.randint(5, 60), tuple(m for m in range(n) if random.random() < 0.4))
        for n in range(random.randint(1, 3))
    ]
    return (*steps, Step(random.randint(5, 30), tuple(range(len(steps)))))


def _limit(random, features, made):
    if "few_workers" in features:
        made.workers = random.choice((1, 1, 2, 2, 3, 4))
    pools = ["db", "api"][: random.randint(1, 2)] if "pool" in features else []
    made.limits = {name: random.choice((1, 1, 2)) for name in pools}
    if "requires" in features:
        made.limits[GPU] = random.choice((1, 1, 2))

    def needs():
        pool = [random.choice(pools)] if pools and random.random() < 0.6 else []
        return (*pool, *([GPU] if GPU in made.limits and random.random() < 0.5 else []))

    for job in made.jobs.values():
        job.steps = tuple(step._replace(needs=needs()) for step in job.steps)


def _share_calls(random, features, made):
    for job in made.jobs.values() if "batch" in features else ():
        if job.keys and len(job.steps) == 1:
            job.batch = random.randint(2, 4)
    if "group" not in features:
        return
    made.limits[TOOL], startup, models = 1, random.choice((2, 5, 20)), []
    for n in range(random.randint(6, 20)):
        reads = random.sample(models, min(random.randint(0, 2), n))
        if random.random() < 0.15:
            reads.append(random.choice([j.name for j in made.jobs.values() if not j.startup]))
        step = Step(random.choice((1, 2, 5, 10, 30)), needs=(TOOL,))
        made.jobs[f"m{n}"] = Job(f"m{n}", tuple(reads), (step,), startup=startup)
        models.append(f"m{n}")
    read = {name for job in made.jobs.values() for name in job.reads}
    for job in (made.jobs[name] for name in models):
        if "eager" in features and job.reads and random.random() < 0.3:
            job.eager = True
        elif job.name not in read:
            job.lag = 1


def _allowances(made, mixed):
    """For each target, the time that the guarantee counts for one pull."""
    targets = [name for name, job in made.jobs.items() if job.target]
    if not mixed:
        return dict.fromkeys(targets, made.rebuild)
    steps, found = [step for job in made.jobs.values() for step in job.steps], {}
    for name in targets:
        cone = made.above(name)
        own = [step for job in cone for step in job.steps]
        needs = {need for step in own for need in step.needs}
        rivals = [s for s in steps if made.workers < AMPLE_WORKERS or needs.intersection(s.needs)]
        longest = max(step.seconds for step in own + rivals)
        if any(TOOL in step.needs for step in rivals):  # a call counts as one step
            models = [job for job in made.jobs.values() if job.startup]
            longest = max(longest, models[0].startup + sum(job.seconds for job in models))
        found[name] = rebuild_seconds(cone, made.workers, made.limits) + longest
    return found


def _time(random, features, made, mixed):
    """Give out lags and crons. Return the mean gap between updates, and the rates of the jobs."""
    allowances, jobs = _allowances(made, mixed), made.jobs.values()
    least = {n: 3 * s if mixed else 2 * s + MARGIN for n, s in allowances.items()}
    alike = random.uniform(1, 2)  # equal targets all want the same moment
    lags = {
        name: seconds * (alike if name[0] == "t" else random.choice((1, 1.1, 1.5, 2, 3, 5)))
        for name, seconds in least.items()
    }
    deadlines = {}
    for name in lags:
        able = [kind for kind in ("due_by", "due_by_lag") if kind in features]
        if able and not made.jobs[name].keys and random.random() < 0.6:
            deadlines[name] = random.choice(able)
    ticks = {job.name: made.rebuild * random.uniform(2, 6) for job in jobs if job.tick}
    external = sorted({name for job in jobs for name in job.reads} - set(made.jobs))
    gaps = {name: min(lags.values()) * random.uniform(0.5, 3) for name in external}

    stretch = 1.0
    while True:
        for name, seconds in ticks.items():
            made.jobs[name].tick = _every(random, seconds * stretch)
        for name, seconds in lags.items():
            job, kind = made.jobs[name], deadlines.get(name)
            job.lag, job.due_by, job.room = math.ceil(seconds * stretch), None, None
            if job.hourly:
                if kind == "due_by" and job.lag <= HOUR - 60:
                    job.lag, job.due_by = None, Every(HOUR, math.ceil(job.lag / 60) * 60)
            elif kind:
                job.due_by = _every(random, job.lag)
                if kind == "due_by":
                    job.lag, job.room = None, math.ceil(least[name] * stretch)
        rates = cron_rates(made, allowances, {n: 1 / (gap * stretch) for n, gap in gaps.items()})
        # Hours do not stretch, so a shape whose hourly work is too heavy gets shorter steps.
        if not mixed or busiest(made, rates) <= 1 / 3:
            return {name: gap * stretch for name, gap in gaps.items()}, rates
        if busiest(made, {j.name: rates[j.name] * j.hourly for j in jobs}) > 1 / 6:
            for job in jobs:
                if job.hourly:
                    job.steps = tuple(s._replace(seconds=s.seconds // 2 + 1) for s in job.steps)
            made.rebuild = rebuild_seconds(list(jobs), made.workers, made.limits)
        else:
            stretch *= 1.15


def _every(random, at_least):
    period = next((period for period in PERIODS if period >= at_least), PERIODS[-1])
    return Every(period, 60 * random.randrange(1, period // 60))


def _events(random, features, made, gaps):
    def moment(first=0.3, last=0.75):
        # Never a whole second, so that it is plain whether a run began before or after.
        return int(made.seconds * random.uniform(first, last)) + random.choice((0.13, 0.37, 0.71))

    def span():
        return int(made.seconds * random.choice((0.002, 0.02, 0.08, 0.15))) + 1

    names, events = list(made.jobs), []
    alone = [job.name for job in made.jobs.values() if not (job.startup or job.batch)]
    if "failure" in features and alone:
        events.append(Event(moment(), "failure", random.choice(alone), span() + made.seconds // 20))
    if "pause" in features:
        events.append(Event(moment(), "pause", random.choice(["", random.choice(names)]), span()))
    if "reload" in features:
        events += [Event(moment(0, 0.9), "reload") for _ in range(3)]
    events += [Event(moment(0.1, 0.9) + 0.1, "question") for _ in range(QUESTIONS)]
    for name, gap in gaps.items():
        time = 0.0
        while time < made.seconds:
            events.append(Event(time, "update", name))
            time = round(time + random.expovariate(1 / gap) + 1, 1) + 0.013
    if "restart" in features:
        outage = Event(moment(), "outage", seconds=random.choice((0, span())))
        # Nobody can be told or asked anything while the scheduler is down.
        events = [
            event
            for event in events
            if event.kind == "failure"
            or not any(outage.time <= time <= outage.end for time in (event.time, event.end))
        ]
        events.append(outage)
    return sorted(events)
