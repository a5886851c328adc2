"""Real Redis servers on loopback, for tests."""

import itertools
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

PATIENCE = 60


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

    def wait_until_shared(self, nodes):
        """Until so many nodes hold buckets. A node that has joined may hold none for a while."""

        def is_shared():
            with self.client() as client, client.pipeline(transaction=False) as pipeline:
                for key in client.keys("distcrawl:{*/[0-9]*}:state"):
                    pipeline.hget(key, "owner")
                owners = set(pipeline.execute()) - {None}  # Those of shared notes have none.
            return len(owners) == nodes and all(owners)

        wait_until(is_shared, f"{nodes} nodes to hold their buckets")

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


class RedisCluster:
    """Primaries that share all slots, each with `replicas` replicas. `spares` have no slots."""

    SLOTS = 16384

    def __init__(self, folder, *config_args, primaries=3, replicas=0, spares=0, node_timeout=1):
        self.servers = []
        self._primaries, self._replicas = primaries, primaries * replicas
        for n in range(primaries + self._replicas + spares):
            self.servers.append(
                RedisServer(
                    Path(folder) / f"shard{n}",
                    *("--cluster-enabled", "yes", "--cluster-port", free_port()),
                    *("--cluster-node-timeout", int(node_timeout * 1000)),
                    *("--cluster-replica-validity-factor", 0),
                    *("--cluster-allow-replica-migration", "no"),
                    *("--repl-ping-replica-period", 1),
                    *config_args,
                )
            )
        self.url = "redis://" + ",".join(f"127.0.0.1:{server.port}" for server in self.servers)

    def __enter__(self):
        with ExitStack() as started:
            for server in self.servers:
                started.enter_context(server)
            self._form()
            started.pop_all()
        return self

    def __exit__(self, *exception):
        for server in self.servers:
            server.kill()

    def _form(self):
        primaries, count = self.servers[: self._primaries], self._primaries
        for n, server in enumerate(primaries):
            first, end = n * self.SLOTS // count, (n + 1) * self.SLOTS // count
            command(server, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for n, server in enumerate(self.servers):
            command(server, "CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for server, other in itertools.combinations(self.servers, 2):
            bus = other.config_args[other.config_args.index("--cluster-port") + 1]
            command(server, "CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        ids = [node_id(server) for server in self.servers]
        wait_until(
            lambda: all(
                each in command(server, "CLUSTER", "NODES")
                for server in self.servers
                for each in ids
            ),
            "the servers to meet",
        )
        for n, server in enumerate(self.servers[count : count + self._replicas]):
            command(server, "CLUSTER", "REPLICATE", ids[n % count])
        self.wait_until_whole()

    def wait_until_whole(self):
        """Until all servers agree on the slots, and every replica could be promoted."""

        def layout(server):
            return sorted((*row[:2], row[2][1]) for row in command(server, "CLUSTER", "SLOTS"))

        def is_content(server):
            known = command(server, "CLUSTER", "NODES")
            is_up = b"cluster_state:ok" in command(server, "CLUSTER", "INFO")
            return is_up and b"fail" not in known and known.count(b"slave") == self._replicas

        def has_replica_in_step(primary):
            role = command(primary, "ROLE")
            return role[0] == b"master" and any(int(offset) for *_, offset in role[2])

        def is_whole():
            first, *others = map(layout, self.servers)
            return (
                all(other == first for other in others)
                and all(map(is_content, self.servers))
                and (not self._replicas or all(map(has_replica_in_step, self.primaries())))
            )

        wait_until(is_whole, "the cluster")

    def primaries(self):
        return [server for server in self.servers if command(server, "ROLE")[0] == b"master"]

    def holder(self, slot, *, asking=None):
        """By the word of the server `asking`, or of the first that runs."""
        witness = asking or next(server for server in self.servers if server.running)
        ranges = command(witness, "CLUSTER", "SLOTS")
        port = next(row[2][1] for row in ranges if row[0] <= slot <= row[1])
        return next(server for server in self.servers if server.port == port)

    def replica_of(self, primary):
        (_, port, _), *_ = command(primary, "ROLE")[2]
        return next(server for server in self.servers if server.port == int(port))

    def fail_over(self, slot, *, freeze=False):
        """Kill or freeze the slot's primary, and give it once its replica has taken over."""
        self.wait_until_whole()
        primary = self.holder(slot)
        primary.process.send_signal(signal.SIGSTOP) if freeze else primary.kill()
        others = [server for server in self.servers if server is not primary]
        wait_until(
            lambda: all(
                self.holder(slot, asking=server) is not primary
                and b"cluster_state:ok" in command(server, "CLUSTER", "INFO")
                for server in others
            ),
            "the failover",
        )
        return primary

    def move_slot(self, slot, target=None):
        for _ in self.moving_slot(slot, target):
            pass

    def moving_slot(self, slot, target=None):
        """As redis-cli --cluster reshard does it, but it yields before and after each key."""
        source = self.holder(slot)
        others = [server for server in self.primaries() if server is not source]
        target = target or others[0]
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", node_id(source))
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", node_id(target))
        yield
        while keys := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
            command(source, "MIGRATE", "127.0.0.1", target.port, keys[0], 0, 30_000)
            yield
        for server in dict.fromkeys([target, source, *others]):
            command(server, "CLUSTER", "SETSLOT", slot, "NODE", node_id(target))


def command(server, *words):
    """The reply as the server gives it."""
    with server.client(driver_info=None) as client:
        connection = client.connection_pool.get_connection()
        connection.send_command(*words)
        return connection.read_response()


def node_id(server):
    return command(server, "CLUSTER", "MYID")


def has_replicated(primary):
    with primary.client() as client:
        if client.info("replication")["role"] != "master":
            return False
        client.publish("replicated", "")  # Is passed on like a write, but leaves no key.
        return client.wait(1, 100) > 0
