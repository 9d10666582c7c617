"""A loopback server that plays the model of a real coding agent: it edits program.py, and then has it scored."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.tools import SEED

OLD, NEW, EVALUATE = "return 0", "return 7", ".skerry/evaluate"


class AgentServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.bodies = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.bodies.append(text)
        routes = {
            "/messages": messages,
            "/responses": responses,
            ":streamGenerateContent": gemini,
            "/completions": chat,
        }
        route = next((route for end, route in routes.items() if self.path.partition("?")[0].endswith(end)), None)
        if not route:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in route(json.loads(text)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def next_call(calls, history, mark):
    """The first call that the conversation has no result for, with its id."""
    done = json.dumps(history).count(f'"{mark}"')
    return (*calls[done], f"call_{done}") if done < len(calls) else None


def messages(body):
    calls = [
        ("Read", {"file_path": "program.py"}),
        ("Edit", {"file_path": "program.py", "old_string": OLD, "new_string": NEW}),
        ("Bash", {"command": EVALUATE}),
    ]
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
    if body.get("tools") and (call := next_call(calls, body["messages"], "tool_result")):
        block, reason = {"type": "tool_use", "name": call[0], "id": call[2], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{len(body['messages'])}", "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def responses(body):
    calls = [("exec_command", {"cmd": command}) for command in (f"sed -i 's/{OLD}/{NEW}/' program.py", EVALUATE)]
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call := next_call(calls, body["input"], "function_call_output"):
        item = {"type": "function_call", "name": call[0], "arguments": json.dumps(call[1]), "call_id": call[2]}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response"}}


def gemini(body):
    calls = [
        ("write_file", {"file_path": "program.py", "content": SEED.replace(OLD, NEW)}),
        ("run_shell_command", {"command": EVALUATE}),
    ]
    call = next_call(calls, body["contents"], "functionResponse")
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def chat(_):
    text = f"program.py\n```python\n<<<<<<< SEARCH\n    {OLD}\n=======\n    {NEW}\n>>>>>>> REPLACE\n```\n"
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}
