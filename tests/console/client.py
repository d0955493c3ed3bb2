"""Asks a test's own daemon, on loopback."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass

import numpy as np

TOKEN = "0123456789abcdef0123"
JSON = {"Content-Type": "application/json"}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def picture(self):
        about = json.loads(self.headers["X-Picture"])
        return np.frombuffer(self.body, np.uint8).reshape(about["rows"], about["columns"]), about


@dataclass
class Client:
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ask(self, path, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def log(self, **fields):
        return self.ask("/api/records", json.dumps({"operator": "Op", **fields}), JSON)

    def state(self):
        return self.ask("/api/state").json()

    def calls(self, kind):
        return [call for call in self.ask("/api/calls").json()["calls"] if call["type"] == kind]

    def call(self, source):
        return next(call for call in self.calls("detection") if call["source"] == source)
