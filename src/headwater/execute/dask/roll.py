"""Which version of each project the scheduler runs, and which Dask workers serve it."""

import itertools

from headwater.execute.dask.bay import Served, Wanted
from headwater.execute.dask.station import Answer
from headwater.execute.host import Host
from headwater.model.deployments import SINGLE
from headwater.model.facts import Worker, Workforce

_SILENT = "it does not answer"


class Roll:
    def __init__(self) -> None:
        self.wanted: dict[str, Wanted] = {}
        self._absent: dict[str, str] = {}  # why the scheduler itself lacks a project's code
        self._limits: dict[str, int] = {}
        self._lacking: set[str] = set()  # the entries that say a worker does not have a project
        self._serials = itertools.count(1)

    def load(self, host: Host) -> None:
        name, spawner = host.origin.project, host.spawner
        self.withdraw(name, None)
        self.wanted[name] = Wanted(
            next(self._serials), host.origin, host.wait().digest, spawner.python, spawner.workspace
        )
        if spawner.workers:
            self._limits[name] = spawner.workers

    def withdraw(self, project: str, why: str | None) -> None:
        for known in (self.wanted, self._absent, self._limits):
            known.pop(project, None)
        if why is not None:
            self._absent[project] = why

    def is_ready(self, answer: Answer, project: str) -> bool:
        return project in self.wanted and self._served(answer, project).usable > 0

    def is_loading(self, answer: Answer) -> bool:
        standings = (self._served(answer, name) for name in self.wanted)
        return any(not (each.usable or each.problem) for each in standings)

    def workers(self, answer: Answer, *, heard: bool) -> list[Worker]:
        """Describe one Dask worker. Work may be queued for a project that it is still loading."""
        name, slots, provides = answer.name, answer.slots, answer.provides
        if not heard:
            return [Worker(name, slots, provides, _SILENT)]
        standings = {project: self._served(answer, project) for project in sorted(self.wanted)}
        if single := standings.get(SINGLE):
            return [Worker(name, single.usable or slots, provides, single.problem)]
        served = tuple(project for project, each in standings.items() if not each.problem)
        workers = [Worker(name, slots, provides, projects=served)] if served else []
        for project, each in standings.items():
            if each.problem:
                workers.append(Worker(f"{name}:{project}", slots, {}, each.problem, (project,)))
                if each.absent:
                    self._lacking.add(workers[-1].name)
        return workers

    def workforce(self, workers: list[Worker]) -> Workforce:
        """A worker need not have every project, so its lack of one shows only if none has it."""
        served = {name for worker in workers if not worker.problem for name in worker.projects}
        shown = [w for w in workers if not (w.name in self._lacking and w.projects[0] in served)]
        self._lacking.clear()
        shown += [
            Worker(f"scheduler:{name}".rstrip(":"), problem=why, projects=(name,) if name else ())
            for name, why in self._absent.items()
        ]
        return Workforce(tuple(sorted(shown, key=lambda w: w.name)), limits=dict(self._limits))

    def _served(self, answer: Answer, project: str) -> Served:
        serial, served = self.wanted[project].serial, answer.projects.get(project)
        return served if served and served.serial == serial else Served(serial)
