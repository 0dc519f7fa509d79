"""An OpenLineage collector on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Collector:
    def __init__(self):
        self.events = []
        self.statuses = []  # of the next answers; then 200
        self.answering = threading.Event()
        self.answering.set()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                collector.events.append(json.loads(body))
                collector.answering.wait()
                self.send_response(collector.statuses.pop(0) if collector.statuses else 200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()
