"""The crawl's detector and index, over pages that are at hand."""

from collections.abc import AsyncIterator, Callable, Iterable

from distcrawl.ops.dedup.sources import Document, DocumentReader
from distcrawl.store.duplicates import Query, sift
from distcrawl.store.sqlite.index import ScratchIndex
from distcrawl.web.neardup.detector import Detector, Verdict
from distcrawl.web.page import PageRefused


async def find_duplicates(
    documents: Iterable[Document], detector: Detector, warn: Callable[[str], None]
) -> AsyncIterator[tuple[str, Verdict | None]]:
    """Each URL, with its verdict if it is a near-duplicate of an earlier page."""
    reader = DocumentReader()
    async with ScratchIndex() as index:
        for document in documents:
            case = Query(document.url, None)
            try:
                case.signed = detector.sign(document.url, reader.read(document))
            except PageRefused as refusal:
                warn(f"{document.url} was not compared: {refusal}.")
            else:
                await sift(index, [case])  # Singly, so that the earlier copy is the one kept.
            yield document.url, case.verdict
