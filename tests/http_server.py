"""A loopback HTTP server with range requests and injectable faults."""

import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

COMMIT = "c0ffee00" * 5


class Request(NamedTuple):
    method: str
    path: str
    headers: dict


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # By URL path: the content, an HTTP error status, or a URL to redirect to.
        self.routes = {}
        self.content_type = "application/octet-stream"
        self.supports_ranges = True
        # Consumed by successive GET requests: an HTTP error status, or the fraction of the file to disconnect at.
        self.faults = []
        self.requests = []
        self.sent_bytes = 0


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def respond(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(Request(self.command, self.path, dict(self.headers)))
        content = server.routes.get(self.path.partition("?")[0], 404)
        if isinstance(content, str):
            return self.send_headers(302, {"Location": content, "Content-Length": 0})
        fault = server.faults.pop(0) if server.faults and self.command == "GET" else None
        for status in (content, fault):
            if isinstance(status, int):
                return self.send_headers(status, {"Content-Length": 0})
        etag = f'"{sha256(content).hexdigest()}"'
        revision = self.path.partition("/resolve/")[2].partition("/")[0]
        headers = {"ETag": etag, "Content-Type": server.content_type}
        headers["X-Repo-Commit"] = revision if len(revision) == 40 else COMMIT
        start = 0
        if server.supports_ranges and "Range" in self.headers and self.headers.get("If-Range", etag) == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").partition("-")[0])
            if start >= len(content):
                return self.send_headers(416, {"Content-Length": 0})
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.send_headers(206 if start else 200, headers | {"Content-Length": len(content) - start})
        if self.command != "HEAD":
            body = memoryview(content)[start : None if fault is None else int(fault * len(content))]
            server.sent_bytes += len(body)
            self.wfile.write(body)
        return None

    do_GET = do_HEAD = do_POST = respond


@contextmanager
def serve_files():
    with FileServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
