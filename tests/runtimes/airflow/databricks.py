"""The three calls of Databricks' Jobs API that running a job takes, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "dapi-0123456789abcdef"


class Databricks(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.runs = []  # a run's id is its place here, from 1
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def connection(self):
        place = {"host": "127.0.0.1", "port": self.server_port, "schema": "http"}
        return json.dumps({"conn_type": "databricks", "password": TOKEN, **place})

    def of(self, job):
        return [run for run in self.runs if int(run["job_id"]) == job]

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, call, given):
        if call == "POST run-now":
            self.runs.append({**given, "result": None, "polled_by": set()})
            return {"run_id": len(self.runs), "number_in_job": len(self.runs)}
        run = self.runs[int(given["run_id"]) - 1]
        if call == "POST runs/cancel":
            run["result"] = "CANCELED"
            return {}
        assert call == "GET runs/get", call
        run["polled_by"].add(given["client"])
        state = {"life_cycle_state": "RUNNING", "state_message": ""}
        if run["result"]:
            state |= {"life_cycle_state": "TERMINATED", "result_state": run["result"]}
        page = f"http://127.0.0.1/runs/{given['run_id']}"
        return {"job_id": run["job_id"], "run_page_url": page, "state": state, "tasks": []}


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        url = urlsplit(self.path)
        given = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        given |= {key: values[0] for key, values in parse_qs(url.query).items()}
        # The provider's triggers use aiohttp, which sends no Connection header.
        given["client"] = "task" if self.headers.get("Connection") else "trigger"
        status, answer = 401, {"error_code": "UNAUTHENTICATED"}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            with self.server.lock:
                call = f"{self.command} {url.path.partition('/jobs/')[2]}"
                status, answer = 200, self.server.answer(call, given)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = _answer

    def log_message(self, *_):
        """Keep the tests' output clean."""
