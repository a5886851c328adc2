"""A node's last lines: what was done, where the results are and how to go on."""

import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import duration
from distcrawl.frontier.recrawl import show_changes
from distcrawl.node.node import Node
from distcrawl.node.scrapyd import is_hosted
from distcrawl.store.values import Counts

NEVER_BEGAN = "Stopped before the crawl began."

_SECRET_SETTING = re.compile(r"((?:REDIS_PARAMS|\w*PASS\w*|\w*SECRET\w*)=).*", re.DOTALL)
_URL_SECRET = re.compile(r"(://[^/:@]*:).*(?=@)|(password=)[^&]*")


def verdict(node: Node) -> CrawlError | None:
    """Why the node did not do its job, if it did not."""
    if node.error or node.sessions is None:
        return node.error
    stats, counts = node.frontier.stats, node.counts
    if node.is_finished and counts and not counts.fetched:
        example = f" ({stats.first_problem})" if stats.first_problem else ""
        if not counts.failed:
            return CrawlError(f"No seed gave a page{example}. Start a new crawl from other seeds.")
        remedy = "Check the seeds and the network, and try again."
        return CrawlError(f"Every seed was unreachable or refused{example}. {remedy}")
    return None


def last_lines(node: Node) -> Iterator[str]:
    if node.sessions is None:
        yield NEVER_BEGAN
        return
    seconds, unit = time.monotonic() - node.started_at, node.crawl.unit
    line = outcome(node.counts, seconds, is_finished=node.is_finished, unit=unit)
    stats = node.frontier.stats
    shared = node.crawl.store.shared
    yield line + (f" in the cluster; {stats.fetched:,} fetched by this node." if shared else ".")
    if changes := node.frontier.recrawl.changes:
        yield f"Recrawl, in this run: {show_changes(changes)}."
        yield f"Changes: distcrawl recrawl {shlex.quote(str(node.job.folder))} --list"
    if stats.skips:
        reasons = (f"{reason} ({count:,})" for reason, count in stats.skips.most_common(6))
        yield f"Skipped in this run: {'; '.join(reasons)}."
    yield from next_steps(
        node.job.folder,
        node.counts,
        is_finished=node.is_finished,
        command=_command(node),
        others=" (add the other nodes' folders)" if shared else "",
        unit=unit,
    )


def outcome(counts: Counts | None, seconds: float, *, is_finished: bool, unit: str = "page") -> str:
    limited = is_finished and counts and counts.queued
    state = "Reached max_pages" if limited else "Finished" if is_finished else "Stopped"
    line = f"{state} after {duration(seconds)}"
    if counts:
        shown = {
            unit if counts.pages == 1 else f"{unit}s": counts.pages,
            "duplicate" if counts.duplicates == 1 else "duplicates": counts.duplicates,
            "failed": counts.failed,
            "skipped": counts.skipped,
            "queued": counts.queued,
        }
        line += ": " + ", ".join(f"{count:,} {name}" for name, count in shown.items())
    return line


def next_steps(
    job: Path,
    counts: Counts | None,
    *,
    is_finished: bool,
    command: str,
    others: str,
    unit: str = "page",
) -> Iterator[str]:
    folder = shlex.quote(str(job))
    yield f"Results: distcrawl export {folder} > {unit}s.jsonl{others}"
    if counts and counts.failed:
        yield f"Failures: distcrawl export {folder} --failures"
    if not is_finished:
        yield f"To resume: {command}"
    elif counts and counts.queued:
        larger = f"max_pages={2 * counts.fetched}"
        command, count = re.subn(r"\bmax_pages=\d+", larger, command)
        yield f"To go on, resume with a larger max_pages: {command}" + f" -a {larger}" * (not count)


def without_secrets(words: Iterable[str]) -> str:
    return shlex.join(_URL_SECRET.sub(r"\1\2***", _SECRET_SETTING.sub(r"\1***", w)) for w in words)


def _command(node: Node) -> str:
    if is_hosted(vars(node.crawler.spider)):
        return f"schedule it again with JOBDIR={node.job.folder}"
    program = "scrapy" if "scrapy" in Path(sys.argv[0]).parts[-2:] else "distcrawl"
    words = [program, "crawl", *(word for word in sys.argv[1:] if word != "crawl")]
    if not node.crawler.settings["JOBDIR"]:
        words += ["-s", f"JOBDIR={node.job.folder}"]
    return without_secrets(words)
