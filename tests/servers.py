"""Real Redis servers on loopback, for tests."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PATIENCE = 30


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(redis.ConnectionError, redis.TimeoutError):
            if result := condition():
                return result
        time.sleep(0.01)
    raise TimeoutError(f"waited {PATIENCE} s for {what}")


def redis_program():
    if program := shutil.which("redis-server"):
        return program
    if "CI" in os.environ:
        pytest.fail("redis-server is not on PATH")
    pytest.skip("redis-server is not on PATH")


class RedisServer:
    """`config_args` are redis-server's, such as "--maxmemory", "8mb", and win over the defaults."""

    def __init__(self, folder, *config_args):
        self.folder = Path(folder)
        self.config_args = [str(argument) for argument in config_args]
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        """Also after `stop` or `kill`, with the same port and data."""
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self._command()
        with (self.folder / "redis.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(self._answers, "redis-server to start")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """A clean shutdown."""
        if self.running:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            self.process.wait(PATIENCE)

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def client(self, **options):
        """A synchronous client that does not retry, with the password of --requirepass."""
        if "--requirepass" in self.config_args:
            password = self.config_args[self.config_args.index("--requirepass") + 1]
            options.setdefault("password", password)
        defaults = {"protocol": 2, "socket_timeout": 5, "retry": Retry(NoBackoff(), 0)}
        return redis.Redis("127.0.0.1", self.port, **defaults | options)

    def _command(self):
        return [
            redis_program(),
            *("--bind", "127.0.0.1", "--port", str(self.port)),
            *("--appendonly", "yes", "--save", ""),
            *("--repl-diskless-sync-delay", "0", "--shutdown-timeout", "0"),
            *self.config_args,
        ]

    def _answers(self):
        if not self.running:
            raise RuntimeError(f"redis-server exited:\n{(self.folder / 'redis.log').read_text()}")
        with self.client() as client, suppress(redis.AuthenticationError):
            client.ping()
        return True


class Sentinel(RedisServer):
    """`config_args` are the lines of its configuration file."""

    def client(self, **options):
        for line in self.config_args:
            if line.startswith("requirepass "):
                options.setdefault("password", line.split()[1])
        return super().client(**options)

    def _command(self):
        config = self.folder.resolve() / "sentinel.conf"
        if not config.exists():  # A sentinel keeps its state there.
            lines = ["bind 127.0.0.1", f"port {self.port}", *self.config_args]
            config.write_text("\n".join(lines) + "\n")
        return [redis_program(), str(config), "--sentinel"]


class SentinelGroup:
    """A primary, a replica, and one sentinel that fails over in a second or two."""

    SERVICE = "crawl"

    def __init__(self, folder, *, password=None, sentinel_password=None):
        folder = Path(folder)
        login = ["--requirepass", password, "--masterauth", password] if password else []
        first = RedisServer(folder / "first", *login)
        second = RedisServer(folder / "second", *login, "--replicaof", "127.0.0.1", first.port)
        self.servers = [first, second]
        self.sentinel = Sentinel(
            folder / "sentinel",
            f"sentinel monitor {self.SERVICE} 127.0.0.1 {first.port} 1",
            f"sentinel down-after-milliseconds {self.SERVICE} 1000",
            f"sentinel failover-timeout {self.SERVICE} 3000",
            *([f"sentinel auth-pass {self.SERVICE} {password}"] if password else []),
            *([f"requirepass {sentinel_password}"] if sentinel_password else []),
        )
        self.url = (
            f"redis+sentinel://{f':{password}@' if password else ''}"
            f"127.0.0.1:{self.sentinel.port}/{self.SERVICE}"
            + (f"?sentinel_password={sentinel_password}" if sentinel_password else "")
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        with ExitStack() as started:
            for server in self.servers:
                started.enter_context(server)
            # A sentinel looks for replicas at its start, and then only every ten seconds.
            wait_until(lambda: has_replicated(self.servers[0]), "the first sync")
            started.enter_context(self.sentinel)
            self.wait_until_replicated()
            started.pop_all()
        return self

    def stop(self):
        for server in (self.sentinel, *self.servers):
            server.kill()

    def primary(self):
        """The server that the sentinel names now. It may be dead, until the failover is done."""
        with self.sentinel.client() as client:
            _, port = client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.SERVICE)
        return next(server for server in self.servers if server.port == int(port))

    def replica(self):
        primary = self.primary()
        return next(server for server in self.servers if server is not primary)

    def wait_until_replicated(self):
        """Until the replica has all that the primary has, and the sentinel could promote it."""
        wait_until(lambda: has_replicated(self.primary()) and self._can_fail_over(), "the replica")

    def _can_fail_over(self):
        with self.sentinel.client() as client:
            return any(
                replica["flags"] == "slave" and replica["master-link-status"] == "ok"
                for replica in client.sentinel_slaves(self.SERVICE)
            )


def has_replicated(primary):
    with primary.client() as client:
        if client.info("replication")["role"] != "master":
            return False
        client.publish("replicated", "")  # Is passed on like a write, but leaves no key.
        return client.wait(1, 100) > 0
