"""Writing journals, and reading reports."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from selectolax.lexbor import LexborHTMLParser

from distcrawl.ops.report.web import render_report
from distcrawl.store.results.journal import Journal


@contextmanager
def journal_in(folder):
    journal = Journal(folder / "journal.jsonl", lambda: 1.0)
    yield journal
    journal.file.close()


def report(*folders):
    with ThreadPoolExecutor() as pool:  # It runs an event loop, and so may this thread.
        return LexborHTMLParser(pool.submit(render_report, "test", folders, pytest.fail).result())


def words(node):
    return " ".join(node.text(separator=" ").split())


def rows(tree, title):
    [card] = (card for card in tree.css(".card:has(h2)") if title in card.css_first("h2").text())
    return [[words(cell) for cell in row.css("td")] for row in card.css("tbody tr")]


def figures(tree):
    """Each label's value and note."""
    return {
        words(each.css_first("dt")): tuple(map(words, each.css("dd")))
        for each in tree.css(".figures > div")
    }
