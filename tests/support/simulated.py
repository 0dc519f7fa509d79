"""Short ways to declare jobs and to question a simulation."""

from datetime import datetime, timedelta

import headwater as hw

START = "2026-03-07T00:00:00Z"


def job(name, *reads, seconds=None, body=None, **options):
    """An asset that reads others and returns None, or whatever `body(context)` does."""

    def function(context):
        return body(context) if body else None

    if seconds is not None:
        options["expected_duration"] = timedelta(seconds=seconds)
    return hw.asset(name=name, reads=list(reads), **options)(function)


def fail(context):
    raise ValueError("no rows")


def simulate(*definitions, start=START, **options):
    return hw.Simulation(list(definitions), start=start, **options)


def counts(sim, *names):
    return tuple(len(sim.runs(name)) for name in names)


def keys(sim, name, after=0):
    """The partitions of a job's runs, in the order in which they were made."""
    return [run.partition for run in sim.runs(name)[after:]]


def kinds(sim):
    return [(alert.kind, alert.asset) for alert in sim.alerts()]


def at(text):
    return datetime.fromisoformat(text)
