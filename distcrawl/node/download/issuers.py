"""Finding the intermediate certificates that a server leaves out (RFC 5280 4.2.2.1).

Invariant: a fetched certificate enters the TLS context only as part of a chain that has been
verified to a root which the context trusts already. So no server can bring a root of its own.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress

from cachetools import TTLCache
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from OpenSSL import crypto

MOST_FETCHES = 5  # For one chain.
REMEMBERED_URLS, LIFETIME = 256, 60.0

_FORMATS: tuple[Callable[[bytes], list[x509.Certificate]], ...] = (
    lambda data: [x509.load_der_x509_certificate(data)],
    pkcs7.load_der_pkcs7_certificates,
    x509.load_pem_x509_certificates,  # The RFC does not allow it, but some authorities serve it.
)
_MALFORMED = (ValueError, x509.InvalidVersion, x509.DuplicateExtension, crypto.Error)


class Issuers:
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        self._roots = crypto.X509Store()
        for root in context.get_ca_certs(binary_form=True):
            self._roots.add_cert(crypto.load_certificate(crypto.FILETYPE_ASN1, root))
        if folder := ssl.get_default_verify_paths().capath:  # The context reads it on demand.
            self._roots.load_locations(None, folder)
        self._fetches: TTLCache[Hashable, asyncio.Future[bytes]]
        self._fetches = TTLCache(REMEMBERED_URLS, LIFETIME)

    async def complete(
        self, leaf: bytes, network: str, fetch: Callable[[str], Awaitable[bytes]]
    ) -> bool:
        """Whether the context now has the chain of `leaf`, which a server on `network` gave."""
        chain = _read(leaf)
        urls = [url for certificate in chain for url in _issuer_urls(certificate)]
        for _ in range(MOST_FETCHES):
            if not urls:
                break
            key = (url := urls.pop(0)), network
            if (fetching := self._fetches.get(key)) is None:
                fetching = self._fetches[key] = asyncio.ensure_future(fetch(url))
            if not (data := await asyncio.shield(fetching)):  # The next attempt asks again.
                self._fetches.pop(key, None)
            found = _read(data)
            chain += found
            if found and self._trust(chain):
                return True
            urls += [url for certificate in found for url in _issuer_urls(certificate)]
        return False

    def _trust(self, chain: list[x509.Certificate]) -> bool:
        try:
            leaf, *others = map(crypto.X509.from_cryptography, chain)
            verified = crypto.X509StoreContext(self._roots, leaf, others).get_verified_chain()
        except (crypto.X509StoreContextError, *_MALFORMED):
            return False
        for issuer in verified[1:-1]:
            self._context.load_verify_locations(
                cadata=issuer.to_cryptography().public_bytes(Encoding.DER)
            )
        return True


def _read(data: bytes) -> list[x509.Certificate]:
    for load in _FORMATS:
        with suppress(UnsupportedAlgorithm, *_MALFORMED):
            return load(data)
    return []


def _issuer_urls(certificate: x509.Certificate) -> list[str]:
    try:
        access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    except (x509.ExtensionNotFound, x509.UnsupportedGeneralNameType, *_MALFORMED):
        return []
    return [
        each.access_location.value
        for each in access.value
        if each.access_method == AuthorityInformationAccessOID.CA_ISSUERS
        and isinstance(each.access_location, x509.UniformResourceIdentifier)
    ]
