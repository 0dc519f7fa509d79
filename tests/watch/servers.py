"""A small HTTP server on loopback that answers as a test tells it to."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def serving(answer):
    """`answer(request)` returns a status and a text."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(
                method=self.command, path=self.path, headers=self.headers, body=body
            )
            requests.append(request)
            status, text = answer(request)
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that was killed leaves a broken pipe
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()
