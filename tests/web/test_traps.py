"""Whole made-up sites, walked breadth first under the default limits."""

import calendar
import random
from collections import deque

import pytest

from distcrawl.cluster.config import CrawlConfig
from distcrawl.web.traps import Traps

ENDLESS = 12_000
WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lmnprst"]


def prose(seed, words=120):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def walk(site, *, is_copy=False):
    """Counts the pages fetched. `site` gives a page's text (or title, tab, text) and links."""
    traps, queue, seen, fetched = Traps(), deque([(0, None)]), {0}, 0
    while queue and fetched < ENDLESS:
        number, referer = queue.popleft()
        url = f"http://a.test/page?id={number}"
        if referer and traps.check(url, referer, CrawlConfig().trap_limits):
            continue
        fetched += 1
        text, links = site(number)
        title, _, text = text.rpartition("\t")
        traps.saw_page(url, referer, title, text)
        if is_copy and number >= 30:
            traps.saw_duplicate(url, referer, "http://a.test/")
        queue.extend((link, url) for link in links if link not in seen)
        seen.update(links)
    return fetched


def month(n):
    return calendar.month(2000 + n // 12 % 500, n % 12 + 1)


def reworded(n):
    words = prose("same", 300).split()
    words[n % 300] = prose(n, 1)
    return " ".join(words)


@pytest.mark.parametrize(
    ("site", "most"),
    [
        (lambda n: (month(n), [n - 1, n + 1]), 500),
        (lambda n: (f"{n}年{n % 12}月没有活动", [n + 1]), 250),
        (lambda n: (month(n), [n - 12, n - 1, n + 1, n + 12]), 6000),
        (lambda n: (f"{prose('same')} session {n:x}0", [3 * n + k for k in (1, 2, 3)]), 1100),
        (lambda n: (reworded(n), [5 * n + k for k in range(1, 6)]), 1500),
        (lambda n: ("Nothing here.", [2 * n + 1, 2 * n + 2]), 5100),
        (lambda n: (prose(n % 30, 400), [n + 1]), 300),
    ],
    ids=[
        "calendar",
        "Chinese calendar",
        "with years",
        "copies",
        "near copies",
        "empty tree",
        "cycle",
    ],
)
def test_an_endless_site_ends(site, most):
    assert walk(site) <= most


@pytest.mark.parametrize(
    "site",
    [
        lambda n: (prose(n), [n + 1]),
        lambda n: (prose(n, 6), [n + 1]),
        lambda n: (f"{prose('blurb', 200)} {prose(n, 30)}", [n + 1]),
        lambda n: (f"Item {n}", range(4 * n + 1, 4 * n + 5)),
        lambda n: (f"Item {n}", [] if n % 10 else range(n + 1, n + 11)),
        lambda n: (prose(n) if n % 2 else f"Page {n}", [] if n % 2 else [n + 1, n + 2]),
        lambda n: (f"{prose(n, 3)}\t{prose('blurb')} {n}", [n + 1]),
    ],
    ids=[
        "articles",
        "notes",
        "products",
        "bare tree",
        "bare listing",
        "listing of articles",
        "titles",
    ],
)
def test_a_large_honest_site_is_not_cut(site):
    def finite(n):
        text, links = site(n)
        return text, [link for link in links if link < 3000]

    assert walk(finite) == 3000


@pytest.mark.parametrize(
    ("path", "is_trap"),
    [
        ("/shop/x/shop/x/shop/x/shop/x/", True),
        ("/img/a/img/b/img/c/img/d", True),
        ("/" + "/" * 10, True),
        ("/2020/01/01/01/01/", False),
        ("/src/main/java/org/src/main/java/org/a/b/c/d/e/f", False),
        ("/go?to=/a/a/a/a/a/a/a/a/a", False),
    ],
)
def test_only_a_path_that_keeps_repeating_is_cut(path, is_trap):
    verdict = Traps().check(f"http://a.test{path}", "http://a.test/", CrawlConfig().trap_limits)
    assert bool(verdict) == is_trap


def test_pages_that_only_the_index_knows_for_copies_end_too():
    def site(n):
        return f"{prose(n % 30, 400)} {prose(n, 3)}", [n + 1]

    assert walk(site, is_copy=True) <= 300
