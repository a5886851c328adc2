"""`distcrawl compare`."""

import click

from distcrawl.cli.dedup import detector_options


@click.command()
@click.argument("a")
@click.argument("b")
@detector_options
def compare(a: str, b: str, algorithm: str, threshold: float | None) -> None:
    """Show, layer by layer, whether a crawl that had kept A would drop B.

    A and B are HTML files or URLs. Two files count as pages of two sites.
    """
    from distcrawl.core.errors import CrawlError
    from distcrawl.core.notices import printable
    from distcrawl.ops.dedup.explain import explain
    from distcrawl.ops.dedup.sources import DocumentReader, document_at
    from distcrawl.web.neardup.detector import Detector
    from distcrawl.web.page import PageRefused

    detector, reader = Detector(algorithm, threshold), DocumentReader()
    portraits = []
    for document in (document_at(a), document_at(b)):
        try:
            portraits.append(detector.sign(document.url, reader.read(document)))
        except PageRefused as refusal:
            raise CrawlError(f"{document.url} has {refusal}. Give a plainer page.") from None
    for line in explain(*portraits):
        click.echo(printable(line))
