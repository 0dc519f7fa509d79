"""`Client`: the methods that act, and the choice of a side."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from msgspec.structs import replace

from headwater.client.looking import Looking
from headwater.client.sides import Answer, Given, LocalSide, Side
from headwater.ledger import Ledger
from headwater.model.access import Role
from headwater.model.errors import HeadwaterError, UsageError
from headwater.scheduler.home import settings_here
from headwater.scheduler.upkeep import Collected
from headwater.service import Service, access
from headwater.service.forgetting import Forgotten
from headwater.service.projects import ProjectView
from headwater.service.quality import Accepted
from headwater.service.sending import only_if_scheduled
from headwater.service.views.assets import Recorded
from headwater.service.views.partitions import CarryView, Marked, Switched
from headwater.service.views.requests import PreviewView, RequestView
from headwater.service.views.runs import RunDetail
from headwater.service.views.system import Health, Resumed
from headwater.web import api, shapes

Json = dict[str, Any]
Only = Literal["missing", "stale", "failed"]

_LONGEST_POLL_SECONDS = 0.25


class Client(Looking):
    """Headwater's commands, for a program or a notebook.

    `url` and `token` default to HEADWATER_URL and HEADWATER_TOKEN. With no URL it uses the ledger
    that the command line would. Each method that acts takes a `reason` for the audit trail, and
    returns once the scheduler has applied it. A refusal raises `HeadwaterError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._reason: str | None = None
        self._ledger: Ledger | None = None
        settings = settings_here()
        if url is not None or settings.url:
            from headwater.client.remote import HttpSide

            self._side = HttpSide(url or settings.url or "", token or settings.token)
            return
        if not Ledger.exists(settings.db_url):
            raise UsageError(
                "No ledger is here, and no server is named. Give a URL or set HEADWATER_URL, or "
                "work in the project's folder once `headwater run` has built something."
            )
        self._ledger = ledger = Ledger.open(settings.db_url)
        service = Service(ledger, settings.store_url, deliver=only_if_scheduled(ledger))
        self._side = LocalSide(service)

    @classmethod
    def _on(cls, side: Side, reason: str | None) -> Self:
        """For the command line, which finds its own side and has one reason for everything."""
        client = cls.__new__(cls)
        client._side, client._reason, client._ledger = side, reason, None
        return client

    def close(self) -> None:
        """Let go of a local ledger."""
        if self._ledger is not None:
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(
        self,
        *selection: str,
        partition: str | None = None,
        force: bool = False,
        params: Json | None = None,
        reason: str | None = None,
    ) -> RequestView:
        """Ask for what is missing, stale, failed or late, with its upstream."""
        given = shapes.BuildBody(list(selection), partition, force, params)
        return self._act(api.build, given, reason)

    def trigger(
        self,
        job: str,
        partition: str | None = None,
        *,
        params: Json | None = None,
        publish: bool = True,
        reason: str | None = None,
    ) -> RequestView:
        """Ask for a run of one job, whatever its state."""
        return self._act(api.trigger, shapes.TriggerBody(job, partition, params, publish), reason)

    def backfill(
        self,
        *selection: str,
        first: str | None = None,
        last: str | None = None,
        only: Only | None = None,
        force: bool = False,
        concurrency: int | None = None,
        wake: bool = True,
        params: Json | None = None,
        reason: str | None = None,
    ) -> RequestView:
        """Ask for an inclusive range of partitions to be made complete."""
        options = first, last, only, force, concurrency, wake, params
        return self._act(api.start_backfill, shapes.BackfillBody(list(selection), *options), reason)

    def preview_backfill(
        self,
        *selection: str,
        first: str | None = None,
        last: str | None = None,
        only: Only | None = None,
        force: bool = False,
        concurrency: int | None = None,
        wake: bool = True,
        params: Json | None = None,
        workers: int | None = None,
    ) -> PreviewView:
        """Say what a backfill would do, and start nothing."""
        options = first, last, only, force, concurrency, wake, params, workers
        return self._side.call(api.preview_backfill, shapes.PreviewBody(list(selection), *options))

    def wait(self, request: RequestView | int, *, timeout: float | None = None) -> RequestView:
        """Return a request once it has ended, or is paused or stalled with nothing running."""
        id = request if isinstance(request, int) else request.id
        began, pause_seconds = time.monotonic(), 0.01
        while not self.is_at_rest(found := self.request(id)):
            if timeout is not None and time.monotonic() - began > timeout:
                raise HeadwaterError(f"Request {id} is still under way after {timeout:g} s.")
            time.sleep(pause_seconds)
            pause_seconds = min(pause_seconds * 1.5, _LONGEST_POLL_SECONDS)
        return found

    def is_at_rest(self, request: RequestView) -> bool:
        """Whether a request will not move on without someone's help."""
        if not request.live:
            return True
        held = request.state != "open" or request.stalled is not None
        return held and not self.runs(request=request.id, states=("queued", "running"), limit=1)

    def pause_request(self, id: int, *, reason: str | None = None) -> RequestView:
        """Start no more runs of a backfill."""
        return self._act(api.pause_request, shapes.ActOnId(id), reason)

    def resume_request(self, id: int, *, reason: str | None = None) -> RequestView:
        """Go on with a paused backfill."""
        return self._act(api.resume_request, shapes.ActOnId(id), reason)

    def cancel_request(self, id: int, *, reason: str | None = None) -> RequestView:
        """End a backfill or another request, and stop the runs that nothing else wants."""
        return self._act(api.cancel_request, shapes.ActOnId(id), reason)

    def rerun_failed(self, id: int, *, reason: str | None = None) -> RequestView:
        """Start a backfill of what failed in this one and is still failed."""
        return self._act(api.rerun_failed, shapes.ActOnId(id), reason)

    def cancel_run(
        self, id: int, *, keep_update: bool = False, reason: str | None = None
    ) -> RunDetail:
        """Stop a run. Unless `keep_update`, a failed `per_update` run has its update given up."""
        return self._act(api.cancel_run, shapes.CancelBody(id, keep_update), reason)

    def retry_run(self, id: int, *, reason: str | None = None) -> RequestView:
        """Run a failed or cancelled run again, from the step at which it stopped."""
        return self._act(api.retry_run, shapes.ActOnId(id), reason)

    def pause(self, *selection: str, reason: str | None = None) -> Health:
        """Start no more runs of these jobs, or of any."""
        return self._act(api.pause, shapes.PauseBody(list(selection)), reason)

    def resume(
        self,
        *selection: str,
        skip_missed: bool = False,
        dry_run: bool = False,
        reason: str | None = None,
    ) -> Resumed:
        """Undo a pause, and count the runs that were waiting."""
        given = shapes.ResumeBody(list(selection), skip_missed, dry_run)
        return self._act(api.resume, given, reason)

    def update(
        self,
        name: str,
        *partitions: str,
        partition: str | None = None,
        extra: Json | None = None,
        data_version: str | None = None,
        id: str | None = None,
        reason: str | None = None,
    ) -> Recorded:
        """Record that an asset has a new version: of all the partitions given, or of none."""
        keys = [*partitions, *filter(None, [partition])]
        if len(keys) < 2:
            key = keys[0] if keys else None
            given = shapes.UpdateBody(name, key, extra, id, data_version)
            return self._act(api.record_update, given, reason)
        if id:
            raise UsageError("An id names one update, so give it with one partition.", "id")
        several = shapes.UpdatesBody(name, keys, extra, data_version)
        return self._act(api.record_updates, several, reason)

    def mark(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        reason: str | None = None,
    ) -> Marked:
        """Adopt data that exists: make a range complete without running it."""
        return self._act(api.mark_partitions, shapes.MarkBody(name, first, last), reason)

    def freeze(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        reason: str | None = None,
    ) -> Switched:
        """Keep a range of partitions from running, whoever asks."""
        return self._act(api.freeze_partitions, shapes.MarkBody(name, first, last), reason)

    def thaw(
        self,
        name: str,
        first: str | None = None,
        last: str | None = None,
        *,
        reason: str | None = None,
    ) -> Switched:
        """Let a range of partitions run again."""
        return self._act(api.thaw_partitions, shapes.MarkBody(name, first, last), reason)

    def retire(self, name: str, key: str, *, reason: str | None = None) -> Switched:
        """Take a key out, here and in the jobs below that share it."""
        return self._act(api.retire_key, shapes.KeyBody(name, key), reason)

    def reinstate(self, name: str, key: str, *, reason: str | None = None) -> Switched:
        """Bring a retired key back."""
        return self._act(api.reinstate_key, shapes.KeyBody(name, key), reason)

    def preview_carry(self, name: str) -> CarryView:
        """Say what the complete partitions of a job's earlier scheme cover."""
        return self._side.call(api.preview_carry, shapes.ByName(name))

    def carry(self, name: str, *, reason: str | None = None) -> Marked:
        """Mark what the complete partitions of a job's earlier scheme cover."""
        return self._act(api.carry_partitions, shapes.ActOnName(name), reason)

    def accept(self, name: str, partition: str | None = None, *, reason: str) -> Accepted:
        """Publish a version that a blocking check has refused."""
        return self._side.call(
            api.accept_refused, shapes.AcceptBody(name, partition, reason=reason)
        )

    def forget(self, name: str, *, reason: str | None = None) -> Forgotten:
        """Remove the history and the values of a name that is no longer defined."""
        return self._act(api.forget_name, shapes.ActOnName(name), reason)

    def reload(
        self, project: str | None = None, *, timeout: str | None = None, reason: str | None = None
    ) -> list[ProjectView]:
        """Have the server load definitions again, and return once they are live."""
        return self._act(api.reload, shapes.ReloadBody(project, timeout), reason)

    def gc(
        self, keep: str | None = None, *, dry_run: bool = False, reason: str | None = None
    ) -> Collected:
        """Remove old values, logs and history that nothing uses."""
        return self._act(api.collect_garbage, shapes.CollectBody(keep, dry_run), reason)

    def create_token(
        self,
        name: str,
        role: Role | None = None,
        *,
        project: str | None = None,
        assets: Sequence[str] = (),
        expires: str | None = None,
        reason: str | None = None,
    ) -> access.NewToken:
        """Make a named token. Its secret is returned this once."""
        names = [assets] if isinstance(assets, str) else list(assets)
        given = shapes.TokenBody(name, role, project, names, expires)
        return self._act(api.create_token, given, reason)

    def revoke_token(self, name: str, *, reason: str | None = None) -> access.Revoked:
        """End a token and its sessions, or the sessions of a person."""
        return self._act(api.revoke_token, shapes.ActOnName(name), reason)

    def _act(
        self, handler: Callable[[Service, Given], Answer], given: Given, reason: str | None
    ) -> Answer:
        return self._side.call(handler, replace(given, reason=reason or self._reason))


def load(name: str, partition: str | None = None, *, unpickle: bool = False) -> Any:
    """Return an asset's newest stored value: from HEADWATER_URL if that is set, else from here.

    From a server, a value that is not a table is loaded only with `unpickle`.
    """
    with Client() as client:
        return client.load(name, partition, unpickle=unpickle)
