"""A standby: how it follows the leader's reloads, and what its definitions lack."""

import logging
import math
import os
import time
from collections.abc import Iterable

from headwater.ledger import Ledger
from headwater.model.deployments import SINGLE, Following
from headwater.model.errors import UsageError
from headwater.model.graph import Graph
from headwater.model.renames import declared_renames
from headwater.model.wording import some
from headwater.plan import Planner
from headwater.processes.pulse import Backoff
from headwater.scheduler.projects.lineup import Lineup, described
from headwater.scheduler.projects.load import Load, load_seconds
from headwater.scheduler.projects.roster import outdated

_NAMED = 10  # in one message, and also the most alerts that one takeover raises
_NOTE_SECONDS = 2.0
_NOT_DEPLOYED = (
    "The leader does not run it, so a takeover leaves it out. To add it, run `headwater reload`."
)

log = logging.getLogger("headwater")


class Standby:
    """Keeps a lineup at the projects and versions that the leader has deployed."""

    def __init__(self, ledger: Ledger, lineup: Lineup) -> None:
        self._ledger = ledger
        self._lineup = lineup
        self._seen = ledger.deployments()
        self._reported: dict[str, Load] = {}
        self._retries: dict[str, tuple[float, Backoff]] = {}
        self._compared: object = None
        self._noted: tuple[Following | None, float] = None, 0.0

    @property
    def behind(self) -> bool:
        """Whether it lacks the deployed code of some project, which another standby may have."""
        return any(self._lacks(load) for load in self._lineup.loads.values())

    def follow(self) -> None:
        """Load what has been reloaded since the last call. It does not wait."""
        before, self._seen = self._seen, self._ledger.deployments()
        for name in before.keys() - self._seen.keys():
            if load := self._lineup.loads.pop(name, None):
                load.close()
        # Its own workspace file may be older than the leader's, so the ledger's list counts.
        follows_list = self._lineup.paths.is_workspace and self._seen and SINGLE not in self._seen
        for name in self._lineup.loads.keys() - self._seen.keys() if follows_list else ():
            self._lineup.loads.pop(name).close()
            log.warning("%s", described(name, _NOT_DEPLOYED))
        for name, stored in self._seen.items():
            load = self._lineup.loads.get(name)
            unlisted = follows_list and load is None and stored.version
            if unlisted or stored.reloads > (before[name].reloads if name in before else 0):
                self._retries.pop(name, None)
                self._load(name, stored.version)
            elif load and load.done.is_set():
                load.inherited = True
                self._review(load)
        self._note()

    def difference(self) -> str | None:
        """Return a warning, once, if a takeover would run other definitions than the leader's."""
        ours = {
            n: x.loaded for n, x in self._lineup.loads.items() if x.loaded and not self._lacks(x)
        }
        theirs = {name: each.version for name, each in self._seen.items() if each.version}
        other = {n: each.digest for n, each in ours.items() if each.digest != theirs.get(n)}
        compared = other, theirs
        if compared == self._compared or not (other or theirs.keys() - self._lineup.loads.keys()):
            return None
        self._compared = compared
        before = self._ledger.project_graphs()
        after = [graph for n, graph in before.items() if n in self._lineup.loads and n not in ours]
        after += [each.graph for each in ours.values()]
        effects = [
            f"{verb} {some(names, _NAMED)}"
            for verb, names in (
                ("stop", dropped(before.values(), after)),
                ("start", dropped(after, before.values())),
            )
            if names
        ]
        return (
            "This standby has other definitions than the leader. A takeover would "
            f"{' and '.join(effects) or 'run the same jobs with other code or settings'}. "
            "Give both the same code and release, unless you are deploying a change."
        )

    def _note(self) -> None:
        loads, followed, lacking = self._lineup.loads, {}, []
        for name, stored in self._seen.items():
            load = loads.get(name)
            done = load is not None and load.done.is_set()  # first, so that its outcome is final
            retrying = not done and name in self._retries
            if load is None or retrying or self._lacks(load):
                lacking.append(name)
            if load is None or retrying or done:
                followed[name] = stored.reloads
        following = Following(os.uname().nodename, os.getpid(), followed, tuple(lacking))
        if following != self._noted[0] or time.monotonic() > self._noted[1] + _NOTE_SECONDS:
            self._ledger.note_standby(following)
            self._noted = following, time.monotonic()

    def _lacks(self, load: Load) -> bool:
        stored = self._seen.get(load.name)
        return bool(stored and stored.version and (load.error or outdated(load, stored)))

    def _load(self, name: str, version: str) -> None:
        paths = self._lineup.paths
        try:
            load = paths.maker(name)()
        except UsageError as error:
            load = Load.refused(name, error)
        load.must_be = version
        self._lineup.replace(load)
        load.start(load_seconds())

    def _review(self, load: Load) -> None:
        """The deployed files may reach this machine later than the leader's, so it tries again."""
        name, fresh = load.name, self._reported.get(load.name) is not load
        self._reported[name] = load
        if not self._lacks(load):
            if fresh and load.must_be:
                log.info("%s", described(name, f"This standby has loaded version {load.version}."))
            return
        if name not in self._retries:
            problem = load.error or outdated(load, self._seen[name])
            log.warning("This standby lacks the deployed code. %s", described(name, problem))
        retry_at, backoff = self._retries.get(name, (math.inf, Backoff(1.0, 60.0)))
        if fresh or retry_at == math.inf:
            self._retries[name] = time.monotonic() + backoff.next(), backoff
        elif time.monotonic() >= retry_at:
            self._load(name, self._seen[name].version)


def dropped(before: Iterable[Graph], after: Iterable[Graph]) -> list[str]:
    """Return the jobs and watched assets that go untended when some graphs follow others."""
    names = {name for graph in before for name in _tended(graph)}
    for graph in after:
        names -= _tended(graph) | {each.renamed_from for each in declared_renames(graph)}
    return sorted(names)


def report_takeover(planner: Planner, before: Iterable[Graph], after: Iterable[Graph]) -> None:
    """Alert for what a new leader drops."""
    names = dropped(before, after)
    for name in names[:_NAMED]:
        others = [other for other in names if other != name]
        planner.report_dropped(
            name,
            f"{name} has stopped: a standby took over, and its definitions lack it"
            f"{f' and also {some(others, _NAMED)}' if others else ''}. "
            "Unless that was meant, restart the scheduler with the last leader's code.",
        )


def _tended(graph: Graph) -> set[str]:
    return {job.name for job in graph.jobs} | {a.name for a in graph.assets if a.watches}
