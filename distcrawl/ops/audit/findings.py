"""An audit's findings, from its journals alone.

Each page's links are read once, and only those with a problem are kept, in a temporary database.
So memory grows with neither the pages nor the links.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.audit import verdicts
from distcrawl.ops.audit.targets import NOT_REACHED, REMEMBERED, WENT_AWAY, State, Target, Targets
from distcrawl.store.results.journal import Kind, scan, scan_all
from distcrawl.store.results.linkgraph import Role
from distcrawl.web.urls import EXACT, target_of

CHAIN = 2  # Hops.
FEW_REFUSALS = 10
UNREAD_SEED = "a seed was not read"
LONGEST_SHOWN = 2_000  # Of a malformed link.

_SCHEMA = """
    CREATE TABLE findings (problem, url, page, reason, PRIMARY KEY (problem, url, page))
        WITHOUT ROWID;
    CREATE TABLE linked (url PRIMARY KEY) WITHOUT ROWID;  -- From another page.
    CREATE TABLE held (url PRIMARY KEY) WITHOUT ROWID;  -- Ends of the links that do not work.
    CREATE TABLE titled (title, url, PRIMARY KEY (title, url)) WITHOUT ROWID;
    CREATE TABLE originals (digest PRIMARY KEY, url) WITHOUT ROWID;
"""
_NO_PAGE = ""
_LIMITS = ("max_pages", "max_depth", "host is blocked", NOT_REACHED, WENT_AWAY)


class Problem(StrEnum):
    BROKEN = "broken"
    MALFORMED = "malformed"
    MISSING_ANCHOR = "missing-anchor"
    REDIRECT_CHAIN = "redirect-chain"
    ORPHAN = "orphan"
    DUPLICATE_TITLE = "duplicate-title"
    UNCHECKED = "unchecked"  # No finding.


FINDINGS = [problem for problem in Problem if problem is not Problem.UNCHECKED]


class Finding(NamedTuple):
    problem: Problem
    url: str
    reason: str
    page_count: int
    pages: Iterator[str]  # There may be millions.


def is_audit(journals: Sequence[Path]) -> bool:
    """A page's links come before its record, so the first page tells."""
    for path in journals:
        for line in scan(path, lambda _: None):
            role = line.record.get("role") if line.kind == Kind.LINKS else None
            if role in (Role.PAGE, Role.CHECKED):
                return True
            if line.kind == Kind.PAGE:
                break
    return False


