"""Pipelines and middlewares that misbehave, for nodes to load."""

import asyncio
import atexit
import errno
import os
import signal
import socket
import time
from pathlib import Path

from distcrawl.frontier import resolver
from distcrawl.node.reactor import Gatherer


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


class HoldsForEver:
    def __init__(self):
        Gatherer.hold = lambda *arguments: None


def with_pipeline(name):
    return {f"tests.plugins.{name}": 100}


class ClockAnHourAhead:
    def __init__(self):
        true_time = time.time
        time.time = lambda: true_time() + 3600


class EveryNameIsLoopback:
    """A resolver in an attacker's hands: `*.test` is 127.0.0.1, and no other name exists."""

    def __init__(self):
        async def ask(self, host):
            if host == "localhost" or (host.endswith(".test") and not host.startswith("dead")):
                return {"127.0.0.1": 60}
            await asyncio.sleep(0.2)
            raise socket.gaierror(socket.EAI_NONAME, "no such name")

        resolver.Resolver._ask = ask
        resolver._addresses_of = lambda host: set()


class EveryNameHasTwoAddresses:
    def __init__(self):
        async def ask(self, host):
            return {"127.0.0.1": 60, "127.0.0.2": 60}

        resolver.Resolver._ask = ask


class NoNameMayBeLookedUp:
    def __init__(self):
        async def ask(self, host):
            if host != "localhost":
                os.kill(os.getpid(), signal.SIGKILL)
            return {"127.0.0.1": 60}

        resolver.Resolver._ask = ask


class Blocking:
    def process_item(self, item):
        time.sleep(0.05)
        return item


class Broken:
    def __init__(self):
        raise RuntimeError("a bug")


class TellPeakMemory:
    def __init__(self):
        atexit.register(lambda: print(Path("/proc/self/status").read_text(), flush=True))
