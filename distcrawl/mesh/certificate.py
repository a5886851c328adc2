"""The certificate that admits a server to its cluster's gossip.

Redis believes any peer on the cluster bus, so the bus uses TLS and trusts this one certificate.
Every machine derives it from the secret and the cluster's id. A handshake shows only the public
key, and the id is told only after a login, so a stranger cannot test guesses of the secret offline.
"""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
)


def gossip_pem(secret: str, cluster: str, passphrase: str) -> bytes:
    """The certificate, and its key encrypted with `passphrase`.

    A change to the derivation or the certificate would part these servers from older ones.
    """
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
    encryption = BestAvailableEncryption(passphrase.encode())
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, encryption
    )
