"""A crawl's records for pages from outside a crawl, by the site spider's own extractors."""

from collections.abc import Mapping
from typing import Any, Self

from scrapy.http import Headers
from scrapy.responsetypes import responsetypes

from distcrawl.cluster.config import CrawlConfig, parse_values
from distcrawl.core.errors import CrawlError
from distcrawl.node.reading import Workers, is_large
from distcrawl.ops.inputs import NO_ADDRESS, Document
from distcrawl.spiders.extractors import Extractor, media_type_of
from distcrawl.spiders.site import SiteSpider
from distcrawl.web.falsepages import true_type
from distcrawl.web.page import EMPTY_PAGE, Page, PageRefused, is_html
from distcrawl.web.pdf import PDF, is_pdf, is_unlabelled

SETTINGS = (
    *("TEXT_FORMAT", "CONTENT_SELECTOR", "EXCLUDE_SELECTOR", "FIELDS"),
    *("FILE_TYPES", "STRIP_PARAMETERS"),
)


class Extraction:
    def __init__(self, values: Mapping[str, str]) -> None:
        if unknown := [name for name in values if name not in SETTINGS]:
            raise CrawlError(f"`extract` has no setting {unknown[0]}. Use {', '.join(SETTINGS)}.")
        self._config = CrawlConfig().with_values(parse_values(values))
        self._extractors = [kind(self._config) for kind in SiteSpider.extractors]
        self._workers = Workers()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._workers.close()

    def accepts(self, content_type: str, start: bytes) -> bool:
        return self._extractor_for(self._type_of(content_type, start), start) is not None

    async def record_of(self, document: Document) -> dict[str, Any]:
        """For a document that `accepts` took. Its `url` stays as given, to join records by."""
        content_type = self._type_of(document.content_type, document.body[:1024])
        if is_html(content_type, b""):
            content_type = true_type(document.body) or content_type
        try:
            page, fields = await self._read(document, content_type)
        except PageRefused as refusal:
            page, fields = EMPTY_PAGE, {"text_error": str(refusal)}
        return {
            "url": document.url,
            "status": document.status,
            **page.record_fields(),
            "content_type": media_type_of(content_type),
            **fields,
        }

    async def _read(self, document: Document, content_type: str) -> tuple[Page, Mapping[str, Any]]:
        body = document.body
        if (extractor := self._extractor_for(content_type, body[:1024])) is None:
            raise PageRefused(f"{content_type}, labelled as HTML, and not in FILE_TYPES")
        url = self._config.normaliser.normalise(document.url) or NO_ADDRESS
        headers = Headers({"Content-Type": content_type})
        kind = responsetypes.from_args(headers=headers, url=url, body=body)
        response = kind(url, status=document.status, headers=headers, body=body)
        if is_large(body):
            await extractor.read_large(url, response, self._workers)
        extracted = extractor.extract(url, response)
        return extracted.page, extracted.fields

    def _type_of(self, content_type: str, start: bytes) -> str:
        may_be_pdf = is_unlabelled(content_type) and not self._extractor_for(content_type, start)
        return PDF if may_be_pdf and is_pdf(start) else content_type

    def _extractor_for(self, content_type: str, start: bytes) -> Extractor | None:
        return next((one for one in self._extractors if one.accepts(content_type, start)), None)
