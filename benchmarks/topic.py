"""examples/topic.py against breadth-first order, on real sites behind nginx.

A page is on a topic if its main text has the topic's word at least ten times. Each order gets a
tenth of the site's pages. Needs Debian's nginx, python3.11-doc and postgresql-doc-15.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import distcrawl
from benchmarks import meter
from benchmarks.grounds import nginx
from benchmarks.table import markdown

SPIDER = Path(__file__).resolve().parent.parent / "examples" / "topic.py"
TOPICS = {
    "python3.11-doc": ("asyncio", "email", "thread", "xml"),
    "postgresql-doc-15": ("replication", "trigger", "vacuum", "json"),
}
MENTIONS = 10
DELAY = 0.15  # As at any polite pace, a page's links are stored before the next is chosen.


def rows_of(package: str, folder: Path) -> Iterator[dict[str, object]]:
    with nginx(package, folder) as origin:

        def crawl(job: str, delay: float, **options: object) -> dict[str, str]:
            settings = {"DOWNLOAD_DELAY": delay, "NEARDUP_ENABLED": False}
            records = distcrawl.crawl(
                f"{origin}/index.html", folder / job, settings=settings, **options
            )
            return {record["url"]: record["text"] for record in records}

        site = crawl("whole", 0)
        budget = len(site) // 10
        breadth_first = crawl("breadth-first", DELAY, max_pages=budget)
        for topic in TOPICS[package]:
            mentions = re.compile(rf"(?<![a-z]){topic}", re.IGNORECASE).findall
            wanted = {url for url, text in site.items() if len(mentions(text)) >= MENTIONS}
            focused = crawl(topic, DELAY, max_pages=budget, spider=SPIDER, topic=topic)
            yield {
                "Site, topic": f"{package}, {topic}",
                "Fetched": f"{budget} of {len(site):,}",
                "On the topic": len(wanted),
                "Breadth-first": len(wanted & breadth_first.keys()),
                "topic.py": len(wanted & focused.keys()),
            }


def main() -> None:
    rows: list[dict[str, object]] = []
    for package in TOPICS:
        with tempfile.TemporaryDirectory() as folder:
            rows += rows_of(package, Path(folder))
    print(markdown(rows))


if __name__ == "__main__":
    try:
        main()
    except (meter.BenchmarkError, distcrawl.CrawlError) as error:
        sys.exit(str(error))
