"""An OpenAI-compatible endpoint on loopback, whose model is a function of the request."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from text_reader import script_move, script_reply

USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}


class Raw(NamedTuple):
    status: int
    body: str = "{}"
    headers: tuple = ()


def stopped(text, finish_reason, **usage):
    answer = completion(text) | {"usage": USAGE | usage}
    answer["choices"][0]["finish_reason"] = finish_reason
    return Raw(200, json.dumps(answer))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        answer = self.server.model(request)
        if not isinstance(answer, Raw):
            answer = Raw(200, json.dumps(completion(answer)))
        status, body, headers = answer
        with suppress(ConnectionError):  # The client may have timed out.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body.encode())))
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def completion(answer):
    """From a text, or a list of tool calls, each a name and its arguments."""
    message = {"role": "assistant", "content": answer}
    if isinstance(answer, list):
        message |= {"content": None, "tool_calls": [tool_call(*each) for each in enumerate(answer)]}
    reason = "tool_calls" if isinstance(answer, list) else "stop"
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    head = {"id": "mock", "object": "chat.completion", "created": 0, "model": "mock"}
    return head | {"choices": choices, "usage": USAGE}


def tool_call(index, call):
    name, arguments = call
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {
        "id": f"call_{index}",
        "type": "function",
        "function": {"name": name, "arguments": text},
    }


@contextmanager
def serving(model):
    """Gives the server, with its `url` and the `requests` so far."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.model, server.requests = model, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def latest(request):
    return request["messages"][-1]["content"]


def tick_of(request):
    return int(re.search(r"Observation: tick (\d+)", latest(request))[1])


def briefing_of(request):
    """From the system message, or else from the first turn."""
    system, first = (message["content"] for message in request["messages"][:2])
    return system[system.index("Services (") :] if "Services (" in system else first


def script_model(request):
    """Plays as `script`, by tool calls if it is offered tools."""
    briefing = briefing_of(request)
    if not request.get("tools"):
        return script_reply(briefing, latest(request))
    verb, argument = script_move(briefing, latest(request))
    [tool] = [each["function"] for each in request["tools"] if each["function"]["name"] == verb]
    return [(verb, dict.fromkeys(tool["parameters"]["properties"], argument))]
