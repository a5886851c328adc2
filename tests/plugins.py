"""Pipelines and middlewares that misbehave, for nodes to load."""

import errno
import os
import signal
import socket
import time


class KillOnPoison:
    def process_item(self, item):
        if item["url"].endswith("/poison"):
            os.kill(os.getpid(), signal.SIGKILL)
        return item


class FailOnOdd:
    def process_item(self, item):
        if item["url"][-1] in "13579":
            raise RuntimeError("the database is away")
        return item


class FailAlways:
    def process_item(self, item):
        raise RuntimeError("the database is away")


class DiskFull:
    def process_item(self, item):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def with_pipeline(name):
    return {f"tests.plugins.{name}": 100}


class ClockAnHourAhead:
    def __init__(self):
        true_time = time.time
        time.time = lambda: true_time() + 3600


class EveryNameIsLoopback:
    """A resolver in an attacker's hands: `*.test` is 127.0.0.1, and no other name exists."""

    def __init__(self):
        def getaddrinfo(host, port, **options):
            if host == "localhost" or (host.endswith(".test") and not host.startswith("dead")):
                return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))]
            time.sleep(0.2)
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

        socket.getaddrinfo = getaddrinfo


class Blocking:
    def process_item(self, item):
        time.sleep(0.05)
        return item


class Broken:
    def __init__(self):
        raise RuntimeError("a bug")
