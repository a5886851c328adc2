"""The TLS context, and the reason that a failed handshake gives."""

import ssl

import certifi
from scrapy.exceptions import DownloadFailedError
from scrapy.settings import BaseSettings

from distcrawl.core.reasons import Code, Reason
from distcrawl.node.internals import make_ssl_context

REMEDY = "DOWNLOAD_VERIFY_CERTIFICATES=False"
OP_LEGACY_SERVER_CONNECT = 4  # Python names it from 3.12.
_NO_ISSUER = (2, 20, 21)  # OpenSSL's X509_V_ERR_UNABLE_TO_...
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class Untrusted(DownloadFailedError):
    """The server's certificate did not verify."""


class NoIssuer(Untrusted):
    """The server may have left out an intermediate certificate."""


def context_for(settings: BaseSettings) -> ssl.SSLContext:
    """Without verification a weak cipher risks nothing more, so old servers are accepted too."""
    context = make_ssl_context(settings)
    context.set_alpn_protocols(["http/1.1"])
    if context.check_hostname:
        context.load_verify_locations(certifi.where())  # macOS's Python has no roots of its own.
        return context
    context.options |= OP_LEGACY_SERVER_CONNECT
    if not settings["DOWNLOAD_TLS_MIN_VERSION"]:
        context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    if settings["DOWNLOADER_CLIENT_TLS_CIPHERS"] in (None, "", "DEFAULT"):
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
    return context


def failure_of(error: OSError, context: ssl.SSLContext) -> DownloadFailedError:
    if isinstance(error, ssl.SSLCertVerificationError):
        kind = NoIssuer if error.verify_code in _NO_ISSUER else Untrusted
        detail = f"certificate not trusted: {error.verify_message} ({REMEDY} accepts it)"
        return kind(str(Reason(Code.TLS, detail)))
    if not isinstance(error, ssl.SSLError) or isinstance(error, ssl.SSLEOFError):
        return DownloadFailedError(str(Reason(Code.DROPPED, "closed during the TLS handshake")))
    detail = str(error.reason or error)
    if error.reason in _NOT_TLS:
        detail = "the server does not speak TLS on this port"
    elif context.check_hostname:
        detail += f" (if the server is old, {REMEDY} accepts it)"
    return DownloadFailedError(str(Reason(Code.TLS, detail)))
