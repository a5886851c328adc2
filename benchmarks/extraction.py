"""Main text, metadata and CPU time on labelled pages, beside trafilatura.

    python -m benchmarks.extraction FILE...

Each FILE is JSON Lines, which may be compressed, of `url`, `html` and any of these labels:

    text                  the main text, compared by four-word shingles and by words
    with, without         lists of snippets that the text should have, and should not
    title, author, date   the headline, the authors, and YYYY-MM-DD

A line that is the page's headline counts neither way in shingles, as corpora differ on it.
"""

import gc
import json
import re
import sys
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import trafilatura
from xopen import xopen

from benchmarks.table import markdown
from distcrawl.web.page import PageReader, PageRefused
from distcrawl.web.urls import Normaliser

Labelled = dict[str, Any]
_WORD = re.compile(r"\w+")
_READER = PageReader(Normaliser())


class Answer(NamedTuple):
    text: str = ""
    title: str | None = None
    author: str | None = None
    date: str | None = None


def by_distcrawl(url: str, html: str) -> Answer:
    """This also decodes the page, resolves its links and detects its language."""
    try:
        page = _READER.read(url, html.encode(errors="replace"), "text/html; charset=utf-8")
    except PageRefused:
        return Answer()
    return Answer(page.text, page.metadata.headline, page.metadata.author, page.metadata.published)


def by_trafilatura(url: str, html: str) -> Answer:
    found = trafilatura.bare_extraction(html, url=url, with_metadata=True, include_comments=False)
    return Answer(found.text or "", found.title, found.author, found.date) if found else Answer()


EXTRACTORS = {"distcrawl": by_distcrawl, "trafilatura": by_trafilatura}
Pairs = Sequence[tuple[Labelled, Answer]]


def f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0


def overlap(found: Counter[Any], wanted: Counter[Any]) -> tuple[float, float]:
    """Precision and recall."""
    common = (found & wanted).total()
    return common / (found.total() or 1), common / (wanted.total() or 1)


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def shingles(text: str) -> Counter[tuple[str, ...]]:
    found = _WORD.findall(text)
    return Counter(tuple(found[start : start + 4]) for start in range(max(len(found) - 3, 1)))


def shingle_f1(pairs: Pairs) -> float:
    """Of the mean precision and the mean recall."""

    def body(text: str, headline: str | None) -> Counter[tuple[str, ...]]:
        return shingles("\n".join(line for line in text.split("\n") if line != headline))

    each = [
        overlap(body(got.text, got.title), body(page["text"], got.title)) for page, got in pairs
    ]
    return f1(*map(fmean, zip(*each, strict=True)))


def word_f1(pairs: Pairs) -> float:
    """The mean over pages."""
    return fmean(
        f1(*overlap(Counter(words(got.text)), Counter(words(page["text"])))) for page, got in pairs
    )


def snippet_f1(pairs: Pairs) -> float:
    """Over all snippets."""

    def flat(text: str) -> str:
        return " ".join(unicodedata.normalize("NFC", text).split())

    hits = leaks = wanted = 0
    for page, got in pairs:
        text = flat(got.text)
        hits += sum(flat(snippet) in text for snippet in page["with"])
        leaks += sum(flat(snippet) in text for snippet in page.get("without") or ())
        wanted += len(page["with"])
    return f1(hits / (hits + leaks or 1), hits / wanted)


def accuracy(label: str, form: Callable[[str], object]) -> Callable[[Pairs], float]:
    """No answer is a wrong answer."""
    return lambda pairs: fmean(
        form(getattr(got, label) or "") == form(page[label]) for page, got in pairs
    )


def name_words(authors: str) -> set[str]:
    return set(words(authors)) - {"and", "und", "et", "by", "von"}


# Each with the label that it needs.
MEASURES: dict[str, tuple[str, Callable[[Pairs], float]]] = {
    "Shingle F1": ("text", shingle_f1),
    "Word F1": ("text", word_f1),
    "Snippet F1": ("with", snippet_f1),
    "Date": ("date", accuracy("date", lambda date: date[:10])),
    "Author": ("author", accuracy("author", name_words)),
    "Headline": ("title", accuracy("title", words)),
}


def compare(pages: Sequence[Labelled]) -> list[dict[str, object]]:
    """The extractors take turns at each page, so that a busy machine slows them alike."""
    answers: dict[str, list[Answer]] = {name: [] for name in EXTRACTORS}
    seconds = dict.fromkeys(EXTRACTORS, 0.0)
    for extract in EXTRACTORS.values():  # What they load at first use is no cost of a page.
        extract(pages[0]["url"], pages[0]["html"])
    gc.freeze()
    for page in pages:
        for name, extract in EXTRACTORS.items():
            started = time.process_time()
            answers[name].append(extract(page["url"], page["html"]))
            seconds[name] += time.process_time() - started
    rows = []
    for name in EXTRACTORS:
        row: dict[str, object] = {"Extractor": name}
        for heading, (label, measure) in MEASURES.items():
            if pairs := [p for p in zip(pages, answers[name], strict=True) if p[0].get(label)]:
                row[heading] = f"{measure(pairs):.3f}"
        rows.append(row | {"CPU ms/page": f"{1000 * seconds[name] / len(pages):.1f}"})
    return rows


def main(paths: Sequence[str]) -> None:
    for path in paths:
        with xopen(path, "rb") as lines:
            pages = [json.loads(line) for line in lines if line.strip()]
        if not pages:
            sys.exit(f"{path} has no pages.")
        print(f"{path}: {len(pages)} pages\n\n{markdown(compare(pages))}\n")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
