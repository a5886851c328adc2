"""An audit's memory by the number of links, and what recording links costs an ordinary crawl.

python -m benchmarks.audit            # audits sites of 100,000 and of a million links
python -m benchmarks.audit FOLDER     # records the links of the HTML files there
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.table import markdown
from distcrawl.store.results.journal import Journal
from distcrawl.store.results.linkgraph import record_links
from distcrawl.web.dom import parse_html
from distcrawl.web.links import LinkReader
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.page import PageReader
from distcrawl.web.references import ANCHORS, read_references
from distcrawl.web.urls import Normaliser
from tests.nodes import environment
from tests.sites import Answer, Site

SITES = ((1_000, 100), (1_000, 1_000), (10_000, 100))  # Pages, and links on each.
ROUNDS = 3


def page_of(path: str, pages: int, links: int) -> str | Answer:
    """A tenth of the links lead outside, each to its own URL, and are never asked for. Every page
    has the same dead link, and a missing anchor of its own."""
    if not path[1:].isdigit():
        return Answer(status=404)
    number = int(path[1:])
    draw = random.Random(number)
    hrefs = ["/dead", f"#lost{number}", f"/{(number + 1) % pages}"]
    hrefs += [f"http://127.0.0.2/{number}/{n}" for n in range(links // 10)]
    hrefs += [f"/{other}#text" for other in draw.sample(range(pages), links - len(hrefs))]
    words = ["".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(200)]
    anchors = "".join(f'<li><a href="{href}">{draw.choice(words)}</a>' for href in hrefs)
    return f'<title>{words[0]} {number}</title><p id="text">{" ".join(words)}</p><nav>{anchors}'


def measured(*words: str) -> tuple[int, float]:
    """A command's peak memory in MB, and its CPU time. It must find what the site has."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "distcrawl", "audit", "--json", *words]
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.DEVNULL, env=environment()
        )
        _, _, usage = os.wait4(process.pid, 0)
        output.seek(0)
        dead, *anchors = map(json.loads, output)
    assert len(dead["pages"]) == len(anchors) > 0
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * unit // 10**6, usage.ru_utime + usage.ru_stime


def memory(pages: int, links: int) -> dict[str, object]:
    routes = {"*": lambda visit: page_of(visit.path, pages, links)}
    with closing(Site(routes)) as site, tempfile.TemporaryDirectory() as job:
        settings = ("DOWNLOAD_DELAY=0", "CONCURRENT_REQUESTS_PER_DOMAIN=4", f"JOBDIR={job}")
        whole = measured(site.url("/0"), *(f"-s{each}" for each in settings))
        findings = measured(job)
    return {
        "Links": f"{pages * links:,}",
        "Pages": f"{pages:,}",
        "Whole audit, MB": whole[0],
        "CPU, s": f"{whole[1]:.0f}",
        "Findings alone, MB": findings[0],
        "Their CPU, s": f"{findings[1]:.1f}",
    }


def cost(folder: Path) -> dict[str, object]:
    """Each figure is the least of some rounds, each on a tree that is newly parsed."""
    paths = sorted(folder.rglob("*.html"))
    pages, link_reader = PageReader(Normaliser()), LinkReader(Normaliser())
    reading = recording = count = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        journal = Journal(Path(scratch, "journal.jsonl"), time.time)
        for path in paths:
            url, body = f"https://example.org/{path.relative_to(folder)}", path.read_bytes()
            times = []
            for _ in range(ROUNDS):
                tree = parse_html(body.decode(errors="replace").encode())
                links = link_reader.read(tree, Declared(tree), url, "utf-8")
                started = time.process_time()
                references = read_references(tree, links, ANCHORS, "")
                record_links(journal, url, references)
                recorded = time.process_time()
                pages.read(url, body, "text/html")
                times.append((recorded - started, time.process_time() - recorded))
            recording += min(first for first, _ in times)
            reading += min(second for _, second in times)
            count += len(references.get("targets", ()))
        journal.file.close()
    return {
        "Pages": len(paths),
        "Links a page": round(count / len(paths)),
        "Reading a page, ms": f"{reading / len(paths) * 1e3:.2f}",
        "Recording its links, ms": f"{recording / len(paths) * 1e3:.3f}",
        "A link, µs": f"{recording / count * 1e6:.1f}",
        "A link, bytes": round(journal.end / ROUNDS / count),
    }


if __name__ == "__main__":
    folders = list(map(Path, sys.argv[1:]))
    print(markdown(list(map(cost, folders)) or [memory(*site) for site in SITES]))
