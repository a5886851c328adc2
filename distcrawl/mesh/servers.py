"""A node's redis-servers.

Invariant: a server syncs every write, so killing it loses nothing. It shares the node's process
group but is deaf to the signals that ask the node to stop, and it never outlives the node.
"""

import asyncio
import hashlib
import math
import secrets
import subprocess
import time
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

from distcrawl.errors import CrawlError
from distcrawl.mesh.address import BUS_OFFSET, Address
from distcrawl.mesh.certificate import gossip_pem
from distcrawl.mesh.wires import COORDINATOR, TROUBLE, Wires
from distcrawl.notices import notices
from distcrawl.supervisor.child import deaf_children
from distcrawl.supervisor.server import did_not_start, redis_program

MOST_ENDINGS, FLAPPING = 3, 60.0  # Within so many seconds.

_WATCHER = ("/bin/sh", "-c", 'trap "" INT TERM HUP; read line; kill -9 "$0"')


class LocalServer:
    id: str

    def __init__(self, folder: Path, address: Address, secret: str, lease: float, guard: int):
        self.address = address
        self.log = folder / "redis.log"
        self._folder = folder
        self._pem = folder / "gossip.pem"
        self._secret = secret
        self._lease = lease
        self._guard = guard
        self._processes = ExitStack()
        self._endings: deque[float] = deque(maxlen=MOST_ENDINGS)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    async def start(self, cluster: str) -> None:
        """With no time limit, since a large share takes long to load."""
        self.stop()
        self._cluster = cluster
        try:
            self._spawn()
        except OSError as error:
            raise CrawlError(
                f"Cannot start a server in {self._folder}: {error.strerror}. "
                "Mend that, and run the same command."
            ) from None
        wires = Wires(self._secret, self._lease)
        try:
            while not self.has_ended:
                with suppress(*TROUBLE):
                    own_id, _ = await wires.run(self.address, ("CLUSTER", "MYID"), ("DBSIZE",))
                    self.id = own_id.decode()
                    return
                await asyncio.sleep(0.02)
        finally:
            self._pem.unlink(missing_ok=True)
            await wires.close()
        if b"Bad directive" in self.log.read_bytes()[-200:]:
            raise CrawlError(
                f"{redis_program()} is too old, or was built without TLS. Install Redis 7 or "
                "later from a package, or build it with BUILD_TLS=yes."
            )
        raise did_not_start(self._process.returncode, self.log)

    async def restart(self) -> None:
        """One that keeps ending, as on a full disk, is better lost: then its replica takes over."""
        self._endings.append(time.monotonic())
        if len(self._endings) == MOST_ENDINGS and self._endings[-1] - self._endings[0] < FLAPPING:
            raise CrawlError(
                f"The server at {self.address} keeps ending. See {self.log}, mend that, "
                "and run the same command."
            )
        notices.warning(f"A server ended, and is started again. Its log is {self.log}.")
        await self.start(self._cluster)

    def stop(self) -> None:
        self._processes.close()

    def _spawn(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        # Redis reads a key only from a file. Nobody but this run of the server can decrypt it.
        passphrase = secrets.token_hex(32)
        self._pem.write_bytes(gossip_pem(self._secret, self._cluster, passphrase))
        with self.log.open("ab") as log, deaf_children():
            self._process = self._keep(
                subprocess.Popen(
                    [redis_program(), "-"],  # The configuration has the secret, so it is no file.
                    cwd=self._folder,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[self._guard],
                )
            )
            watcher = [*_WATCHER, str(self._process.pid)]
            self._keep(subprocess.Popen(watcher, stdin=subprocess.PIPE, stdout=log, stderr=log))
        assert self._process.stdin
        with self._process.stdin as configuration:
            configuration.write(self._configuration(passphrase).encode())

    def _keep(self, process: "subprocess.Popen[bytes]") -> "subprocess.Popen[bytes]":
        self._processes.enter_context(process)
        self._processes.callback(process.kill)
        return process

    def _configuration(self, passphrase: str) -> str:
        host, port = self.address
        secret = self._secret.encode()
        password = '"' + "".join(f"\\x{byte:02x}" for byte in secret) + '"'
        rights = f"on #{hashlib.sha256(secret).hexdigest()} ~* &* +@all"
        # Or a replica would empty itself for another cluster's server at its primary's address.
        replica = f"replica-{self._cluster}"
        # A primary that is cut off must refuse writes before it gives up waiting for its replica.
        silence = max(self._lease / 2, 1.5)
        return f"""
            bind {host}
            bind-source-addr {host}
            port {port}
            requirepass {password}
            masterauth {password}
            masteruser {replica}
            user {replica} {rights}
            user {COORDINATOR} {rights}
            appendonly yes
            appendfsync always
            save ""
            repl-diskless-sync-delay 0
            repl-ping-replica-period 1
            repl-timeout {math.ceil(1.5 * silence) + 1}
            repl-backlog-size 32mb
            client-output-buffer-limit replica 0 0 0
            cluster-enabled yes
            cluster-port {port + BUS_OFFSET}
            cluster-announce-ip {host}
            cluster-announce-port {port}
            cluster-announce-tls-port {port}
            cluster-node-timeout {int(silence * 1000)}
            cluster-require-full-coverage no
            cluster-allow-replica-migration no
            cluster-replica-no-failover yes
            tls-cluster yes
            tls-protocols TLSv1.3
            tls-ca-cert-file {self._pem.name}
            tls-cert-file {self._pem.name}
            tls-key-file {self._pem.name}
            tls-key-file-pass {passphrase}
        """
