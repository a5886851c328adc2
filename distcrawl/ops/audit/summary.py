"""An audit's findings in words, and as JSON Lines."""

from collections.abc import Iterable, Iterator
from itertools import islice

import orjson

from distcrawl.core.notices import plural
from distcrawl.ops.audit.findings import FINDINGS, Audit, Finding, Problem

PAGES_SHOWN = 10
REASONS_SHOWN = 20
EXAMPLES_SHOWN = 5

HEADINGS = {
    Problem.BROKEN: "Broken links",
    Problem.MALFORMED: "Malformed links",
    Problem.MISSING_ANCHOR: "Missing anchors",
    Problem.REDIRECT_CHAIN: "Redirect chains",
    Problem.ORPHAN: "Orphans",
    Problem.DUPLICATE_TITLE: "Duplicate titles",
    Problem.UNCHECKED: "Not checked",
}


def as_json(finding: Finding) -> Iterator[bytes]:
    """One line, in pieces, since a footer's link is on every page."""
    head = {"problem": finding.problem, "url": finding.url, "reason": finding.reason, "pages": []}
    yield orjson.dumps(head).removesuffix(b"]}")
    for number, page in enumerate(finding.pages):
        yield b"," * bool(number) + orjson.dumps(page)
    yield b"]}\n"


def as_text(audit: Audit, problems: Iterable[Problem]) -> Iterator[str]:
    for problem in filter(audit.counts.get, problems):
        yield f"{HEADINGS[problem]} ({audit.counts[problem]:,})"
        for finding in audit.findings(problem):
            if problem is Problem.DUPLICATE_TITLE:
                yield f"  {finding.page_count:,} pages have {finding.reason}"
            else:
                yield f"  {finding.url}  ({finding.reason})"
            yield from (f"      on {page}" for page in islice(finding.pages, PAGES_SHOWN))
            if (more := finding.page_count - PAGES_SHOWN) > 0:
                yield f"      and {more:,} more, which --json lists"
        yield ""


def unchecked_in_brief(audit: Audit) -> Iterator[str]:
    if count := audit.counts[Problem.UNCHECKED]:
        yield f"{HEADINGS[Problem.UNCHECKED]} ({count:,}; --unchecked lists all)"
        for reason, links in audit.unchecked_reasons(REASONS_SHOWN):
            yield f"  {reason} ({links:,})"
            examples = islice(audit.findings(Problem.UNCHECKED, reason), EXAMPLES_SHOWN)
            yield from (f"      {finding.url}" for finding in examples)
        yield ""


def caveats(audit: Audit) -> Iterator[str]:
    if audit.cut_short_by:
        yield f"Only part of the site was read ({', '.join(sorted(audit.cut_short_by))})."
    if audit.has_cut_trap:
        yield "A likely trap was cut. If those pages are real, set the TRAP_ setting named to 0."
    if not audit.sitemaps:
        yield "Orphans were not looked for: no sitemap was found that lists this site's URLs."
    elif not audit.knows_orphans:
        yield "Orphans were not looked for: a page that was not read may link to them."
    elif audit.counts[Problem.ORPHAN] and audit.has_unread_pages:
        yield "One of the site's pages that were not checked may link to an orphan."


def totals(audit: Audit) -> str:
    found = ", ".join(f"{audit.counts[each]:,} {each}" for each in FINDINGS if audit.counts[each])
    findings = f"{plural(audit.total, 'finding')}: {found}" if found else "No findings"
    return f"Read {plural(audit.pages, 'page')} with {plural(audit.links, 'link')}. {findings}."
