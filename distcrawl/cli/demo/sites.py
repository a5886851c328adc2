"""What the test web serves: a generated one of any size, and the demo's sample sites."""

import itertools
import random
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from html import escape
from typing import NamedTuple

SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
CHILDREN = 8  # The fan-out of the spanning tree that makes every page reachable.
MENU_LINKS = 40


@dataclass(frozen=True, kw_only=True)
class Web(ABC):
    """Numbered hosts, each with numbered pages."""

    origins: list[str]  # By host number, such as "http://127.1.0.1:8900".
    pages: int  # On each host.
    crawl_delay: float = 0.0
    content_encoding: str = ""  # Of what `body` gives.

    @property
    def hosts(self) -> int:
        return len(self.origins)

    def url(self, host: int, page: int) -> str:
        return self.origins[host] + self.path(host, page)

    def robots(self) -> str:
        delay = f"Crawl-delay: {self.crawl_delay:g}\n" if self.crawl_delay else ""
        return f"User-agent: *\nDisallow: /private/\n{delay}"

    def body(self, host: int, page: int) -> bytes:
        return self.html(host, page).encode()

    @abstractmethod
    def path(self, host: int, page: int) -> str: ...

    @abstractmethod
    def page_at(self, host: int, path: str) -> int | None:
        """The inverse of `path`; None when the host has no such page."""

    @abstractmethod
    def article_id(self, host: int, page: int) -> tuple[int, int]:
        """The host and page where this page's article first appeared."""

    @abstractmethod
    def html(self, host: int, page: int) -> str: ...


@cache
def corpus() -> list[str]:
    """Made-up words, each as frequent as Zipf's law would have it."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(SYLLABLES, k=rng.randint(1, 4))) for _ in range(30_000)]
    zipf = list(itertools.accumulate(1 / (rank + 3) for rank in range(len(vocabulary))))
    return rng.choices(vocabulary, cum_weights=zipf, k=1 << 18)


@dataclass(frozen=True, kw_only=True)
class GeneratedWeb(Web):
    """Pages of about 15 kB and 100 links each, with a tenth of the in-text links off host.

    They are a pure function of the options, and all are reachable from the first host's /p/0.
    No two share their article unless `reprints` says so.
    """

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


class Site(NamedTuple):
    host: str
    name: str
    articles: dict[str, str]  # Title to text. The first is the front page.


MOON = (
    "The Moon takes about twenty-nine and a half days to pass from one new moon to the next. It "
    "makes no light of its own, so its phases only show how much of its sunlit half faces us. It "
    "turns once on each trip around the Earth, which is why we always see the same side. Its pull "
    "raises the tides, and these are strongest at new and full moon, when the Sun pulls along the "
    "same line. Old almanacs told gardeners to sow by these phases, but the warmth of the soil and "
    "the date of the last frost are far better guides."
)
SKY = {
    "Welcome": "A guide to what you can see after dark with bare eyes or a pair of binoculars.",
    "The Moon": MOON,
    "Venus": "Venus is the brightest planet. Look low in the west after sunset, or east at dawn.",
    "Mars": "Rusty dust makes Mars red. About every 26 months it comes close and shines all night.",
    "Jupiter": "Steady binoculars show four of Jupiter's moons, in new places every evening.",
    "Saturn": "A small telescope reveals Saturn's rings, which are countless pieces of ice.",
    "Orion": "Three stars in a row form Orion's belt. The smudge below is a nursery of new stars.",
    "Meteors": "The Perseids peak in mid-August. Lie back, far from street lamps, and be patient.",
}
GARDEN = {
    "Start here": "Notes on growing vegetables and herbs in a few square metres, or in pots.",
    "Tomatoes": "Give tomatoes full sun and a stake, and water evenly so that they do not split.",
    "Basil": "Basil hates the cold. Pinch out its tips to keep it bushy and to delay flowering.",
    "Garlic": "Plant cloves in autumn, point upward. Lift the bulbs when the leaves turn yellow.",
    "Beans": "Climbing beans need poles. The more pods you pick, the more the plant will set.",
    "Mint": "Keep mint in a container, or its runners will take over the whole bed in a season.",
    "Compost": "Mix green scraps with dry leaves, keep the heap damp, and turn it now and then.",
    "Sowing by the Moon": MOON,
}
BREAD = {
    "Hello": "Flour, water, salt and time: how to bake good loaves in an ordinary oven.",
    "Flour": "Strong flour has more protein, so its dough stretches further and holds more gas.",
    "Yeast": "Less yeast and a longer, cooler rise give a loaf much more flavour.",
    "Sourdough": "A starter is wild yeast and bacteria. Use it once it has doubled after a feed.",
    "Kneading": "Stop kneading when a piece of dough stretches thin enough to let light through.",
    "Proving": "Press the dough with a finger. If the dent fills slowly, it is ready to bake.",
    "Crust": "Steam in the first ten minutes lets the loaf swell before its crust sets and browns.",
    "Focaccia": "Spread wet dough in an oiled tin, dimple it, and scatter rosemary on top.",
}
SITES = [
    Site("sky.localhost", "The Night Sky", SKY),
    Site("garden.localhost", "The Small Garden", GARDEN),
    Site("bread.localhost", "Bread at Home", BREAD),
]
BROKEN_LINK = "/pluto"  # On the first site.


@dataclass(frozen=True, kw_only=True)
class SampleWeb(Web):
    """Three small sites, with forbidden pages, one broken link and one reprinted article."""

    pages: int = len(SKY)

    def article(self, host: int, page: int) -> tuple[str, str]:
        """A page's title and text."""
        return list(SITES[host].articles.items())[page]

    def path(self, host: int, page: int) -> str:
        title, _ = self.article(host, page)
        return "/" + title.lower().replace(" ", "-") if page else "/"

    def page_at(self, host: int, path: str) -> int | None:
        return next((page for page in range(self.pages) if self.path(host, page) == path), None)

    def article_id(self, host: int, page: int) -> tuple[int, int]:
        _, text = self.article(host, page)
        places = ((h, p) for h in range(self.hosts) for p in range(self.pages))
        return next(place for place in places if self.article(*place)[1] == text)

    def html(self, host: int, page: int) -> str:
        site = SITES[host]
        title, text = self.article(host, page)
        links = {self.path(host, n): label for n, label in enumerate(site.articles)}
        links["/private/drafts"] = "Drafts"
        if host == 0:
            links[BROKEN_LINK] = "Pluto"
        menu = "".join(f'<li><a href="{href}">{label}</a></li>' for href, label in links.items())
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8">'
            f'<meta property="og:site_name" content="{site.name}">'
            f"<title>{title} - {site.name}</title></head><body><nav><ul>{menu}</ul></nav>"
            f"<main><article><h1>{title}</h1><p>{escape(text)}</p></article></main>"
            f"<footer>{site.name} is a sample site of distcrawl.</footer></body></html>"
        )
