"""The two Redis servers of a node, and the certificate that admits them to the cluster's gossip.

Invariant: a server syncs every write, so killing it loses nothing.

Redis believes any peer on the cluster bus, so the bus uses TLS and trusts one certificate. Every
machine derives it from the secret and the cluster's id. A handshake shows only the public key, and
the id is told only after a login, so a stranger cannot test guesses of the secret offline.
"""

import hashlib
import math
import re
import secrets
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh.registry import (
    BUS_OFFSET,
    COORDINATOR,
    REDIS_ERRORS,
    Address,
    AdminConnections,
    connect,
)
from distcrawl.ops.launch.processes import RedisProcess, quoted, redis_program
from distcrawl.store.redis.connection import paired


class LocalServer(RedisProcess):
    id: str  # Known once it has started.

    def __init__(
        self, folder: Path, address: Address, cluster: str, secret: str, lease: float, lock_fd: int
    ) -> None:
        super().__init__(folder, lock_fd)
        self.address = address
        self._pem = folder / "gossip.pem"
        self._cluster = cluster
        self._secret = secret
        self._lease = lease

    async def start(self) -> None:
        try:
            await super().start()
        finally:
            with suppress(OSError):
                self._pem.unlink()

    async def _is_ready(self) -> bool:
        with suppress(*REDIS_ERRORS):
            connection = await connect(self.address, self._secret, self._lease)
            try:
                self.id = (await connection.run([("CLUSTER", "MYID"), ("DBSIZE",)]))[0].decode()
                return True
            finally:
                await connection.close()
        return False

    def _configure(self) -> str:
        # Redis reads a key only from a file. Nobody but this run of the server can decrypt it.
        passphrase = secrets.token_hex(32)
        self._pem.write_bytes(gossip_pem(self._secret, self._cluster, passphrase))
        (host, port), password = self.address, quoted(self._secret)
        rights = f"on #{hashlib.sha256(self._secret.encode()).hexdigest()} ~* &* +@all"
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


async def require_same_release(admin: AdminConnections, peer: Address) -> None:
    """An older server cannot read a newer one's RDB or DUMP. A patch release changes neither."""
    hello = paired(*await admin.run(peer, ("HELLO", "2")))
    theirs = f"{hello[b'server'].decode().title()} {hello[b'version'].decode()}"
    if (ours := installed_release()).split(".")[:2] != theirs.split(".")[:2]:
        raise CrawlError(
            f"This PC has {ours}, and the node at {peer.host} runs {theirs}, so they could not "
            f"copy each other's data. Put the redis-server of {theirs.rpartition('.')[0]} first "
            "on the PATH, or stop all nodes and give every PC the newer one."
        )


def installed_release() -> str:
    """Such as "Redis 7.0.15". Known before a server starts, and so before it touches any data."""
    said = subprocess.run([redis_program(), "--version"], capture_output=True, text=True).stdout
    version = re.search(r"v=(\S+)", said)
    return f"{'Redis' if said.startswith('Redis') else 'Valkey'} {version[1] if version else '?'}"


def gossip_pem(secret: str, cluster: str, passphrase: str) -> bytes:
    """Return the certificate and its encrypted key. Every release must derive the same ones."""
    kdf = Scrypt(salt=f"distcrawl gossip {cluster}".encode(), length=32, n=2**15, r=8, p=1)
    key = Ed25519PrivateKey.from_private_bytes(kdf.derive(secret.encode()))
    name = x509.Name.from_rfc4514_string("CN=distcrawl")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),  # Valid whatever a machine's clock says.
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(key, None)
    encryption = serialization.BestAvailableEncryption(passphrase.encode())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)
    return certificate.public_bytes(Encoding.PEM) + private
