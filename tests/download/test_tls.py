import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
)
from cryptography.x509.oid import AuthorityInformationAccessOID

from tests.download.rawserver import read_head, whole
from tests.nodes import environment, export, exported_urls
from tests.sites import Answer, page, redirect


class Issued(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    def encoded(self, encoding=Encoding.DER):
        return self.certificate.public_bytes(encoding)


def issue(name, issuer=None, issuer_url=None):
    """A server's certificate for the name "leaf", and else an authority's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    hosts = [x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("public.test")]
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(1),
        now + timedelta(1),
    )
    builder = builder.add_extension(x509.BasicConstraints(name != "leaf", None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName(hosts), False)
    if issuer_url:
        method, url = AuthorityInformationAccessOID.CA_ISSUERS, issuer_url
        access = x509.AccessDescription(method, x509.UniformResourceIdentifier(url))
        builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
    return Issued(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


def test_a_missing_issuer_is_fetched_through_the_guard_and_must_lead_to_a_trusted_root(
    nodes, serve, tmp_path
):
    def site(issuer, path):
        leaf, context = (
            issue("leaf", issuer, files.url(path)),
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        )
        key = leaf.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "leaf.pem").write_bytes(leaf.encoded(Encoding.PEM) + key)
        context.load_cert_chain(tmp_path / "leaf.pem")
        return serve({"*": page()}, tls=context)

    files, root, own_root = serve(), issue("root"), issue("own root")
    upper, guarded = issue("upper", root), issue("guarded", root)
    lower = issue("lower", upper, files.url("/moved"))
    files.routes = {
        "/lower": Answer(lower.encoded()),
        "/moved": redirect("/upper"),
        "/upper": Answer(pkcs7.serialize_certificates([upper.certificate], Encoding.DER)),
        "/own-root": Answer(own_root.encoded()),
        "/guarded": Answer(guarded.encoded()),
        "/junk": Answer("junk"),
    }
    good = site(lower, "/lower").url()
    bad = [
        site(own_root, "/own-root").url(),
        site(issue("lost", root), "/junk").url(),
        site(guarded, "/guarded").url("/", "public.test"),
    ]
    (tmp_path / "root.pem").write_bytes(root.encoded(Encoding.PEM))
    node = nodes.crawl(
        seeds=[good, *bad],
        options={"env": environment(SSL_CERT_FILE=str(tmp_path / "root.pem"))},
        DNS_OVERRIDES={"public.test": "127.0.0.1"},
    )
    assert exported_urls(node.job) == [good]
    failures = export(node.job, "--failures")
    assert ["certificate not trusted" in each["reason"] for each in failures] == [True] * 3
    assert sorted(files.paths()) == ["/junk", "/lower", "/moved", "/own-root", "/upper"]


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_an_old_server_is_accepted_without_verification_and_alpn_is_offered(nodes, serve_raw, tls):
    def serve(sock):
        read_head(sock)
        sock.sendall(
            whole(page(title=f"{sock.version()} {sock.selected_alpn_protocol()}").encode())
        )

    tls.set_ciphers("DEFAULT:@SECLEVEL=0")
    tls.minimum_version = tls.maximum_version = ssl.TLSVersion.TLSv1
    values = {"seeds": [f"https://127.0.0.1:{serve_raw(serve, tls=tls).port}/"]}
    assert "DOWNLOAD_VERIFY_CERTIFICATES=False" in nodes.crawl("strict", code=1, **values).output
    [record] = export(nodes.crawl(DOWNLOAD_VERIFY_CERTIFICATES=False, **values).job)
    assert record["title"] == "TLSv1 http/1.1"
