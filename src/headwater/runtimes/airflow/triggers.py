"""Airflow's triggers: those that deferred tasks wait for, and those that watch assets."""

import asyncio
import contextlib
import queue
import threading
import traceback
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from headwater.runtimes.airflow import internals
from headwater.runtimes.airflow.messages import Supervisor, switchboard
from headwater.runtimes.airflow.project import Project
from headwater.watch.api import Change, Extension, Look, Site, Watcher, WatchError

STOP_SECONDS = 30.0  # for a trigger's `on_kill`
_RESTART_SECONDS = 1.0  # Airflow starts a watcher's trigger again once it has ended
_GLANCE_SECONDS = 0.1


@dataclass
class Deferral:
    """A task's trigger, and how the task goes on. It is stored with the step's wait."""

    classpath: str
    arguments: Any
    method: str
    keywords: Any
    instance: dict[str, Any]  # which task instance it is
    until: float | None = None
    superseded: list[int] = field(default_factory=list)


@contextlib.asynccontextmanager
async def _events(trigger: Any, supervisor: Supervisor) -> AsyncIterator[AsyncIterator[Any]]:
    switchboard.of_context.set(supervisor)
    try:
        async with contextlib.aclosing(trigger.run()) as events:
            yield events
    finally:
        with contextlib.suppress(Exception):  # as Airflow does
            await trigger.cleanup()


async def listen(deferral: Deferral, supervisor: Supervisor) -> dict[str, Any]:
    """Run a trigger until its first event, and return that or its failure as JSON data.

    Cancel it with the message "kill" to have the trigger stop its remote work.
    """
    supervisor.superseded = deferral.superseded
    try:
        trigger = internals.trigger_from(deferral.classpath, deferral.arguments)
        trigger.task_instance = internals.models.TaskInstance(**deferral.instance)
        async with _events(trigger, supervisor) as events:
            try:
                event = await anext(events, None)
            except asyncio.CancelledError as stop:
                if stop.args == ("kill",):
                    await asyncio.wait_for(trigger.on_kill(), STOP_SECONDS)
                raise
        if event is None:
            return {"error": ["The trigger ended without an event."]}
        if state := getattr(event, "task_instance_state", None):
            return {"ends": state.value, "xcoms": event.xcoms or {}}
        return {"payload": internals.serde.serialize(event.payload)}
    except Exception as error:
        return {"error": [internals.masked(each) for each in traceback.format_exception(error)]}


def listen_here(
    deferral: Deferral, project: Project, seconds: float | None
) -> dict[str, Any] | None:
    """Do the same where no process runs triggers, or return None if there is no event yet.

    No other run can move meanwhile, so a trigger that watches runs gets only one look.
    """

    async def briefly() -> dict[str, Any] | None:
        supervisor = Supervisor(project)
        task = asyncio.create_task(listen(deferral, supervisor))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (task.done() or supervisor.has_looked_at_runs):
                    await asyncio.wait([task], timeout=_GLANCE_SECONDS)
        await asyncio.wait([task], timeout=_GLANCE_SECONDS)
        return task.result() if task.done() else None

    return asyncio.run(briefly())


class _Loop:
    """The one event loop, in the watchers' process, of all triggers that watch assets."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="triggers", daemon=True).start()


class TriggerWatch(Extension):
    def __init__(self, asset: Any, watcher: Any, supervisor: Supervisor) -> None:
        super().__init__(watcher.name)
        self.asset = asset
        self.trigger = watcher.trigger
        self.supervisor = supervisor

    def open(self, site: Site) -> Watcher:
        return _TriggerWatcher(self, site)


class _TriggerWatcher(Watcher):
    """The trigger goes on only once its last event is stored, so that it can then let go of it."""

    def __init__(self, spec: TriggerWatch, site: Site) -> None:
        self._spec = spec
        self._wake = site.wake
        self._loop = site.shared(_Loop, _Loop).loop
        self._found: queue.SimpleQueue[tuple[Any, asyncio.Event]] = queue.SimpleQueue()
        self._running = asyncio.run_coroutine_threadsafe(self._run(), self._loop)
        self._running.add_done_callback(lambda _: site.wake())

    async def _run(self) -> None:
        spec = self._spec
        while True:
            classpath, arguments = spec.trigger.serialize()
            trigger = internals.trigger_from(classpath, internals.serde.serialize(arguments))
            trigger.asset_state_store = internals.AssetStateStoreAccessors(inlets=[spec.asset])
            async with _events(trigger, spec.supervisor) as events:
                async for event in events:
                    stored = asyncio.Event()
                    self._found.put((event.payload, stored))
                    self._wake()
                    await stored.wait()
            await asyncio.sleep(_RESTART_SECONDS)

    def look(self, cursor: Mapping[str, str]) -> Look:
        if self._running.done() and (error := self._running.exception()):
            raise WatchError(internals.masked(f"{type(error).__name__}: {error}"))
        if self._found.empty():
            return Look()
        payload, stored = self._found.get()
        extra = {"from_trigger": True, "payload": to_builtins(payload, enc_hook=repr)}

        def acknowledge() -> None:
            self._loop.call_soon_threadsafe(stored.set)

        return Look([Change(extra=extra)], acknowledge=acknowledge)

    def close(self) -> None:
        self._running.cancel()
