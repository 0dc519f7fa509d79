"""Updates stored durably over HTTP by a real `serve`, with the clients on the same machine."""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.served import served
from headwater.ledger import Ledger
from headwater.scheduler.settings import Settings

CLIENTS = 64
UPDATES = 12_800
ALONE = 300
DEFINITIONS = """
import headwater as hw

clicks = hw.Asset("clicks")

@hw.asset(max_lag="1m")
def counts(clicks): ...
"""


async def _post(port: int, ids: range) -> list[float]:
    """A bare client, because a full one would cost more than the server that it measures."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits = []
    for id in ids:
        body = json.dumps({"asset": "clicks", "id": str(id), "extra": {"rows": id}}).encode()
        began = time.perf_counter()
        writer.write(
            b"POST /api/v1/updates HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
            % (len(body), body)
        )
        answer = await reader.readuntil(b"]}")
        waits.append(time.perf_counter() - began)
        assert answer.startswith(b"HTTP/1.1 200"), answer
    writer.close()
    return waits


async def _post_all(port: int) -> tuple[list[float], float]:
    async with asyncio.timeout(300):
        alone = await _post(port, range(-ALONE, 0))
        began = time.perf_counter()
        await asyncio.gather(*(_post(port, range(n, UPDATES, CLIENTS)) for n in range(CLIENTS)))
        return alone, time.perf_counter() - began


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "definitions.py").write_text(DEFINITIONS)
        with served(folder) as port:
            alone, seconds = asyncio.run(_post_all(port))
        with Ledger.open(Settings.at(folder / ".headwater").db_url) as ledger:
            assert len(ledger.updates("clicks", limit=2 * UPDATES)) == UPDATES + ALONE
    return [
        Figure(f"Updates stored over HTTP, {CLIENTS} clients", UPDATES / seconds, "/s", 2000, True),
        Figure("One update stored over HTTP, median", 1000 * statistics.median(alone), "ms"),
    ]
