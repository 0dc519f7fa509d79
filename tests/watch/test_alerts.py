import time

import pytest

from headwater.ledger import Holder, Ledger
from headwater.model.errors import HeadwaterError
from headwater.model.records import Alert
from headwater.model.storage import Changes
from headwater.scheduler.alerts import Courier
from headwater.scheduler.alerts_apprise import alert_urls


class Destination:
    def __init__(self):
        self.received = []
        self.refused = set()

    def __call__(self, alert):
        if alert.id in self.refused:
            raise HeadwaterError("refused")
        self.received.append(alert.id)


@pytest.fixture
def ledger():
    return Ledger.throwaway()


@pytest.fixture
def raise_alerts(ledger):
    writer = ledger.lock(Holder.here("test"))

    def raise_alerts(*ids, age_seconds=0):
        when = time.time() - age_seconds
        writer.commit(Changes(alerts=[Alert(id, "failed", "a", "", when, "x") for id in ids]))

    return raise_alerts


def test_a_new_destination_is_spared_old_alerts_and_a_known_one_misses_none(ledger, raise_alerts):
    destination = Destination()
    raise_alerts(1, age_seconds=86400)
    raise_alerts(2)
    Courier("pager", destination, ledger).run_once()
    raise_alerts(*range(3, 300), age_seconds=86400)
    Courier("pager", destination, ledger).run_once()
    assert destination.received == list(range(2, 300))


def test_order_is_kept_until_one_alert_keeps_failing(ledger, raise_alerts):
    destination = Destination()
    courier = Courier("pager", destination, ledger)
    destination.refused = {2}
    raise_alerts(1, 2, 3)
    assert [courier.run_once(), courier.run_once()] == ["refused", "refused"]
    assert destination.received == [1]
    raise_alerts(4)
    assert [courier.run_once(), courier.run_once()] == ["refused", "refused"]
    assert destination.received == [1, 3, 4]
    destination.refused.clear()
    assert courier.run_once() is None
    assert destination.received == [1, 3, 4, 2]
    assert ledger.undelivered_alerts("pager") == []


def test_urls_as_people_list_them(monkeypatch):
    text = " a://x?to=p,q,b://y;c://z, \r\nd://w a://x?to=p,q,"
    monkeypatch.setenv("HEADWATER_ALERT_URLS", text)
    assert alert_urls() == ["a://x?to=p,q", "b://y", "c://z", "d://w"]
