"""The server behind `skerry watch`, which shows the report live to this machine alone."""

import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl

from skerry.evolve.errors import SkerryError
from skerry.evolve.store.reader import reading
from skerry.evolve.system.secrets import masked
from skerry.report.attempts import detail
from skerry.report.page import as_script_text, page_data, page_html
from skerry.report.runs import labelled_runs
from skerry.report.search import Searcher


class LiveServer(ThreadingHTTPServer):
    """A read-only HTTP server on loopback for the report of these folders. Port 0 picks a free port."""

    def __init__(self, folders: Sequence[Path], port: int) -> None:
        self.folders, self._lock, self._stale_at = folders, Lock(), 0.0
        self.searcher = Searcher()
        self.data()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SkerryError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None

    def data(self) -> dict[str, Any]:
        """Return the page's data, cached for long enough that rebuilding it takes at most a tenth of a core."""
        with self._lock:
            if (began := time.monotonic()) >= self._stale_at:
                # Waiting, as for the sandbox that draws a solution, costs no CPU and must not delay the next update.
                before = time.thread_time()
                self._data = page_data(self.folders, live=True)
                self._stale_at = began + 10 * (time.thread_time() - before)
            return self._data


class _Handler(BaseHTTPRequestHandler):
    server: LiveServer

    def do_GET(self) -> None:
        # A page elsewhere could point its own host name at this address, and then read the run.
        if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN)
        path, _, query = self.path.partition("?")
        try:
            content = self._content(path, dict(parse_qsl(query)))
        except SkerryError as error:
            return self._send(HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", masked(str(error)))
        if content is None:
            return self._send(HTTPStatus.NOT_FOUND, "text/plain", "skerry watch has no such run or page.")
        return self._send(HTTPStatus.OK, "text/html" if path == "/" else "application/json", content)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _send(self, status: HTTPStatus, kind: str, content: str) -> None:
        body = content.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def _content(self, path: str, query: dict[str, str]) -> str | None:
        if path == "/":
            return page_html(self.server.data())
        if path == "/data":
            return as_script_text(self.server.data())
        # A run's place in the list moves when a comparison begins a seed, so the page names runs by their labels.
        folders = {run.label: run.folder for run in labelled_runs(self.server.folders)}
        if not (folder := folders.get(query.get("run", ""))):
            return None
        if match := re.fullmatch(r"/attempt/(-?\d{1,15})", path):
            with reading(folder) as run:
                return as_script_text(detail(run, int(match[1])))
        if path == "/search" and re.fullmatch(r"\d{1,9}", limit := query.get("limit", "")):
            with reading(folder) as run:
                return as_script_text(self.server.searcher.search(run, query.get("q", ""), int(limit), self._is_heard))
        return None

    def _is_heard(self) -> bool:
        """Each key that the user types asks again, and the page then hangs up on its own earlier search."""
        try:
            return bool(self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)
