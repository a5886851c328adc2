"""The demo's web: three small sites in plain English.

Each site also links to a page that robots.txt forbids. One link is broken, and one article is
reprinted on another site. The host names are for `DNS_OVERRIDES` to map to loopback.
"""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from distcrawl.cli.demo.web import Web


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
