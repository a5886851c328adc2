"""Making a document of a response, by its media type. A spider lists its extractors in order."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from scrapy.http import Headers, Response, TextResponse

from distcrawl.cluster.config import CrawlConfig
from distcrawl.node.reading import Workers, already_read
from distcrawl.web.headers import header
from distcrawl.web.links import refresh_target
from distcrawl.web.metadata.language import detect_language
from distcrawl.web.metadata.reader import Metadata
from distcrawl.web.page import EMPTY_PAGE, Document, Page, PageReader, PageRefused, is_html
from distcrawl.web.pdf import PDF, is_pdf


def content_type_of(headers: Headers) -> str:
    return header(headers, b"Content-Type").decode("latin-1")


def media_type_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


class Extractor(ABC):
    """The site spider makes one of each, and again whenever the crawl's values change."""

    def __init__(self, config: CrawlConfig) -> None:
        self.config = config

    @abstractmethod
    def accepts(self, content_type: str, start: bytes | None) -> bool:
        """`start` is the body's, or None at the headers. What none accepts is not downloaded."""

    @abstractmethod
    def extract(self, url: str, response: Response) -> Document:
        """Raises PageRefused past a limit."""

    async def read_large(self, url: str, response: Response, workers: Workers) -> None:  # noqa: B027
        """Called before `extract` if the body may be slow to read, to give it to a worker."""


class HtmlExtractor(Extractor):
    def __init__(self, config: CrawlConfig) -> None:
        super().__init__(config)
        self._reader = PageReader(config.normaliser, config.text_options)

    def accepts(self, content_type: str, start: bytes | None) -> bool:
        return is_html(content_type, b"<!doctype html>" if start is None else start)

    async def read_large(self, url: str, response: Response, workers: Workers) -> None:
        content_type, strip = content_type_of(response.headers), self.config.strip_parameters
        await workers.read(
            response, url, response.body, content_type, strip, self.config.text_options
        )

    def with_site_name(self, url: str, page: Page) -> Page:
        """For a page that was read in another process."""
        return self._reader.with_site_name(url, page)

    def extract(self, url: str, response: Response) -> Document:
        if page := already_read(response, Page):
            page = self.with_site_name(url, page)
        else:
            page = self._reader.read(url, response.body, content_type_of(response.headers))
        value = header(response.headers, b"Refresh")
        target = value and refresh_target(value.decode(errors="replace"))
        if target and (refresh := self.config.normaliser.normalise(target, url)):
            page = replace(page, refresh=refresh, links=[*page.links, refresh])
        return Document(url, page)


class FileExtractor(Extractor):
    """For the types that FILE_TYPES names. A file's title is its name. Text and PDFs have text."""

    def accepts(self, content_type: str, start: bytes | None) -> bool:
        media_type = media_type_of(content_type)
        return any(fnmatchcase(media_type, each.lower()) for each in self.config.file_types)

    async def read_large(self, url: str, response: Response, workers: Workers) -> None:
        if is_pdf(response.body) and not _is_text(response):
            await workers.read(response, url, response.body, PDF, (), self.config.text_options)

    def extract(self, url: str, response: Response) -> Document:
        fields = {"size": len(response.body), "sha256": hashlib.sha256(response.body).hexdigest()}
        try:
            page = self._content(response)
        except PageRefused as refusal:  # The file is still a result, by its size and digest.
            page, fields["text_error"] = EMPTY_PAGE, str(refusal)
        name = unquote(response.url.partition("?")[0].rpartition("/")[2])
        page = replace(page, title=name, fields=dict.fromkeys(self.config.fields))
        return Document(url, page, is_markup=False, fields=fields)

    def _content(self, response: Response) -> Page:
        if _is_text(response):
            text = response.text if isinstance(response, TextResponse) else ""
            return replace(
                EMPTY_PAGE, text=text, metadata=Metadata(language=detect_language([text]))
            )
        if page := already_read(response, Page):
            if not page.text:
                raise PageRefused("the PDF has no text: it is only scanned, or empty")
            return page
        if media_type_of(content_type_of(response.headers)) == PDF:
            raise PageRefused("the file is not a PDF")
        return EMPTY_PAGE


def _is_text(response: Response) -> bool:
    return content_type_of(response.headers).lower().startswith("text/")
