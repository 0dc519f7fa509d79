"""Delivery of stored alerts, at least once, to handlers and to Apprise URLs.

Each destination has a thread and a mark in the ledger, so one that hangs or fails holds up no
other, and a restart goes on where it stopped. URLs are served from the scheduler's own process:
they must still be told when the definitions cannot be loaded.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from headwater.model.errors import HeadwaterError
from headwater.model.facts import Notice
from headwater.model.records import Alert
from headwater.model.storage import Changes
from headwater.scheduler.alerts_apprise import URLS_VARIABLE, AppriseUrl, alert_urls

if TYPE_CHECKING:
    from headwater.ledger import Ledger
    from headwater.scheduler.core import Scheduler

FIRST_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 300.0
NEW_DESTINATION_SECONDS = 3600.0  # of earlier alerts, for one that has had none
TRIES_IN_ORDER = 3  # after these, later alerts go ahead of one that keeps failing
CLOSE_SECONDS = 2.0
_PAGE = 100
_TOPIC = "alerts:"

Deliver = Callable[[Alert], None]

log = logging.getLogger("headwater.alerts")


class Courier:
    """Takes the alerts to one destination."""

    def __init__(self, destination: str, deliver: Deliver, ledger: "Ledger") -> None:
        self._destination = destination
        self._deliver = deliver
        self._ledger = ledger
        self._enrolled = False
        self._failures: dict[int, int] = {}  # by alert
        self._ahead: set[int] = set()  # delivered, and beyond the mark
        self.news = threading.Event()
        self.finishing = False
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        self.news.set()

    def run_once(self) -> str | None:
        """Deliver what is waiting, and return what went wrong, if anything did."""
        try:
            if not self._enrolled:
                self._ledger.enrol(self._destination, time.time() - NEW_DESTINATION_SECONDS)
                if isinstance(self._deliver, AppriseUrl):
                    self._deliver.open()  # a mistake in it should show before an alert needs it
                self._enrolled = True
            while alerts := self._ledger.undelivered_alerts(
                self._destination, limit=len(self._ahead) + len(self._failures) + _PAGE
            ):
                if (trouble := self._round(alerts)) or self.stopped:
                    return trouble
        except HeadwaterError as error:
            return str(error)
        return None

    def _round(self, alerts: list[Alert]) -> str | None:
        trouble = None
        for alert in alerts:
            if self.stopped:
                break
            if alert.id not in self._ahead:
                try:
                    self._deliver(alert)
                except HeadwaterError as error:
                    trouble = trouble or str(error)
                    self._failures[alert.id] = self._failures.get(alert.id, 0) + 1
                    if self._failures[alert.id] < TRIES_IN_ORDER:
                        break
                    continue
                self._failures.pop(alert.id, None)
                self._ahead.add(alert.id)
            if trouble is None:
                self._ledger.mark_delivered(self._destination, alert.id)
                self._ahead.remove(alert.id)
        return trouble


class Dispatch:
    """Keeps a courier running for each destination, and shows a notice while one fails."""

    def __init__(self, scheduler: "Scheduler", ledger: "Ledger") -> None:
        self._scheduler = scheduler
        self._ledger = ledger
        self._routes: dict[str, tuple[Courier, threading.Thread]] = {}  # by what people call it
        self._urls: dict[str, tuple[str, Deliver]] = {}
        for number, url in enumerate(alert_urls(), 1):
            self._urls[f"URL {number} of {URLS_VARIABLE}"] = url, AppriseUrl(url)
        scheduler.on_commit.append(self._committed)

    def load(self, handlers: Mapping[str, Deliver]) -> None:
        wanted = {
            f"the handler {name}": (f"handler:{name}", each) for name, each in handlers.items()
        }
        wanted |= self._urls
        routes = dict(self._routes)
        for name in routes.keys() - wanted.keys():
            routes.pop(name)[0].stop()
        for name, (destination, deliver) in wanted.items():
            if name not in routes:
                courier = Courier(destination, deliver, self._ledger)
                thread = threading.Thread(target=self._serve, args=(name, courier), daemon=True)
                routes[name] = courier, thread
                thread.start()
            routes[name][0].news.set()  # a handler that failed may have been mended
        self._routes = routes
        self._scheduler.post(self._withdraw_obsolete)

    def close(self) -> None:
        """Give what is waiting a moment to go out. The rest is sent after the next start."""
        self._scheduler.on_commit.remove(self._committed)
        deadline = time.monotonic() + CLOSE_SECONDS
        for courier, _ in self._routes.values():
            courier.finishing = True
            courier.news.set()
        for courier, thread in self._routes.values():
            thread.join(max(0.0, deadline - time.monotonic()))
            courier.stop()

    def _committed(self, changes: Changes) -> None:
        if changes.alerts:
            for courier, _ in self._routes.values():
                courier.news.set()

    def _serve(self, name: str, courier: Courier) -> None:
        shown: str | None = ""
        pause = FIRST_RETRY_SECONDS
        while not courier.stopped:
            courier.news.clear()
            last = courier.finishing
            trouble = courier.run_once()
            if last or courier.stopped:
                return
            message = trouble and f"Alerts are not reaching {name}, and are kept for it. {trouble}"
            if message != shown:
                shown = message
                self._scheduler.post(partial(self._scheduler.notice, _TOPIC + name, message))
                if message:
                    log.warning("%s", message)
            courier.news.wait(pause if trouble else None)
            pause = min(pause * 2, MAX_RETRY_SECONDS) if trouble else FIRST_RETRY_SECONDS

    def _withdraw_obsolete(self) -> None:
        for notice in self._ledger.facts(Notice):
            name = notice.topic.removeprefix(_TOPIC)
            if name != notice.topic and name not in self._routes:
                self._scheduler.notice(notice.topic, None)
