"""How long each page takes with 10,000 assets, a million partitions and a million past runs."""

import http.client
import json
import re
import statistics
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.figures import Figure
from benchmarks.large import fill
from benchmarks.served import get, served
from headwater.ledger import Ledger
from headwater.scheduler.settings import Settings

GOAL_MS = 200
GOAL_AGE_MS = 1000
ROUNDS = 7
PAUSE_SECONDS = 0.1
UNREAD_SECONDS = 8
WATCH_SECONDS = 0.02
BACKFILLED = "hourly_0+,hourly_5+"  # 100,000 runs
PAGES = {
    "overview": "/",
    "graph": "/graph",
    "graph, around an asset": "/graph?around=table_8000&node=table_8000",
    "graph, searched": "/graph/matches?q=table_8",
    "assets": "/assets",
    "assets, searched": "/assets?q=table_8&state=stale",
    "finder": "/find?q=table_8",
    "asset": "/assets/table_8000",
    "asset with partitions": "/assets/hourly_4",
    "checks": "/checks/hourly_4",
    "completeness": "/completeness",
    "calendar": "/completeness/hourly_4",
    "runs": "/runs",
    "runs, filtered": "/runs?job=hourly_4&last=30d&state=succeeded",
    "run": "/runs/500000",
    "backfills": "/backfills",
    "alerts": "/alerts",
    "lineage": "/lineage",
    "projects": "/projects",
    "audit": "/audit",
}
PAGES_AHEAD = {"forecast": "/forecast", "timetable": "/timetable"}


class _Reader:
    """Asks for pages, and watches the ledger itself to tell how old each one is on arrival."""

    def __init__(self, port: int, ledger: Ledger) -> None:
        self.ages_ms: list[float] = []
        self._port = port
        self._ledger = ledger
        self._revisions: list[tuple[int, float]] = []  # each with the look before it was seen
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()

    def time_ms(self, path: str) -> float:
        began = time.perf_counter()
        status, body = get(self._port, path)
        ended = time.perf_counter()
        assert status == 200, (path, status, body[:500])
        if shown := re.search(rb'data-revision="(\d+)"', body):
            newer = (at for revision, at in self._revisions if revision > int(shown[1]))
            self.ages_ms.append(1000 * max(ended - next(newer, ended), 0))
        return 1000 * (ended - began)

    def post(self, path: str, **fields: object) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("POST", f"/api/v1{path}", json.dumps(fields))
            answer = connection.getresponse()
            assert answer.status < 300, answer.read()
            return json.load(answer)

    def change_the_ledger(self) -> None:
        self.post("/updates", asset="feed_0")

    def rounds(self, count: int, pages: dict[str, str]) -> dict[str, list[float]]:
        """The ledger changes before every request, as it does where there is work."""
        times: dict[str, list[float]] = {name: [] for name in pages}
        for _ in range(count):
            for name, path in pages.items():
                self.change_the_ledger()
                times[name].append(self.time_ms(path))
                time.sleep(PAUSE_SECONDS)
        return times

    def ahead_ms(self, path: str, count: int) -> list[float]:
        """The page says at once that it is working. What counts is drawing the finished one."""
        while b"Working it out" in (body := get(self._port, path)[1]):
            time.sleep(1)
        assert b'id="ahead"' in body, (path, body[-2000:])
        return [self.time_ms(path) for _ in range(count)]

    def after_a_pause_ms(self) -> float:
        self.change_the_ledger()
        time.sleep(UNREAD_SECONDS)
        return self.time_ms("/")

    def _watch(self) -> None:
        last, looked = -1, time.perf_counter()
        while not self._closed.wait(WATCH_SECONDS):
            now = time.perf_counter()
            if (revision := self._ledger.revision()) != last:
                self._revisions.append((revision, looked))
            last, looked = revision, now


def _p95(times: dict[str, list[float]]) -> float:
    every = sorted(each for taken in times.values() for each in taken)
    return every[len(every) * 95 // 100]


def measure_at(folder: Path, rounds: int = ROUNDS) -> list[Figure]:
    with (
        served(folder) as port,
        Ledger.open(Settings.at(folder / ".headwater").db_url) as ledger,
        closing(_Reader(port, ledger)) as reader,
    ):
        first_ms = reader.time_ms("/")
        reader.ages_ms.clear()
        times = reader.rounds(rounds, PAGES)
        unread_ms = reader.after_a_pause_ms()
        times |= {name: reader.ahead_ms(path, rounds) for name, path in PAGES_AHEAD.items()}
        backfill = reader.post("/backfills", selection=BACKFILLED, force=True)["id"]
        busy = reader.rounds(rounds // 2, PAGES | {"backfill": f"/requests/{backfill}"})
        busy_unread_ms = reader.after_a_pause_ms()
        request = ledger.request(backfill)
        assert request and request.live and request.done, "the backfill must run throughout"
        reader.post(f"/requests/{backfill}/cancel")
    slowest = max(busy, key=lambda name: statistics.median(busy[name]))
    timed = {
        **{
            f"Page at 10,000 assets, median: {name}": statistics.median(taken)
            for name, taken in times.items()
        },
        "Any page at 10,000 assets, p95": _p95(times),
        "A page at 10,000 assets, after a pause in reading": unread_ms,
        f"Under a backfill, the slowest median: {slowest}": statistics.median(busy[slowest]),
        "Under a backfill, any page, p95": _p95(busy),
        "Under a backfill, a page after a pause in reading": busy_unread_ms,
    }
    return [
        *(Figure(name, value, "ms", GOAL_MS) for name, value in timed.items()),
        Figure("The oldest that any page was on arrival", max(reader.ages_ms), "ms", GOAL_AGE_MS),
        Figure("The first page after a start at 10,000 assets", first_ms, "ms"),
    ]


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        return measure_at(Path(name))
