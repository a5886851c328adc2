"""The command `audit`. Its exit status is 0 with no finding, 1 with findings, and else 2."""

import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from distcrawl.cli.options import PATH, file_errors, named_values, say, warn
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable

if TYPE_CHECKING:
    from distcrawl.node.node import Node
    from distcrawl.ops.audit.findings import Audit

NOT_MADE = 2
_FIXED = ("RECORD_LINKS", "MERGE_URL_VARIANTS")


def _named_values(
    context: click.Context, option: click.Parameter, pairs: Sequence[str]
) -> dict[str, str]:
    try:
        return named_values(context, option, pairs)
    except CrawlError as error:  # Its status would say that there are findings.
        raise click.UsageError(printable(str(error))) from None


@click.command()
@click.argument("urls", nargs=-1, metavar="URL...")
@click.option("--external", is_flag=True, help="Check links to other sites too, each once.")
@click.option("--json", "is_json", is_flag=True, help="Print the findings as JSON Lines.")
@click.option("--unchecked", is_flag=True, help="List every link that was not checked too.")
@click.option("--report", type=PATH, metavar="FILE", help="Write the HTML report there too.")
@click.option(
    "-a",
    "arguments",
    multiple=True,
    callback=_named_values,
    metavar="NAME=VALUE",
    help="An argument of the crawl, such as max_pages=1000 or deny=/search.",
)
@click.option(
    "-s",
    "--set",
    "settings",
    multiple=True,
    callback=_named_values,
    metavar="NAME=VALUE",
    help="A setting, such as DOWNLOAD_DELAY=0.1, or JOBDIR=job to be able to resume.",
)
def audit(
    urls: tuple[str, ...],
    external: bool,
    is_json: bool,
    unchecked: bool,
    report: Path | None,
    arguments: dict[str, str],
    settings: dict[str, str],
) -> None:
    """Crawl a site, and find its broken links, missing anchors, orphans and more.

    Given the folders or the RESULTS_URL of an earlier audit, print its findings again. The exit
    status is 0 with no finding, 1 with findings, and 2 if the audit could not be made.

    \b
    distcrawl audit https://example.org/
    distcrawl audit https://example.org/ --external --json -s JOBDIR=job
    distcrawl audit job1 job2
    """
    from distcrawl.store.results.formats import require_folder_of

    if not (urls or arguments or settings):
        raise click.UsageError("Give the site's URL: distcrawl audit https://example.org/")
    try:
        with ExitStack() as stack, file_errors("The audit could not be finished"):
            node, sources = None, list(urls)
            if report:  # Now, and not after hours of crawling.
                require_folder_of(report)
            if urls and all(map(_is_result, urls)):
                if external or arguments or settings:
                    raise CrawlError("Results are only read. Leave out --external, -a and -s.")
            else:
                own = ({"seeds": " ".join(urls)} if urls else {}) | (
                    {"external": "1"} if external else {}
                )
                node = _crawl(own | arguments, settings, stack)
                sources = [node.crawl.config.results_url or str(node.job.folder)]
            folders, found = _read(sources, stack)
            _print(found, is_json=is_json, lists_unchecked=unchecked)
            if report:
                _write_report(report, folders)
            if doubt := next(_doubts(found, folders, node), None):
                raise CrawlError(doubt)
    except CrawlError as error:
        warn(f"Error: {error}")
        sys.exit(NOT_MADE)
    except KeyboardInterrupt:
        warn("Error: The audit was stopped.")
        sys.exit(NOT_MADE)
    except BrokenPipeError:
        raise
    except Exception:  # Python's own status would say that there are findings.
        sys.excepthook(*sys.exc_info())
        sys.exit(NOT_MADE)
    sys.exit(1 if found.total else 0)


def _is_result(word: str) -> bool:
    return word.startswith(("s3://", "file://")) or ("://" not in word and Path(word).is_dir())


