"""What the plainest schedules cost. They decide which lags the guarantee covers."""

from collections import Counter, defaultdict
from random import Random

from tests.timetable.scenario import HOUR

ORDERS = 4


def rebuild_seconds(jobs, workers, limits, hours=1):
    """How long it takes to run each slot once: the worst of a few orders of preference."""
    while True:
        tasks, places = _tasks(jobs, hours), {"workers": workers, **limits}
        places |= {job.name: job.max_active_runs for job in jobs if job.max_active_runs}
        orders = [list(tasks), list(reversed(tasks))]
        orders += [Random(n).sample(list(tasks), len(tasks)) for n in range(ORDERS - 2)]
        seconds = max(_play(tasks, order, places) for order in orders) + _startups(jobs)
        if seconds <= hours * HOUR:  # else more than that many hours fall due in one rebuild
            return seconds
        hours += 1


def _startups(jobs):
    """The tool is called once, and again for each of its jobs that waits for one outside.

    Two more stand for the margin, of which a lag of two rebuilds must hold four.
    """
    outside = {job.name for job in jobs if not job.startup}
    calls = 3 + sum(bool(job.startup and outside.intersection(job.reads)) for job in jobs)
    return calls * max(job.startup for job in jobs)


def _tasks(jobs, hours):
    """For each step of each slot: its seconds, the steps before it and the places it takes."""
    tasks, last = {}, defaultdict(dict)
    for job in jobs:
        for key in job.keys or (range(hours) if job.hourly else [None]):
            parents = [
                task
                for name in job.reads
                for theirs, task in last[name].items()
                if key is None or theirs in (None, key)
            ]
            for n, step in enumerate(job.steps):
                after = {*parents, *((job.name, key, earlier) for earlier in step.after)}
                needs = ("workers", *step.needs, *([job.name] if job.max_active_runs else []))
                tasks[job.name, key, n] = step.seconds, after, needs
            last[job.name][key] = job.name, key, len(job.steps) - 1
    return tasks


def _play(tasks, order, places):
    now, free, running, done, waiting = 0, dict(places), {}, set(), list(order)
    while waiting or running:
        for task in list(waiting):
            seconds, after, needs = tasks[task]
            if after <= done and all(free[need] for need in needs):
                waiting.remove(task)
                running[task] = now + seconds
                free |= {need: free[need] - 1 for need in needs}
        now = min(running.values())
        for task in [task for task, end in running.items() if end == now]:
            del running[task]
            done.add(task)
            free |= {need: free[need] + 1 for need in tasks[task][2]}
    return now


def cron_rates(scenario, rebuilds, update_rates):
    """Runs a second of each job's slots, if no target or tick shared a run with another.

    `rebuilds` has the time that each target must allow for one pull.
    """
    rates = Counter(update_rates)
    woken = set()
    for job in scenario.jobs.values():
        cone = [j for j in scenario.above(job.name, past_boundaries=False) if not j.tick]
        if job.tick:
            cone.append(job)
        if job.eager and job.reads:
            woken.update(j.name for j in cone)
        if cron := job.tick or job.due_by:
            rates.update(dict.fromkeys((j.name for j in cone), 1 / cron.period))
        elif job.lag:
            rates.update(dict.fromkeys((j.name for j in cone), 1 / (job.lag - rebuilds[job.name])))
    for job in scenario.jobs.values():
        if job.hourly:
            rates[job.name] = 1 / HOUR
        elif job.name in woken:
            rates[job.name] += sum(rates[name] for name in job.reads)
    return {name: rates[name] for name in scenario.jobs}


def busiest(scenario, rates):
    """The share of the time for which the most used of the limits is taken."""
    shares = Counter()
    for job in scenario.jobs.values():
        for step in job.steps:
            seconds = step.seconds + (job.startup if job.target or job.eager else 0)
            work = rates[job.name] * seconds * max(len(job.keys), 1)
            shares["workers"] += work / scenario.workers
            shares.update({need: work / scenario.limits[need] for need in step.needs})
            if job.max_active_runs:
                shares[job.name] += work / job.max_active_runs
    return max(shares.values())
