"""Scrapy's own handler, for requests through a proxy."""

from scrapy import Request
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler, TunnelError
from scrapy.exceptions import DownloadFailedError
from scrapy.http import Response

from distcrawl.core.reasons import Code, Reason


class TunnelFailed(TunnelError, DownloadFailedError):
    """An errback may know it by the first name, and RETRY_EXCEPTIONS by the second."""


class ProxyHandler(HTTP11DownloadHandler):
    async def download_request(self, request: Request) -> Response:
        try:
            return await super().download_request(request)
        except TunnelError as error:
            raise TunnelFailed(str(Reason(Code.PROXY, str(error)))) from None
