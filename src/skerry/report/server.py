"""The server behind `skerry watch`, which shows the report live to this machine alone."""

import re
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
from skerry.report.attempts import detail
from skerry.report.page import as_script_text, page_data, page_html
from skerry.report.runs import labelled_runs
from skerry.report.search import search


class LiveServer(ThreadingHTTPServer):
    """A read-only HTTP server on loopback for the report of these folders. Port 0 picks a free port."""

    def __init__(self, folders: Sequence[Path], port: int) -> None:
        self.folders, self._lock, self._stale_at = folders, Lock(), 0.0
        self._latest_search: object = None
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

    def search(self, folder: Path, query: str, limit: int) -> dict[str, Any]:
        """Search a run. Each key that the user types asks again, so a newer search ends this one."""
        self._latest_search = ticket = object()
        with reading(folder) as run:
            return search(run, query, limit, is_wanted=lambda: self._latest_search is ticket)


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
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        if content is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        body = content.encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8" if path == "/" else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)
        return None

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _content(self, path: str, query: dict[str, str]) -> str | None:
        if path == "/":
            return page_html(self.server.data())
        if path == "/data":
            return as_script_text(self.server.data())
        # A run's place in the list moves when a comparison begins a seed, so the page names runs by their labels.
        if not (
            folder := {label: folder for _, label, folder in labelled_runs(self.server.folders)}.get(
                query.get("run", "")
            )
        ):
            return None
        if match := re.fullmatch(r"/attempt/(-?\d{1,15})", path):
            return _attempt(folder, int(match[1]))
        if path == "/search" and re.fullmatch(r"\d{1,9}", limit := query.get("limit", "")):
            return as_script_text(self.server.search(folder, query.get("q", ""), int(limit)))
        return None


def _attempt(folder: Path, id: int) -> str:
    with reading(folder) as run:
        return as_script_text(detail(run, id))
