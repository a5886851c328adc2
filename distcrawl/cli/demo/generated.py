"""A made-up web of any size, for tests and benchmarks.

Pages are a pure function of the options, every page is reachable from the first host's /p/0, and
no two pages share their article unless `reprints` says so.
"""

import itertools
import random
from dataclasses import dataclass
from functools import cache

from distcrawl.cli.demo.web import Web

SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
CHILDREN = 8  # The fan-out of the spanning tree that makes every page reachable.
MENU_LINKS = 40


@cache
def corpus() -> list[str]:
    """Made-up words, each as frequent as Zipf's law would have it."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(SYLLABLES, k=rng.randint(1, 4))) for _ in range(30_000)]
    zipf = list(itertools.accumulate(1 / (rank + 3) for rank in range(len(vocabulary))))
    return rng.choices(vocabulary, cum_weights=zipf, k=1 << 18)


@dataclass(frozen=True, kw_only=True)
class GeneratedWeb(Web):
    """Pages of about 15 kB and 100 links each, with a tenth of the in-text links off host."""

    reprints: float = 0.0

    def path(self, host: int, page: int) -> str:
        return f"/p/{page}"

    def page_at(self, host: int, path: str) -> int | None:
        number = path.removeprefix("/p/")
        return int(number) if number.isdecimal() and int(number) < self.pages else None

    def article_id(self, host: int, page: int) -> tuple[int, int]:
        """A reprint carries the article of the same page number on host 0."""
        reprinted = self.reprints and random.Random(f"r{host}/{page}").random() < self.reprints
        return (0, page) if reprinted else (host, page)

    def article(self, host: int, page: int) -> list[str]:
        rng = random.Random(host * 1_000_003 + page)
        text = rng.choices(corpus(), k=1_200)
        sentences = [" ".join(text[i : i + 15]).capitalize() + "." for i in range(0, 1_200, 15)]
        return [" ".join(sentences[i : i + 4]) for i in range(0, len(sentences), 4)]

    def html(self, host: int, page: int) -> str:
        rng = random.Random(-(host * 1_000_003 + page) - 1)

        def link(href: str) -> str:
            return f'<a class="link" href="{href}">{rng.choice(corpus())}</a>'

        def any_page() -> str:
            target = rng.randrange(self.pages)
            if rng.random() < 0.1:
                return self.url(rng.randrange(self.hosts), target)
            return rng.choice(("/p/{}", "{}", "../p/{}", "/p/{}#notes")).format(target)

        below = range(page * CHILDREN + 1, (page + 1) * CHILDREN + 1)
        more = [f"/p/{child}" for child in below if child < self.pages] + [f"/private/{page % 3}"]
        if page == 0:
            hosts_below = range(host * CHILDREN + 1, (host + 1) * CHILDREN + 1)
            more += [self.url(child, 0) for child in hosts_below if child < self.hosts]
        menu = "".join(
            f'<li class="menu-item"><a href="/p/{n % self.pages}">Section {n}</a></li>'
            for n in range(MENU_LINKS)
        )
        paragraphs = self.article(*self.article_id(host, page))
        title = " ".join(paragraphs[0].split()[:6])
        body = "\n".join(
            (f"<h2>{' '.join(text.split()[5:9])}</h2>" if n % 5 == 0 else "")
            + f'<div class="block"><p>{text}</p></div>'
            for n, text in enumerate(paragraphs)
        )
        related = "".join(
            f'<li class="related-item">{link(href)}</li>'
            for href in more + [any_page() for _ in range(55)]
        )
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8">'
            f"<title>{title} - Site {host}</title></head><body>"
            f"<header><nav><ul>{menu}</ul></nav></header>"
            f"<main><article><h1>{title}</h1>\n{body}</article></main>"
            f"<aside><ul>{related}</ul></aside><footer>Site {host}</footer></body></html>"
        )
