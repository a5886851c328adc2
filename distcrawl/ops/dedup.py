"""Near-duplicate detection for pages from outside a crawl: JSON Lines, a WARC, a file or a URL."""

import mimetypes
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from distcrawl import settings
from distcrawl.core.errors import CrawlError
from distcrawl.ops.inputs import NO_ADDRESS, Document
from distcrawl.store.duplicates import Query, deduplicate
from distcrawl.store.sqlite.index import ScratchIndex
from distcrawl.web.neardup.detector import Detector, SignedPage, Verdict
from distcrawl.web.neardup.tree import TextTree
from distcrawl.web.page import Page, PageReader, PageRefused, is_html
from distcrawl.web.urls import EXACT, Normaliser

EXAMPLES = 3
EXAMPLE_LENGTH = 70

_ROW = "{:<12}{:>8}{:>8}{:>12}{:>8}"


class DocumentReader:
    def __init__(self) -> None:
        self._normaliser = Normaliser()
        self._reader = PageReader(self._normaliser, describes=False)

    def read(self, document: Document) -> Page:
        """Raises PageRefused past a limit."""
        url = self._normaliser.normalise(document.url) or NO_ADDRESS
        return self._reader.read(url, document.body, document.content_type)


def document_at(place: str) -> Document:
    """From a URL or a file."""
    return _fetch(place) if place.lower().startswith(("http://", "https://")) else _read_file(place)


def _read_file(path: str) -> Document:
    try:
        body = Path(path).read_bytes()
    except OSError as error:
        raise CrawlError(
            f"Cannot read {path}: {error.strerror}. Give an HTML file or a URL."
        ) from None
    named_type = mimetypes.guess_type(path)[0] or "text/html"
    if not (is_html(named_type, b"") or is_html("", body[:1024])):
        raise CrawlError(f"{path} is {named_type}. Give an HTML page.")
    return Document(path, body, "")


def _fetch(place: str) -> Document:
    try:
        url = EXACT.normalise(place) or place
        request = Request(url, headers={"User-Agent": settings.USER_AGENT})
        with urlopen(request, timeout=settings.DOWNLOAD_TIMEOUT) as response:
            body = response.read(settings.DOWNLOAD_MAXSIZE)
            content_type = response.headers.get("Content-Type", "")
    except (OSError, ValueError, HTTPException) as error:
        raise CrawlError(
            f"Cannot fetch {place}: {error}. Check the address, or save the page and give the file."
        ) from None
    if not is_html(content_type, body[:1024]):
        raise CrawlError(f"{place} is {content_type or 'of no known type'}. Give an HTML page.")
    return Document(response.url, body, content_type)


async def find_duplicates(
    documents: Iterable[Document], detector: Detector, warn: Callable[[str], None]
) -> AsyncIterator[tuple[str, Verdict | None]]:
    """Yield each URL, with its verdict if it is a near-duplicate of an earlier page."""
    reader = DocumentReader()
    async with ScratchIndex() as index:
        for document in documents:
            query = Query(document.url, None)
            try:
                query.signed = detector.sign(document.url, reader.read(document))
            except PageRefused as refusal:
                warn(f"{document.url} was not compared: {refusal}.")
            else:
                await deduplicate(
                    index, [query]
                )  # Singly, so that the earlier copy is the one kept.
            yield document.url, query.verdict


def compare(a: str, b: str, detector: Detector) -> Iterator[str]:
    """Explain whether a crawl that had kept the page at `a` would drop the one at `b`."""
    reader = DocumentReader()

    def sign(document: Document) -> SignedPage:
        try:
            return detector.sign(document.url, reader.read(document))
        except PageRefused as refusal:
            raise CrawlError(f"{document.url} has {refusal}. Give a plainer page.") from None

    kept, new = map(sign, (document_at(a), document_at(b)))
    for name, signed in (("A", kept), ("B", new)):
        yield f"{name}: {signed.url} ({signed.tree.size:,} bytes of its own text)"
    verdict = new.compare(kept.record) if not (kept.skip_reason or new.skip_reason) else None
    yield ""
    yield from _table(kept, new, verdict.layers if verdict else {})
    yield from _examples("A", kept.tree, new.tree)
    yield from _examples("B", new.tree, kept.tree)
    yield ""
    if verdict and verdict.layers:
        yield f"Similarity by {new.detector.name}: {verdict.similarity:.3f}"
    yield _conclusion(kept, new, verdict)


def _table(kept: SignedPage, new: SignedPage, layers: dict[str, float]) -> Iterator[str]:
    weights = new.detector.algorithm.weights
    total = sum(weights[name] for name in layers)
    yield _ROW.format("Layer", "In A", "In B", "Similarity", "Weight")
    for (name, in_kept), in_new in zip(_sizes(kept).items(), _sizes(new).values(), strict=True):
        if name in layers:
            share = f"{weights[name] / total:.0%}"
            yield _ROW.format(name, in_kept, in_new, f"{layers[name]:.2f}", share)
        elif name != "ends":
            yield _ROW.format(name, in_kept, in_new, "-", "-")


def _sizes(signed: SignedPage) -> dict[str, int]:
    tree = signed.tree
    return {
        "title": len(tree.title),
        "headings": len(tree.headings),
        "paragraphs": len(tree.paragraphs),
        "clauses": len(tree.clauses),
        "ends": 2 * len(tree.clauses),
    }


def _examples(name: str, tree: TextTree, other: TextTree) -> Iterator[str]:
    own = [one for one in tree.spaced_clauses if one.translate(None, b" ") not in other.clauses]
    if own:
        yield ""
        yield f"Clauses that only {name} has, word for word: {len(own):,}"
        for clause in own[:EXAMPLES]:
            yield f"  {clause.decode()[:EXAMPLE_LENGTH]}"


def _conclusion(kept: SignedPage, new: SignedPage, verdict: Verdict | None) -> str:
    if new.skip_reason:
        return f"B is kept: {new.skip_reason}."
    if kept.skip_reason or verdict is None:
        return f"B is kept, since nothing is compared with A: {kept.skip_reason}."
    if verdict.mismatch:
        return f"B is kept: {verdict.mismatch}."
    if not verdict.layers:
        return "B is a near-duplicate of A: the two are identical."
    return f"B is a near-duplicate of A: the threshold is {new.detector.threshold:g}."
