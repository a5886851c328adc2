"""A real `distcrawl console`, and a client for its API."""

import json
import re
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.servers import wait_until

DISTCRAWL = [sys.executable, "-m", "distcrawl"]


class Console:
    def __init__(self, process):
        self.process = process.wait_for("?token=")
        self.url, self.token = re.search(r"(http://\S+\?token=(\S+))", process.output).groups()
        self.address = urlsplit(self.url).netloc

    @classmethod
    def start(cls, nodes, *target, **options):
        return cls(nodes.run([*DISTCRAWL, "console", *target, "--listen", "0"], **options))

    def request(self, method, path, body=None, headers=None):
        """The status and the text. With `headers`, the token is not added."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def get(self, path):
        status, text = self.request("GET", f"/api/{path}")
        assert status == 200, text
        return json.loads(text)

    def post(self, command, **fields):
        status, text = self.request("POST", f"/api/{command}", json.dumps(fields))
        assert status == 200, text
        return json.loads(text)

    def metrics(self):
        """By name, less its prefix; with the node or the state after a space, if it has one."""
        status, text = self.request("GET", "/metrics")
        assert status == 200, text
        values = {}
        for family in text_string_to_metric_families(text):
            for name, labels, value, *_ in family.samples:
                others = (label for key, label in labels.items() if key != "crawl")
                values[" ".join([name.removeprefix("distcrawl_"), *others])] = value
        return values

    def status_when(self, holds):
        def look():
            time.sleep(0.1)  # The status changes only once a second.
            return holds(now := self.get("status")) and now

        return wait_until(look, "the console's status")


def endless(visit):
    """Each page links to the next, so the crawl lasts as long as the test."""
    number = int(visit.path.strip("/") or 0)
    return f'<title>Page {number}</title><a href="/{number + 1}">next</a>'