def _crawl(arguments: dict[str, str], settings: dict[str, str], stack: ExitStack) -> "Node":
    from distcrawl.cli.auditcrawl import AuditCrawl

    if fixed := [name for name in _FIXED if name in settings]:
        raise CrawlError(f"An audit chooses {fixed[0]} itself. Leave that setting out.")
    command = AuditCrawl(arguments, settings)
    if command.needs_folder:
        command.use_folder(stack.enter_context(tempfile.TemporaryDirectory(prefix="audit-")))
        warn("With no JOBDIR, the audit's folder is removed at the end, and it cannot be resumed.")
    return command.run_node()


def _read(sources: Sequence[str], stack: ExitStack) -> tuple[list[Path], "Audit"]:
    from distcrawl.ops.audit.findings import Audit, is_audit
    from distcrawl.store.results.export import journals_in
    from distcrawl.store.results.sources import local_folders

    folders = stack.enter_context(local_folders(sources, warn))
    if not is_audit(journals := journals_in(folders)):
        raise CrawlError(
            f"{shlex.join(sources)} holds no page of an audit. Give the site's URL, or the folders "
            "of all the nodes that have audited it."
        )
    return folders, stack.enter_context(closing(Audit(journals, warn)))


def _print(found: "Audit", *, is_json: bool, lists_unchecked: bool) -> None:
    from distcrawl.ops.audit import summary
    from distcrawl.ops.audit.findings import FINDINGS, Problem

    problems = list(Problem) if lists_unchecked else FINDINGS
    lines: list[Iterable[str]] = [] if lists_unchecked else [summary.unchecked_in_brief(found)]
    if is_json:
        for problem in problems:
            for finding in found.findings(problem):
                sys.stdout.buffer.writelines(summary.as_json(finding))
        sys.stdout.buffer.flush()
    else:
        lines.insert(0, summary.as_text(found, problems))
    for some in (*lines, summary.caveats(found), [summary.totals(found)]):
        for line in some:
            (warn if is_json else say)(line)


def _write_report(path: Path, folders: Sequence[Path]) -> None:
    from distcrawl.ops.report.web import render_report
    from distcrawl.store.results.formats import replacing
    from distcrawl.store.results.ownfiles import refuse_to_overwrite

    refuse_to_overwrite(path, folders)
    with replacing(path) as file:
        file.write(render_report("audit", folders, warn).encode())
    warn(f"Wrote {click.format_filename(path)}.")


def _doubts(found: "Audit", folders: Sequence[Path], node: "Node | None") -> Iterator[str]:
    """Why neither 0 nor 1 would be the truth."""
    from distcrawl.ops.audit.findings import UNREAD_SEED
    from distcrawl.ops.audit.targets import NOT_REACHED, WENT_AWAY
    from distcrawl.store.results.sources import missing_nodes

    if node and not node.is_finished:
        yield "The audit was stopped. With a JOBDIR, the same command resumes it."
    lacks_some = (
        NOT_REACHED in found.cut_short_by and node and node.counts and not node.counts.queued
    )
    if missing_nodes(folders) or (lacks_some and node and node.crawl.store.shared):
        yield (
            "Other nodes hold part of the results. Name all their folders, as in "
            "`distcrawl audit job1 job2`, or give each node a RESULTS_URL."
        )
    if NOT_REACHED in found.cut_short_by and not node:
        yield "This audit is not finished. The command that started it resumes it."
    if WENT_AWAY in found.cut_short_by:
        yield "The site stopped answering. Audit it again once it is back."
    if UNREAD_SEED in found.cut_short_by and not found.has_seed:
        yield "The URL that was given could not be read, but only pages of the site's sitemap."
    if node and node.crawl.config.external and _has_unchecked_outside(found):
        yield (
            "This audit began without --external, so outside links were passed over. "
            "To audit afresh, add -s SCHEDULER_FLUSH_ON_START=True."
        )
    if found.is_mostly_unread:
        yield "Most of the site could not be read, for the reasons under Not checked."


def _has_unchecked_outside(found: "Audit") -> bool:
    from distcrawl.ops.audit.findings import Problem
    from distcrawl.spiders.audit import OUTSIDE

    return any(found.findings(Problem.UNCHECKED, OUTSIDE))
