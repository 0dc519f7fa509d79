"""Where the server listens, and how long it lives."""

import signal
import socket
from contextlib import closing

import httpx
import psutil
import pytest

from headwater import UsageError
from headwater.scheduler.settings import Settings
from headwater.web.process import WebProcess
from tests.support.waiting import eventually


def test_port_zero_picks_a_port_and_a_taken_one_is_refused(tmp_path):
    with closing(WebProcess(Settings.at(tmp_path), "127.0.0.1", 0)) as first:
        port = int(first.url.rpartition(":")[2])
        assert first.url == f"http://127.0.0.1:{port}" and port > 0
        with pytest.raises(UsageError, match=rf"Port {port} .* already in use.*--port"):
            WebProcess(Settings.at(tmp_path), "127.0.0.1", port)
    WebProcess(Settings.at(tmp_path), "127.0.0.1", port).close()


@pytest.mark.parametrize(
    ("host", "port", "message"),
    [("0.0.0.0", 0, "HEADWATER_TOKEN"), ("::", 0, "HEADWATER_TOKEN"), ("127.0.0.1", 70000, "port")],
)
def test_an_unsafe_or_impossible_address_is_refused_before_binding(tmp_path, host, port, message):
    with pytest.raises(UsageError, match=message):
        WebProcess(Settings.at(tmp_path), host, port)


def test_it_is_not_healthy_while_the_definitions_load_and_dies_with_its_parent(project):
    project.write("""
        import pathlib, time
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
        clicks = hw.Asset("clicks")
    """)
    server = project.serve(wait=False, workers=1)

    def answer():
        try:
            return server.get("/health")
        except httpx.TransportError:
            return None

    assert server.until(answer).status_code == 503
    early = server.post("/api/v1/updates", {"asset": "clicks"})
    assert (early.status_code, early.headers["retry-after"]) == (503, "1")
    for path in ("/", "/graph", "/assets"):
        assert "No assets yet" in server.get(path).text
    for path in ("/completeness", "/runs", "/backfills", "/alerts", "/lineage"):
        assert 'class="blank"' in server.get(path).text
    (project.folder / "go").touch()
    server.until(server.healthy)

    # A stream and a request that never ends must not keep it alive.
    with (
        server.client.stream("GET", "/api/v1/events"),
        socket.create_connection(("127.0.0.1", server.port)) as slow,
    ):
        slow.sendall(b"POST /api/v1/updates HTTP/1.1\r\nHost: localhost\r\n")
        slow.sendall(b"Content-Length: 100\r\n\r\n{")
        stored = server.post("/api/v1/updates", {"asset": "clicks"}).json()["updates"]
        server.signal(signal.SIGKILL)
        server.wait()
        eventually(lambda: not project.processes())
    assert [update.id for update in project.ledger.updates("clicks")] == stored


def test_pages_stay_up_while_ctrl_c_drains(project):
    project.write("""
        import pathlib, time

        @hw.asset
        def slow():
            pathlib.Path("started").touch()
            while not pathlib.Path("go").exists():
                time.sleep(0.02)
    """)
    server = project.serve(workers=1)
    server.until((project.folder / "started").exists)
    server.interrupt()
    assert server.get("/api/v1/runs").json()["items"][0]["state"] == "running"
    assert server.get("/").status_code == 200
    (project.folder / "go").touch()
    server.wait()
    eventually(lambda: not project.processes())
    assert "Traceback" not in server.output


def test_a_server_that_is_killed_comes_back(project):
    project.write("clicks = hw.Asset('clicks')")
    server = project.serve(workers=1)
    with server.client.stream("GET", "/api/v1/events"):
        (answering,) = {
            process
            for process in project.processes()
            for each in process.net_connections()
            if each.laddr.port == server.port and each.status == psutil.CONN_ESTABLISHED
        }
    answering.kill()
    server.says("The web server ended by signal 9")
    server.until(server.healthy)
    assert server.post("/api/v1/updates", {"asset": "clicks"}).status_code == 200
    server.stop()
    eventually(lambda: not project.processes())