class Audit:
    def __init__(self, journals: Sequence[Path], warn: Callable[[str], None]) -> None:
        self.pages = self.links = self.sitemaps = 0
        self.cut_short_by: set[str] = set()  # Why parts of the site itself were not read.
        self.has_seed = False  # One was read as a page.
        self.has_unread_pages = False  # For any reason, robots.txt and traps too.
        self.has_cut_trap = False
        self._database = sqlite3.connect("")
        self._run = self._database.execute
        self._database.executescript(_SCHEMA)
        self._targets = Targets(self._database, (line for _, line in scan_all(journals, warn)))
        self._note_linked = lru_cache(REMEMBERED)(self._link)
        self._find_titles()
        for url, references in self._targets.read(Role.PAGE):
            self._check_page(url, references)
        for (url,) in self._run("SELECT url FROM pages WHERE is_seed"):
            self._link(url)
            self.has_seed = True
        self._check_sitemaps()
        self._check_seeds()
        self.is_mostly_unread = self._count_refusals() > max(self.pages, FEW_REFUSALS)
        self.knows_orphans = not (self.cut_short_by or self.is_mostly_unread)
        if not self.knows_orphans:  # Any page that was not read may link to them.
            self._run("DELETE FROM findings WHERE problem = ?", (Problem.ORPHAN.value,))
        query = "SELECT problem, count(DISTINCT url) FROM findings GROUP BY problem"
        found = dict(self._run(query))
        self.counts: dict[Problem, int] = {each: found.get(each, 0) for each in Problem}
        self.total = sum(self.counts[problem] for problem in FINDINGS)

    def findings(self, problem: Problem, reason: str | None = None) -> Iterator[Finding]:
        """Those that most pages hold come first."""
        query = """
            SELECT url, min(reason) AS why, sum(page != '') AS pages FROM findings
            WHERE problem = ?1 GROUP BY url HAVING ?2 ISNULL OR why = ?2 ORDER BY pages DESC, url
        """
        for url, why, count in self._run(query, (problem.value, reason)):
            yield Finding(problem, url, why, count, self._pages_of(problem, url))

    def unchecked_reasons(self, most: int) -> list[tuple[str, int]]:
        query = """
            SELECT why, count(*) AS links FROM (
                SELECT min(reason) AS why FROM findings WHERE problem = ? GROUP BY url
            ) GROUP BY why ORDER BY links DESC, why LIMIT ?
        """
        return self._run(query, (Problem.UNCHECKED.value, most)).fetchall()

    def close(self) -> None:
        self._database.close()

    def _pages_of(self, problem: Problem, url: str) -> Iterator[str]:
        query = "SELECT page FROM findings WHERE problem = ? AND url = ? AND page != ''"
        return (page for (page,) in self._run(query + " ORDER BY page", (problem.value, url)))

    def _add(self, problem: Problem, url: str, page: str, reason: str) -> None:
        row = problem.value, url, page, reason
        self._run("INSERT OR IGNORE INTO findings VALUES (?, ?, ?, ?)", row)

    def _has(self, table: str, url: str) -> bool:
        return self._run(f"SELECT 1 FROM {table} WHERE url = ?", (url,)).fetchone() is not None

    def _check_page(self, page: str, references: dict[str, Any]) -> None:
        self.pages += 1
        columns = (references.get(name, ()) for name in ("targets", "hrefs", "tags", "rels"))
        for url, href, tag, rel in dict.fromkeys(zip(*columns, strict=True)):
            self.links += 1
            if "/" not in url:
                shown = href.strip()[:LONGEST_SHOWN]
                self._add(Problem.MALFORMED, shown, page, "it is no web address")
                continue
            target = self._targets.follow(url)
            if target.url != page:
                self._note_linked(target.url)
            for problem, reason, has_fragment in self._problems(target, href, tag, rel):
                held = href if has_fragment else href.partition("#")[0]
                self._add(problem, verdicts.as_held(held, references["base"], url), page, reason)

    def _link(self, url: str) -> None:
        self._run("INSERT OR IGNORE INTO linked VALUES (?)", (self._original_of(url),))

    def _original_of(self, url: str) -> str:
        """A link to one URL of a page is a link to the page."""
        query = "SELECT originals.url FROM pages JOIN originals USING (digest) WHERE pages.url = ?"
        return str((self._run(query, (url,)).fetchone() or [url])[0])

    def _problems(
        self, target: Target, href: str = "", tag: str = "", rel: str = ""
    ) -> Iterator[tuple[Problem, str, bool]]:
        """Each with its reason, and whether it is about the link's fragment."""
        if target.state is not State.WORKS:
            self._run("INSERT OR IGNORE INTO held VALUES (?)", (target.url,))
        if target.state is State.BROKEN:
            after = f", after a redirect to {target.url}" * bool(target.hops)
            yield Problem.BROKEN, target.reason + after, False
            return
        if target.has_title and (needed := _file_needed(tag, rel)):
            yield Problem.BROKEN, f"an HTML page came in place of {needed}", False
            return
        if target.hops >= CHAIN:
            leads_out = Reason.parse(target.reason).code is Code.LEADS_OUT
            end = f"out of the audit, from {target.url}" if leads_out else f"to {target.url}"
            yield Problem.REDIRECT_CHAIN, f"{target.hops} redirects, {end}", False
        if target.state is State.UNCHECKED:
            self._note_unchecked(target)
            yield Problem.UNCHECKED, target.reason, False
        elif "#" in href and tag in ("a", "area", "frame", "iframe"):
            fragment = verdicts.fragment_of(href)
            if fragment and (found := self._anchor_problem(target, fragment)):
                yield *found, True

    def _anchor_problem(self, target: Target, fragment: str) -> tuple[Problem, str] | None:
        if target.page is None:  # In a file, as a PDF's #page=2, a fragment is no id.
            is_inside = self._targets.is_inside(target.url)
            return None if is_inside else (Problem.UNCHECKED, "an anchor on an outside page")
        if verdicts.has_anchor(fragment, partial(self._targets.has_id, target.page)):
            return None
        if not target.keeps_fragment:
            return Problem.UNCHECKED, "an anchor that a redirect replaces"
        if target.is_stand_in:
            return Problem.UNCHECKED, "an anchor on a page that needs scripts or a login"
        if verdicts.is_for_a_script(fragment):
            return Problem.UNCHECKED, "a fragment that is meant for a script"
        where = target.url if target.hops else "the page"
        return Problem.MISSING_ANCHOR, f"{where} has no such id or name"

    def _note_unchecked(self, target: Target) -> None:
        if target.reason == NOT_REACHED or self._targets.is_inside(target.url):
            self.cut_short_by.update(each for each in _LIMITS if each in target.reason)
            self.has_unread_pages = True
            self.has_cut_trap |= "(TRAP_" in target.reason

    def _count_refusals(self) -> int:
        """The site's own URLs that gave neither links nor a sure error, and want no login."""
        targets = (self._targets.follow(url) for url, _ in self._targets.set_aside(Kind.FAILURE))
        return sum(
            self._targets.is_inside(target.url) and target.reason != f"{Code.HTTP.value}401"
            for target in targets
            if target.state is State.UNCHECKED or target.is_stand_in
        )

    def _check_sitemaps(self) -> None:
        for sitemap, references in self._targets.read(Role.SITEMAP):
            self.sitemaps += bool(references["targets"])
            for url in references["targets"]:
                target = self._targets.follow(url)
                if self._has("linked", self._original_of(target.url)):
                    continue  # The pages that hold it are named, if anything is wrong with it.
                for problem, reason, _ in self._problems(target):
                    self._add(problem, url, sitemap, reason)
                # Visitors come to a home page by themselves.
                if target.state is State.WORKS and target_of(target.url) != "/":
                    self._add(Problem.ORPHAN, url, _NO_PAGE, f"it is only in {sitemap}")

    def _check_seeds(self) -> None:
        """And the sitemaps. No page need hold them."""
        for kind in (Kind.FAILURE, Kind.SKIP):
            for url, referer in self._targets.set_aside(kind):
                if referer is None:
                    self._check_seed(url, self._targets.follow(url))
                elif kind == Kind.FAILURE and self._targets.names_sitemaps(referer):
                    target = self._targets.follow(url)
                    if target.state is not State.WORKS and not self._has("held", target.url):
                        self._add(Problem.UNCHECKED, url, referer, f"a sitemap: {target.reason}")

    def _check_seed(self, url: str, target: Target) -> None:
        if target.state is not State.WORKS or target.is_stand_in:
            self.cut_short_by.add(UNREAD_SEED)
        if target.state is not State.WORKS and not self._has("held", target.url):
            problem = Problem.BROKEN if target.state is State.BROKEN else Problem.UNCHECKED
            self._add(problem, url, _NO_PAGE, target.reason)

    def _find_titles(self) -> None:
        """A page counts once: not again as /index.html, nor where it names another as canonical."""
        query = (
            "SELECT url, title, canonical, digest, is_stand_in FROM pages ORDER BY length(url), url"
        )
        for url, title, canonical, digest, is_stand_in in self._run(query):
            if canonical and (canonical := EXACT.normalise(canonical)) and canonical != url:
                other = self._targets.follow(canonical)
                is_stand_in = is_stand_in or (other.page is not None and other.url != url)
            first = "INSERT OR IGNORE INTO originals VALUES (?, ?)"
            is_first = self._run(first, (digest, url)).rowcount
            if is_first and title and not is_stand_in:
                self._run("INSERT INTO titled VALUES (?, ?)", (title, url))
        self._run(
            """
            INSERT INTO findings SELECT ?, first, url, 'the title "' || title || '"'
            FROM titled JOIN (
                SELECT title, min(url) AS first FROM titled GROUP BY title HAVING count(*) > 1
            ) USING (title)
            """,
            (Problem.DUPLICATE_TITLE.value,),
        )


def _file_needed(tag: str, rel: str) -> str | None:
    if tag == "link":
        return "a style sheet" if "stylesheet" in rel.lower() else None
    return {"img": "an image", "image": "an image", "script": "a script"}.get(tag)
