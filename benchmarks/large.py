"""A large project whose ledger is filled directly, as if everything in it had run.

`fill(folder)` writes definitions.py and .headwater/ there: 10,000 assets, of which 100 have
10,000 hourly partitions each, and one past run, attempt and update for every slot.
"""

import time
from datetime import UTC, datetime
from pathlib import Path

from headwater.define.loading import load
from headwater.ledger import Holder, Ledger
from headwater.model.facts import Arrivals, Counters, Progress, Timing
from headwater.model.graph import Origin
from headwater.model.reasons import Reason, Why
from headwater.model.records import Attempt, Outcome, Run, RunState, Slot, StepProgress, Update
from headwater.model.storage import Changes
from headwater.model.topology import JobNode
from headwater.plan import Planner
from headwater.scheduler.settings import Settings

ROWS_PER_COMMIT = 20_000
RUN_SECONDS = 2.0
DEFINITIONS = """
import headwater as hw

hours = hw.Hourly({start!r}, end={end!r})
feeds = [hw.Asset(f"feed_{{n}}") for n in range({width})]


def make(name, reads, **options):
    return hw.asset(name=name, reads=reads, **options)(lambda: None)


def parents(n):
    if n < {width}:
        return [f"feed_{{n}}"]
    row = n - n % {width} - {width}
    return [f"table_{{row + (n + step) % {width}}}" for step in range(1 + n % 2)]


tables = [
    make(f"table_{{n}}", parents(n), max_lag="1d" if n >= {tables} - {width} else "downstream")
    for n in range({tables})
]
series = [
    make(f"hourly_{{n}}", [f"hourly_{{n - 1}}"] if n % 5 else [], partitions=hours)
    for n in range({series})
]
"""


def fill(folder: Path, assets: int = 10_000, series: int = 100, hours: int = 10_000) -> Settings:
    now = time.time()
    end = now // 3600 * 3600
    width = max((assets - series) // 10, 1)
    definitions = folder / "definitions.py"
    definitions.write_text(
        DEFINITIONS.format(
            start=datetime.fromtimestamp(end - hours * 3600, UTC).isoformat(),
            end=datetime.fromtimestamp(end, UTC).isoformat(),
            width=width,
            tables=assets - series - width,
            series=series,
        )
    )
    origin = Origin("file", str(definitions), str(folder))
    loaded, settings = load(origin), Settings.at(folder / ".headwater")
    with Ledger.open(settings.db_url) as ledger:
        writer = ledger.lock(Holder.here("benchmark"))
        # The planner's own first load says how each job's declarations are remembered.
        planner = Planner(writer.snapshot(), writer.archive, now, asked_only=True)
        planner.load(loaded.topology)
        facts = planner.state.take_changes().facts
        progress = {fact.job: fact for fact in facts if isinstance(fact, Progress)}
        history = _History(planner.state.counters, now)
        history.changes.graph, history.changes.origin = loaded.graph, origin
        for name, asset in loaded.topology.assets.items():
            if not asset.writers:
                history.arrive(name)
        for node in loaded.topology.order:
            history.build(node, progress[node.name])
            if len(history.changes.runs) >= ROWS_PER_COMMIT:
                writer.commit(history.take())
        writer.commit(history.take())
        writer.release()
    return settings


class _History:
    def __init__(self, counters: Counters, now: float) -> None:
        self.changes = Changes()
        self._counters = counters
        self._now = now

    def take(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        changes.facts.append(self._counters)
        return changes

    def arrive(self, name: str) -> None:
        self._counters.position += 1
        position, moment = self._counters.position, self._now - 60
        self.changes.updates.append(Update(position, name, "", "", moment))
        self.changes.facts.append(Arrivals(name, "", 1, position, moment))

    def build(self, node: JobNode, progress: Progress) -> None:
        slots = [("", self._now - 30)]
        if periods := node.partitions.periods:
            numbers = periods.between(periods.first, int(periods.stop))
            slots = [(periods.key(number), periods.falls_due(number)) for number in numbers]
        for key, started in slots:
            self._succeed(node, key, started)
        progress.built, progress.duration = {"": len(slots)}, Timing(RUN_SECONDS)
        progress.updated = ended = slots[-1][1] + RUN_SECONDS
        arrivals = Arrivals(node.name, node.scheme, len(slots), self._counters.position, ended)
        self.changes.facts += [progress, arrivals]

    def _succeed(self, node: JobNode, key: str, started: float) -> None:
        counters, changes, ended = self._counters, self.changes, started + RUN_SECONDS
        name, scheme, read = node.name, node.scheme, counters.position
        counters.position += 1
        counters.attempt = counters.run = id = counters.run + 1
        changes.updates.append(Update(counters.position, name, scheme, key, ended, run=id))
        changes.attempts.append(Attempt(id, id, name, 1, started, ended, Outcome.SUCCEEDED))
        changes.runs.append(
            Run(
                *(id, name, scheme, key, Reason(Why.MISSING), started, started),
                state=RunState.SUCCEEDED,
                position=read,
                started=started,
                ended=ended,
                steps={name: StepProgress(attempts=1, outcome=Outcome.SUCCEEDED)},
            )
        )
        changes.slots.append(
            Slot(
                *(name, scheme, key),
                complete=True,
                position=read,
                started=started,
                run=id,
                outcome=RunState.SUCCEEDED,
                tried=read,
                ended=ended,
            )
        )
