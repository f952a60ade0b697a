"""A scripted OpenAI-compatible server on loopback."""

import json
import math
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.worlds import mark_of


def completion(text, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": {"total_tokens": 100}}


def with_logprobs(chances):
    """A reply with the likeliest of these letters, and all their probabilities."""
    status, reply = completion(json.dumps({"answer": (best := max(chances, key=chances.get))}))
    top = [{"token": letter, "logprob": math.log(chance)} for letter, chance in chances.items()]
    tokens = [{"token": token, "top_logprobs": top * (token == best)} for token in ('{"answer": "', best, '"}')]
    reply["choices"][0]["logprobs"] = {"content": tokens}
    return status, reply


def letters_of(body):
    return body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]


def oracle(body):
    """Knows the code of `worlds.look_alikes`."""
    prompt = body["messages"][-1]["content"]
    mark = mark_of(re.search(r'"tag": "(\d+)"', prompt)[1])
    found = re.search(rf'(?m)^([A-U])\. .*"mark": "{mark}"', prompt) or re.search(r"(?m)^([A-U])\. none", prompt)
    return completion(f"Answer: {found[1]}")


@contextmanager
def serving(script):
    """`script` takes a request's body, and gives a status and a JSON value. The server has `url` and `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append({**body, "headers": {k.lower(): v for k, v in self.headers.items()}})
            status, reply = server.script(body)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Retry-After-Ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen, server.url = script, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
