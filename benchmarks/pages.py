"""How long each page takes with 10,000 assets, a million partitions and a million past runs."""

import http.client
import json
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.large import fill
from benchmarks.served import get, served

GOAL_MS = 200
ROUNDS = 7
PAUSE_SECONDS = 0.1
UNREAD_SECONDS = 8  # after which the last reading of the ledger is too old to show
PAGES = {
    "overview": "/",
    "graph": "/graph",
    "assets": "/assets",
    "asset": "/assets/table_8000",
    "asset with partitions": "/assets/hourly_4",
    "completeness": "/completeness",
    "calendar": "/completeness/hourly_4",
    "runs": "/runs",
    "run": "/runs/500000",
    "backfills": "/backfills",
    "alerts": "/alerts",
    "lineage": "/lineage",
}


def _time_ms(port: int, path: str) -> float:
    began = time.perf_counter()
    status, body = get(port, path)
    assert status == 200, (path, status, body[:500])
    return 1000 * (time.perf_counter() - began)


def _change_the_ledger(port: int) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/api/v1/updates", json.dumps({"asset": "feed_0"}))
        assert connection.getresponse().status == 200


def measure_at(folder: Path) -> list[Figure]:
    """The ledger changes before every request, as it does where there is work."""
    times: dict[str, list[float]] = {name: [] for name in PAGES}
    with served(folder) as port:
        first_ms = _time_ms(port, "/")
        for _ in range(ROUNDS):
            for name, path in PAGES.items():
                _change_the_ledger(port)
                times[name].append(_time_ms(port, path))
                time.sleep(PAUSE_SECONDS)
        _change_the_ledger(port)
        time.sleep(UNREAD_SECONDS)
        unread_ms = _time_ms(port, "/")
        # Last, because it answers at once and then keeps a core busy with the forecast itself.
        times["forecast"] = [_time_ms(port, "/forecast") for _ in range(ROUNDS)]
    every = sorted(each for taken in times.values() for each in taken)
    return [
        *(
            Figure(
                f"Page at 10,000 assets, median: {name}", statistics.median(taken), "ms", GOAL_MS
            )
            for name, taken in times.items()
        ),
        Figure("Any page at 10,000 assets, p95", every[len(every) * 95 // 100], "ms", GOAL_MS),
        Figure("A page at 10,000 assets, after a pause in reading", unread_ms, "ms", GOAL_MS),
        Figure("The first page after a start at 10,000 assets", first_ms, "ms"),
    ]


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        return measure_at(Path(name))
