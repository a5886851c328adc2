"""The findings of an audit, as the report shows them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from distcrawl.ops.audit.findings import FINDINGS, Audit, Finding, Problem
from distcrawl.ops.audit.summary import HEADINGS, caveats, totals
from distcrawl.ops.report.markup import MAX_FOLDED, MAX_ROWS, Markup, card, folded, link, tag

_COLOURS = {Problem.BROKEN: "red", Problem.MALFORMED: "red", Problem.UNCHECKED: "dim"}


def findings_cards(journals: Sequence[Path], warn: Callable[[str], None]) -> list[Markup]:
    """All problems share a table, so that one filter chooses by problem, link, page or reason."""
    with closing(Audit(journals, warn)) as audit:
        return [
            _card("Findings", audit, FINDINGS, "--json", [totals(audit), *caveats(audit)]),
            _card(HEADINGS[Problem.UNCHECKED], audit, [Problem.UNCHECKED], "--json --unchecked"),
        ]


def _card(
    title: str, audit: Audit, problems: Sequence[Problem], flags: str, notes: Sequence[str] = ()
) -> Markup:
    rest = f"`distcrawl audit JOBDIR {flags}` lists all."
    rows = [_row(each, rest) for p in problems for each in islice(audit.findings(p), MAX_ROWS)]
    headings = {"Problem": "", "Link, and the pages that hold it": "fill", "Reason": "reason"}
    total = sum(audit.counts[problem] for problem in problems)
    return card(title, headings, rows, total, rest, css="card wide", notes=notes)


def _row(finding: Finding, rest: str) -> list[str]:
    problem, url = finding.problem, finding.url
    is_title = problem is Problem.DUPLICATE_TITLE
    pages = [
        tag("div", "" if is_title else "on ", link(page))
        for page in islice(finding.pages, MAX_FOLDED)
    ]
    shown = "" if is_title else tag("span", url) if problem is Problem.MALFORMED else link(url)
    return [
        tag("span", problem.value, css=_COLOURS.get(problem, "amber")),
        tag("div", shown, folded(pages, finding.page_count, rest)),
        finding.reason,
    ]
