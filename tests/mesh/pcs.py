"""Real `distcrawl node` processes, each with a loopback address of its own."""

import os
import random
import sys
import time
from contextlib import suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from distcrawl.core.jobdir import JobDir
from distcrawl.ops.launch.mesh.folder import NodeFolder
from distcrawl.ops.launch.mesh.layout import View
from distcrawl.ops.launch.mesh.member import SAFE
from distcrawl.ops.launch.mesh.registry import Address
from tests.nodes import environment, flags

SECRET = 'a s3cret: with/odd@"signs" é'
PATIENCE = 100


def eventually(condition, what):
    """For what takes several failure time-outs on a busy machine."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise TimeoutError(f"waited {PATIENCE} s for {what}")


def loopback_addresses(count):
    """Below the ports that the system hands out. Outside Linux there is only 127.0.0.1."""
    chance = random.Random(os.urandom(8))
    network, port = f"127.{chance.randrange(10, 250)}.{chance.randrange(250)}", 7000
    if sys.platform == "linux":
        return [Address(f"{network}.{n + 1}", port) for n in range(count)]
    port = chance.randrange(10_000, 19_000)
    return [Address("127.0.0.1", port + 2 * n) for n in range(count)]


def client(address):
    options = {"password": SECRET, "protocol": 2, "socket_timeout": 5}
    connection = redis.Redis(*address, retry=Retry(NoBackoff(), 0), **options)
    connection.response_callbacks.clear()
    return connection


def view_from(address):
    with client(address) as connection:
        return View(connection.execute_command("CLUSTER", "NODES"))


class Pcs:
    """`values` are for every node, and `seeds` for the first. Each joins by the first."""

    def __init__(self, nodes, seeds, addresses=None, prefix=lambda number: (), **values):
        self.addresses = addresses or loopback_addresses(5)
        self.processes = {}
        self.seeds = seeds
        self._nodes = nodes
        self._prefix = prefix
        self._values = {"DOWNLOAD_DELAY": 0, "PROGRESS_INTERVAL": 0} | values

    def __getitem__(self, number):
        return self.processes[number]

    def folder(self, number):
        return self._nodes.folder / f"pc{number}"

    def start(self, number, *extra, join=0, secret=SECRET, **values):
        first = {"seeds": self.seeds} if number == join else {}
        command = [
            *(*self._prefix(number), sys.executable, "-m", "distcrawl", "node"),
            *("--listen", self.addresses[number], "--dir", self.folder(number)),
            *(() if number == join else ("--join", self.addresses[join])),
            *(*flags(**first | self._values | values), *extra),
        ]
        self.processes[number] = self._nodes.run(command, env=environment(DISTCRAWL_SECRET=secret))
        return self.processes[number]

    def command(self, number, *words, code=0):
        """A control command, on that PC's folder."""
        env = environment(DISTCRAWL_SECRET=SECRET)
        command = [*self._prefix(number), sys.executable, "-m", "distcrawl", *words]
        return self._nodes.run([*command, "--job", self.folder(number)], env=env).wait(code).output

    def await_output(self, number, text, times=1):
        process = self[number]
        eventually(lambda: process.output.count(text) >= times or not process.running, repr(text))
        assert process.output.count(text) >= times, process.output

    def await_safety(self, *numbers):
        """Until the last of them says, after all that it has said so far, that any may be lost."""
        process = self[numbers[-1]]

        def is_safe():
            assert process.running, process.output
            news = [line for line in process.output.splitlines() if line.startswith("Any one")]
            return news[-1:] == [SAFE.format(len(numbers))]

        eventually(is_safe, f"a cluster of {len(numbers)}")

    def node_name(self, number):
        job = NodeFolder(JobDir(self.folder(number))).crawler
        job.read_state()
        return job.node
