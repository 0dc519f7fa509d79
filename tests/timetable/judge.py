"""Judge a history by the manual. Nothing here, or in what it imports, knows of the product."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.timetable.lag import TINY, Lags, excuses, without

SECOND = 1.0  # how near an alert or an explanation must be
WORK_FACTOR = 1.25  # over one cron for each target, which shares nothing
SPARE_RUNS = 3  # for the first build, and again for each failure, pause and outage


class Fault(NamedTuple):
    kind: str  # "late", "alert", "limit", "work", "why" or "forecast"
    text: str


def faults(scenario, history):
    lags = Lags(scenario, history.runs)
    late = [
        Fault("late", f"{name} was late for {end - start:.1f} s from {start:.1f}")
        for name, spans in unexcused(scenario, history.runs, lags).items()
        for start, end in spans
    ]
    return [
        *late,
        *(Fault("alert", text) for text in _wrong_alerts(scenario, history, lags)),
        *(Fault("limit", text) for text in _broken_limits(scenario, history)),
        *(Fault("work", text) for text in _needless_work(scenario, lags)),
        *(Fault("why", text) for text in _wrong_next_runs(scenario, history)),
        *(Fault("forecast", text) for text in _wrong_forecasts(scenario, history)),
    ]


def unexcused(scenario, runs, lags=None):
    """For each target, the spans in which it was late and need not have been."""
    lags = lags or Lags(scenario, runs)
    return {
        name: without(lags.late(job), excuses(scenario, runs, job))
        for name, job in scenario.jobs.items()
        if job.target
    }


def _wrong_alerts(scenario, history, lags):
    """Excused or not, lateness is reported when it begins, and nothing else is."""
    outages = [(event.time, event.end) for event in scenario.happenings("outage")]
    for name, job in scenario.jobs.items():
        alerts = [time for asset, time in history.late_alerts if asset == name]
        if not job.target:
            yield from (f"{name} has no target, but was called late at {t:.1f}" for t in alerts)
            continue
        built, possibly = lags.built(job), lags.late(job, surely=False)
        for time in alerts:
            within = any(start - SECOND <= time <= end + TINY for start, end in possibly)
            if built < time < scenario.seconds - SECOND and not within:
                yield f"{name} was called late at {time:.1f}, and was not"
        for start, end in without(lags.late(job), outages):
            since = max(first for first, _ in possibly if first <= start + TINY)
            told = any(since - SECOND <= time <= start + SECOND for time in alerts)
            if since > built and end - start > SECOND and not told:
                yield f"{name} was late from {start:.1f} to {end:.1f} with no alert"


def _broken_limits(scenario, history):
    spans, places = defaultdict(list), {"workers": scenario.workers, **scenario.limits}
    for attempt in history.attempts:
        for need in ("workers", *scenario.jobs[attempt.job].steps[attempt.step].needs):
            spans[need].append(attempt)
    calls = set()  # each counts once for its job
    for run in history.runs:
        spans[slot := f"the slot {run.job} {run.key}".strip()].append(run)
        places[slot] = 1
        if (most := scenario.jobs[run.job].max_active_runs) and run.call not in calls:
            calls.update(filter(None, [run.call]))
            spans[runs := f"max_active_runs of {run.job}"].append(run)
            places[runs] = most
    for name, each in spans.items():
        taken = 0
        for time, change in sorted(
            [(s.start, 1) for s in each] + [(s.end - TINY, -1) for s in each]
        ):
            if (taken := taken + change) > places[name]:
                yield f"{name}: {taken} at once at {time:.1f}, with room for {places[name]}"
                break


def _needless_work(scenario, lags):
    """The bound is on the sum, since it can pay to run a cheap job often and spare a dear one."""
    spare = SPARE_RUNS * (1 + len(scenario.happenings("failure", "pause", "outage")))
    work = sum(
        len(runs) * scenario.jobs[name].seconds for (name, _), runs in lags.successes.items()
    )
    plenty = sum(
        (WORK_FACTOR * scenario.cron_runs.get(name, math.inf) + spare)
        * job.seconds
        * max(len(job.keys), 1)
        for name, job in scenario.jobs.items()
    )
    if work > plenty:
        yield f"there were {work:.0f} s of work, where {plenty:.0f} s is plenty"
    for (name, _), runs in lags.successes.items():
        job = scenario.jobs[name]
        if not job.tick and (job.reads or job.hourly):
            for before, run in pairwise(runs):
                if lags.inputs(job, before) == lags.inputs(job, run):
                    yield f"{name} ran at {run.start:.1f} with nothing new to read"


def quiet_until(scenario, history, now):
    """When the first thing happens that nobody could know of now. A reload changes nothing."""
    news = [event.time for event in scenario.happenings("update", "pause", "outage")]
    news += [event.end for event in scenario.happenings("pause")]
    for event in scenario.happenings("failure"):
        news += [
            attempt.end
            for attempt in history.attempts
            if attempt.job == event.name and event.time <= attempt.start < event.end
        ]
    return min([time for time in news if time > now] + [scenario.seconds])


def promises(scenario, history):
    """Each next run that `why` named and that can be checked: when, whose, said, and begun."""
    for answer in history.answers:
        quiet = quiet_until(scenario, history, answer.time) - SECOND
        for name, said in answer.next_runs.items():
            starts = (
                r.start for r in history.runs if r.job == name and r.start > answer.time + TINY
            )
            if min(said, began := min(starts, default=math.inf)) < quiet:
                yield answer.time, name, said, began


def _wrong_next_runs(scenario, history):
    for now, name, said, began in promises(scenario, history):
        if abs(said - began) > SECOND:
            yield f"at {now:.1f} {name} was to run next at {said:.1f}, and began at {began:.1f}"


def _wrong_forecasts(scenario, history):
    for answer in history.answers:
        end = min(quiet_until(scenario, history, answer.time), answer.forecast_end) - 2 * SECOND
        real = [run for run in history.runs if run.end > answer.time + TINY]
        wrong = [
            (run.start, f"{run.job} {run.key}".strip(), run.end, verdict)
            for runs, others, verdict in (
                (answer.forecast, real, "was forecast and did not happen"),
                (real, answer.forecast, "happened and was not forecast"),
            )
            for run in runs
            if run.end < end and not any(_same(run, other) for other in others)
        ]
        if wrong:
            start, slot, ended, verdict = min(wrong)
            yield f"at {answer.time:.1f}: {slot} from {start:.1f} to {ended:.1f} {verdict}"


def _same(run, other):
    near = abs(run.start - other.start) <= SECOND and abs(run.end - other.end) <= SECOND
    return near and (run.job, run.key) == (other.job, other.key)


def summary(found):
    """One line: how many faults there are of each kind, and the first."""
    kinds = Counter(fault.kind for fault in found)
    return f"{', '.join(f'{n} {kind}' for kind, n in kinds.items())}: {found[0].text}"
