"""Judge any number of seeds: python -m tests.timetable.soak COUNT | FIRST LAST | --show SEED"""

import argparse
import sys
from collections import Counter
from dataclasses import fields

from tests.timetable.driver import play
from tests.timetable.judge import Fault, faults, summary
from tests.timetable.lag import Lags, excuses
from tests.timetable.shapes import scenario


def soak(seeds, kinds, calls):
    failed, by_kind = 0, Counter()
    for seed in seeds:
        made = scenario(seed, calls=calls)
        try:
            found = faults(made, play(made))
        except Exception as error:  # one seed must not hide the rest; --show has the traceback
            found = [Fault("crash", repr(error))]
        if found := [fault for fault in found if not kinds or fault.kind in (*kinds, "crash")]:
            failed += 1
            by_kind.update({fault.kind for fault in found})
            print(f"{seed} [{made.label}] {summary(found)}", flush=True)
    counts = "".join(f" {kind}: {count}." for kind, count in by_kind.most_common())
    print(f"{failed} of {len(seeds)} seeds failed.{counts}")
    return failed


def show(seed, calls):
    made = scenario(seed, calls=calls)
    print(f"Seed {seed} [{made.label}]: {made.seconds} s, {made.workers} workers, {made.limits}")
    print(f"Everything is rebuilt in {made.rebuild} s.")
    for job in made.jobs.values():
        steps = [
            " ".join([f"{s.seconds} s", *s.needs, *(f"after {n}" for n in s.after)])
            for s in job.steps
        ]
        names = [field.name for field in fields(job) if field.name not in ("name", "steps")]
        options = [f"{name}={value}" for name in names if (value := getattr(job, name))]
        print(f"  {job.name} ({'; '.join(steps)})", *options)

    history = play(made)
    lags = Lags(made, history.runs)
    lines = [
        (e.time, f"* {e.kind} {e.name}" + (f" until {e.end:.1f}" if e.seconds else ""))
        for e in made.events
    ]
    for run in history.runs:
        slot = f"{run.job} {run.key}".strip()
        lines.append((run.start, f"{slot} until {run.end:.1f}{' FAILED' * run.failed}"))
    lines += [(time, f"! late alert for {name}") for name, time in history.late_alerts]
    for answer in history.answers:
        lines += [(answer.time, f"? {n} runs next at {t:.1f}") for n, t in answer.next_runs.items()]
    for job in (job for job in made.jobs.values() if job.target):
        lines += [(start, f"! {job.name} LATE until {end:.1f}") for start, end in lags.late(job)]
        for start, end in excuses(made, history.runs, job):
            lines.append((start, f"- {job.name} is excused until {end:.1f}"))
    for time, text in sorted(lines, key=lambda line: round(line[0], 3)):
        print(f"{time:10.1f}  {text}")
    found = faults(made, history)
    for fault in found:
        print(f"{fault.kind}: {fault.text}")
    return len(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=300, help="alone, a count of seeds")
    parser.add_argument("last", type=int, nargs="?")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one seed in full")
    parser.add_argument("--kind", action="append", help="report only such faults, as in 'late'")
    parser.add_argument("--calls", action="store_true", help="with a group, or with batches")
    given = parser.parse_args()
    if given.show is not None:
        return show(given.show, given.calls)
    seeds = range(given.first) if given.last is None else range(given.first, given.last + 1)
    return soak(seeds, given.kind, given.calls)


if __name__ == "__main__":
    sys.exit(bool(main()))
