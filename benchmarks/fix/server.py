"""A loopback server in front of the model. It counts every tool's calls, seeds them and records them.

A recorded call is replayed, and counted all the same, so a run that is stopped resumes where it was.
"""

import hashlib
import json
import sqlite3
import threading
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SAMPLING = (
    "messages",
    "temperature",
    "max_tokens",
    "top_p",
    "stop",
    "response_format",
    "logprobs",
    "top_logprobs",
)


class OutOfTime(BaseException):
    """This piece of the run is over. The same command carries on from here."""


class Recorder:
    def __init__(self, upstream, file, deadline, fixer_upstream=None):
        """Calls to the model "fixer" go to `fixer_upstream`."""
        self.upstream, self.fixer_upstream, self.deadline = upstream, fixer_upstream, deadline
        self.lock = threading.Lock()
        self.record = sqlite3.connect(file, timeout=60, check_same_thread=False, isolation_level=None)
        self.record.execute("create table if not exists calls (key text primary key, request, reply)")
        self.out_of_time = False
        self.start("search")

    def start(self, purpose):
        """Counts from zero. Scoring replays nothing from a search."""
        self.purpose, self.seen, self.calls, self.tokens = purpose, Counter(), 0, 0

    def complete(self, body):
        request = {name: body[name] for name in SAMPLING if name in body}
        request |= {"model": "fixer"} if self.fixer_upstream and body.get("model") == "fixer" else {}
        text = json.dumps(request, sort_keys=True)
        with self.lock:
            self.seen[text] += 1
            # At temperature 0 a request has one reply, so the model is asked for it once.
            number = 1 if request.get("temperature") == 0 else self.seen[text]
            key = hashlib.sha256(f"{self.purpose} {number} {text}".encode()).hexdigest()
            self.calls += 1
        if not self._recorded(key):
            self._call(key, request)
        reply = self._recorded(key)
        with self.lock:
            self.tokens += reply["usage"]["total_tokens"]
        return reply

    def _recorded(self, key):
        with self.lock:
            row = self.record.execute("select reply from calls where key = ?", [key]).fetchone()
        return row and json.loads(row[0])

    def _call(self, key, request):
        if time.monotonic() > self.deadline:
            self.out_of_time = True
            raise OutOfTime
        data = json.dumps({**request, "seed": int(key[:7], 16)}).encode()
        headers = {"Content-Type": "application/json"}
        upstream = self.fixer_upstream if "model" in request else self.upstream
        post = urllib.request.Request(f"{upstream}/chat/completions", data, headers)
        with urllib.request.urlopen(post) as response:
            reply = response.read().decode()
        with self.lock:
            row = [key, json.dumps(request), reply]
            self.record.execute("insert or ignore into calls values (?, ?, ?)", row)


@contextmanager
def serve(recorder):
    """Put the recorder behind an OpenAI-style URL, for a tool that runs in a process of its own."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, reply = 200, recorder.complete(body)
            except OutOfTime:  # A refused key ends a run at once.
                status, reply = 401, {"error": {"message": "out of time"}}
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            if recorder.out_of_time:
                raise OutOfTime
