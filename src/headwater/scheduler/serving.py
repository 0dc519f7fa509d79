"""What a server keeps up around its projects for one term: reloads, sidecars and their log."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from headwater.ledger import Ledger
from headwater.model.commands import Reload
from headwater.model.graph import Remark
from headwater.model.wording import count
from headwater.scheduler.projects.lineup import Lineup, described
from headwater.scheduler.projects.load import Load
from headwater.scheduler.projects.roster import Change
from headwater.scheduler.reloader import Reloader
from headwater.scheduler.sidecar.fleet import Sidecars
from headwater.scheduler.term import Term

if TYPE_CHECKING:
    from headwater.scheduler.edits import Editors

log = logging.getLogger("headwater")


class Serving:
    """It ends with its term. With `follow_edits`, a project reloads whenever its files change."""

    def __init__(
        self,
        term: Term,
        ledger: Ledger,
        lineup: Lineup,
        first: Change,
        on_trouble: Callable[[str, str | None], None],
        *,
        follow_edits: bool,
    ) -> None:
        self._roster = term.roster
        self._remarked: set[Remark] = set()
        self._sidecars = Sidecars(term.scheduler, ledger, on_trouble)
        term.companions.callback(self._sidecars.close)
        self._reloader = Reloader(term, lineup, first, self._follow)
        term.companions.callback(self._reloader.close)
        term.scheduler.on_reload = self._reloader.ask
        self._editors: Editors | None = None
        if follow_edits:
            from headwater.scheduler import edits

            self._editors = edits.Editors(lineup.paths.origin, self._reload)
            term.companions.callback(self._editors.close)
        self._sidecars.follow(first)
        if self._editors:
            self._editors.follow(first)

    def announce(self, first: Change) -> None:
        """Log what the term began with, less the line that names it."""
        for load in first.loads:
            if load.error:
                self._log_failure(load)
        self._remark(first)

    def _reload(self, project: str | None) -> None:
        self._reloader.ask(Reload(project), lambda reply: None, timed=False)

    def _follow(self, change: Change) -> None:
        self._sidecars.follow(change)
        if self._editors:
            self._editors.follow(change)
        for load in change.loads:
            if load.error:
                self._log_failure(load)
            elif load.loaded and load.origin:
                what = f"{count(len(load.loaded.graph.jobs), 'job')} from {load.origin.target}"
                verb = "Reloaded" if load.asked else "Loaded"
                log.info("%s", described(load.name, f"{verb} {what}, as version {load.version}."))
        self._remark(change)

    def _log_failure(self, load: Load) -> None:
        if load.name in self._roster.running:
            outcome = "The last good definitions go on running."
        else:
            outcome = "Its jobs wait until it has loaded."
        log.error("%s\n%s", described(load.name, load.error), outcome)

    def _remark(self, change: Change) -> None:
        """Log what the loaders say of the projects, less what they said of the last load."""
        if change.topology is None:
            return
        remarks = change.topology.graph.remarks
        for each in remarks:
            if each not in self._remarked:
                where = f"{each.location}: " if each.location else ""
                level = logging.WARNING if each.warns else logging.INFO
                log.log(level, "%s%s", where, each.message)
        self._remarked = set(remarks)
