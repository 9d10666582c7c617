"""A loopback server that speaks the OpenAI routes, and a scripted model to put behind it."""

import json
import re
import socket
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from random import Random
from typing import NamedTuple


class Answer(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = ()


class Request(NamedTuple):
    path: str
    body: dict
    key: str
    headers: object = None

    @property
    def prompt(self):
        content = (self.body.get("messages") or self.body["input"])[-1]["content"]
        return content if isinstance(content, str) else "".join(part["text"] for part in content)


def chat(*texts, finish="stop", usage=(10, 5), **message):
    choices = [{"message": {"content": text, **message}, "finish_reason": finish} for text in texts]
    return Answer({"choices": choices, "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}})


def event(text=None, finish=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": {"content": text, **delta}, "finish_reason": finish}]}


def stream(*events):
    """Server-sent events. A string is sent as it is, a function is called, and None drops the connection."""

    def chunks():
        for one in events:
            if callable(one):
                one()
            else:
                yield f"data: {json.dumps(one)}\n\n" if isinstance(one, dict) else one

    return Answer(chunks())


def error(status, message, **headers):
    return Answer({"error": {"message": message}}, status, tuple(headers.items()))


def rewrite(value):
    return f"```python\ndef value():\n    return {value}\n```"


class Climber:
    """Adds a random step to the parent's number. It answers the same requests with the same replies."""

    def __init__(self):
        self._calls = count()

    def __call__(self, request):
        rng = Random(zlib.crc32(f"{next(self._calls)}{request.prompt}".encode()))
        if not (numbers := re.findall(r"Current program.*?return (-?[\d.]+)", request.prompt, re.DOTALL)):
            return chat(f"- Raise the number by about {rng.randrange(1000)} next time.")
        steps = [rng.uniform(-1, 1) for _ in range(request.body.get("n", 1))]
        return chat(*(rewrite(f"{float(numbers[-1]) + step:.6f}") for step in steps))


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond=None, models=({"id": "scripted"},)):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond, self.models, self.requests = respond or Climber(), list(models), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests kill their clients in the middle of requests."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send(Answer({"data": self.server.models}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        request = Request(self.path, body, self.headers.get("Authorization", "").removeprefix("Bearer "), self.headers)
        self.server.requests.append(request)
        self.send(self.server.respond(request))

    def send(self, answer):
        if isinstance(answer.body, Iterator):
            return self.send_chunks(answer.body)
        data = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in (("Content_Type", "application/json"), ("Content_Length", len(data)), *answer.headers):
            self.send_header(name.replace("_", "-"), str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(data)
        return None

    def send_chunks(self, chunks):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            if chunk is None:
                self.close_connection = True
                return
            data = chunk.encode() if isinstance(chunk, str) else chunk
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def reserved_port():
    """A socket of ours that is bound and does not listen, so that connecting to it is refused."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved
