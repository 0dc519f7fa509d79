"""Alerts to Slack, e-mail, webhooks and the rest, through Apprise. Its URLs are secrets."""

import logging
import os
import re
import threading
from typing import Any

from headwater.model.errors import HeadwaterError, import_extra
from headwater.model.records import Alert

URLS_VARIABLE = "HEADWATER_ALERT_URLS"
# A URL may have commas of its own, so only one that is followed by a scheme separates.
_SEPARATOR = re.compile(r"[,;]?\s+|[,;](?=[A-Za-z][A-Za-z0-9+.-]*://|$)")
_TYPES = {
    "recovered": "success",
    "failed": "failure",
    "watcher": "failure",
    "dropped": "failure",
    "check": "failure",
}
_loading = threading.Lock()  # Apprise finds its plugins on first use


def alert_urls() -> list[str]:
    found = (each.strip("'\"") for each in _SEPARATOR.split(os.environ.get(URLS_VARIABLE, "")))
    return list(dict.fromkeys(filter(None, found)))


class AppriseUrl:
    def __init__(self, url: str) -> None:
        self._url = url
        self._client: Any = None

    def open(self) -> None:
        with _loading:
            apprise = import_extra("apprise", "alerts", URLS_VARIABLE)
            # Its log has parts of URLs, and whatever the other side answered.
            logging.getLogger("apprise").disabled = True
            client = apprise.Apprise(
                asset=apprise.AppriseAsset(app_id="Headwater", async_mode=False)
            )
            if not client.add(self._url):
                raise HeadwaterError(
                    "It is not an Apprise URL. Write it like slack://TOKEN/#channel, or for a "
                    "webhook like jsons://host/path."
                )
        self._client = client

    def __call__(self, alert: Alert) -> None:
        subject = f"{alert.asset} [{alert.key}]" if alert.key else alert.asset
        sent = self._client.notify(
            title=f"Headwater: {alert.kind}: {subject}",
            body=alert.message or alert.kind,
            notify_type=_TYPES.get(alert.kind, "warning"),
            body_format="text",  # so that it is escaped for a service that takes markup
        )
        if not sent:
            raise HeadwaterError(
                "It refused the alert or did not answer. Try it with: apprise -vv -b test URL"
            )
