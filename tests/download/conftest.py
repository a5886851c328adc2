import ssl
from contextlib import closing

import pytest
import trustme

from tests.download.rawserver import RawServer


@pytest.fixture
def serve_raw(cleanup):
    return lambda serve, **options: cleanup.enter_context(closing(RawServer(serve, **options)))


@pytest.fixture
def tls(tmp_path):
    """A server's context for `*.a.test` and 127.0.0.1. Its root is in `ca.pem`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test", "*.a.test", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context.set_alpn_protocols(["http/1.1"])
    return context
