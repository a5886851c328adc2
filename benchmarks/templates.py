"""Made-up pages with the build of real sites' pages: mostly scripts, menus and attributes.

A site's page has from 40 to 450 kB, half of them under 90 kB, and some 1,200 tags.
"""

import json
import random
from textwrap import fill

from distcrawl.web.blocks import names

# Enough English for a language to be detected.
_WORDS = """
the of and to in a is that for it was on with as he said by at from his they have not are
but this be has will who their were been more after would about she which when new one had people
year also than first other could into over two last time city some government says against before
while because during between through under three state week police company school market council
water report family house court public health national local former president minister building
season program research service business community country number money change million students
children women morning evening station village river garden winter summer history museum railway
bridge harbour weather election budget hospital teacher farmer doctor window kitchen mountain
opened closed announced decided expected reported found began asked told called moved built
important different possible early large small young difficult several recent available
""".split()  # noqa: SIM905
_BY_RANK = [1 / (rank + 8) for rank in range(len(_WORDS))]
_PARTS = sorted(
    names("card grid col row item inner wrap media body link label title icon list module")
)
_MEDIAN_CODE = 50_000  # Bytes of scripts and styles.


class _Site:
    def __init__(self, number: int) -> None:
        self._random = random.Random(number)
        self._name = f"The {self._words(2).title()}"

    def page(self) -> str:
        some, title = self._random.randint, self._words(8).capitalize()
        code = min(int(_MEDIAN_CODE * self._random.lognormvariate(0, 1.3)), 1_000_000)
        main = self._random.choice(["main", "div"])
        return (
            f'<!doctype html>\n<html lang="en"><head>{self._head(title)}{self._style(code // 3)}'
            f'{self._scripts(code // 3)}</head>\n<body class="{self._classes()}">'
            f'<header class="site-header">{self._menu(some(3, 10))}</header>'
            f'<{main} id="content">{self._wrapped(self._article(title), some(2, 6))}'
            f'<section class="related">{self._teasers(some(4, 16))}</section></{main}>'
            f'<aside class="sidebar">{self._teasers(some(0, 12))}</aside>'
            f"<footer>{self._menu(some(2, 5))}<p>© 2024 {self._name}</p></footer>"
            '<div class="cookie-banner"><p>We use cookies.</p><button>Accept</button></div>'
            f"{self._scripts(code // 3)}</body></html>"
        )

    def _words(self, count: int) -> str:
        return " ".join(self._random.choices(_WORDS, _BY_RANK, k=count))

    def _sentences(self, count: int) -> str:
        lengths = [self._random.randint(5, 14) for _ in range(count)]
        return " ".join(f"{self._words(n).capitalize()}, it’s {self._words(n)}." for n in lengths)

    def _classes(self) -> str:
        pairs = ("-".join(self._random.sample(_PARTS, 2)) for _ in range(3))
        return " ".join(pairs)

    def _link(self, content: str) -> str:
        rel = ' rel="nofollow noopener"' * (self._random.random() < 0.03)
        track = f'data-track="{self._random.getrandbits(48):x}"'
        return f'<a class="{self._classes()}" href="/" {track}{rel}>{content}</a>'

    def _wrapped(self, content: str, depth: int) -> str:
        for _ in range(depth):
            content = f'\n<div class="{self._classes()}">\n  {content}\n</div>'
        return content

    def _picture(self) -> str:
        name = f"/private/{self._random.getrandbits(96):x}"
        sizes = ", ".join(f"{name}-{width}.jpg {width}w" for width in (320, 640, 1280))
        return f'<img src="{name}.jpg" srcset="{sizes}" alt="{self._words(5)}" loading="lazy">'

    def _icon(self) -> str:
        path = " ".join(f"l{self._random.random():.3f}-{n}" for n in range(30))
        return f'<svg viewBox="0 0 24 24" aria-hidden="true"><path d="M0 0 {path}z"/></svg>'

    def _head(self, title: str) -> str:
        day = f"2024-03-{self._random.randint(10, 28)}T09:30:00+01:00"
        meta = {"og:title": title, "og:site_name": self._name, "og:type": "article"}
        meta |= {f"twitter:{part}": self._words(3) for part in _PARTS}
        meta |= {"description": self._words(20), "article:published_time": day}
        thing = {"@type": "NewsArticle", "headline": title, "author": {"name": "Ada Marsh"}}
        return "\n".join(
            [
                f"<title>{title} | {self._name}</title>",
                *(f'<meta property="{name}" content="{text}">' for name, text in meta.items()),
                *(f'<link rel="stylesheet" href="/private/{part}.css">' for part in _PARTS),
                f'<script type="application/ld+json">{json.dumps(thing)}</script>'
                * (self._random.random() < 0.6),
            ]
        )

    def _style(self, size: int) -> str:
        rules = (
            f".{self._classes().replace(' ', ' .')}{{margin:0 {n % 40}px;color:#{n * 97:06x}}}"
            for n in range(size // 65)
        )
        return f"<style>{''.join(rules)}</style>"

    def _scripts(self, size: int) -> str:
        def script() -> str:
            calls = (
                f'if(n>{n})w.{part}={{"id":"{self._random.getrandbits(32):x}",'
                f'"text":"{self._words(3)}"}};'
                for n, part in enumerate(self._random.choices(_PARTS, k=size // 600))
            )
            return f"\n<script>(function(w,n){{{''.join(calls)}}})(window,0)</script>"

        return "".join(script() for _ in range(10))

    def _menu(self, sections: int) -> str:
        def section() -> str:
            links = (self._link(self._words(2)) for _ in range(self._random.randint(4, 16)))
            items = "".join(f'\n    <li class="menu-item">{link}</li>' for link in links)
            return f"\n  <li>{self._link(self._words(1) + self._icon())}<ul>{items}</ul></li>"

        return f'<nav><ul class="menu">{"".join(section() for _ in range(sections))}</ul></nav>'

    def _teasers(self, count: int) -> str:
        def teaser() -> str:
            title = f"<h3>{self._link(self._words(7))}</h3><span>{self._words(2)}</span>"
            return self._wrapped(self._link(self._picture()) + self._wrapped(title, 1), 2)

        return "".join(teaser() for _ in range(count))

    def _article(self, title: str) -> str:
        def part() -> str:
            if (kind := self._random.random()) < 0.1:
                return f"<h2>{self._words(4).capitalize()}</h2>"
            if kind < 0.2:
                caption = f"<figcaption>{self._words(9)}</figcaption>"
                return self._wrapped(f"<figure>{self._picture()}{caption}</figure>", 2)
            link = f" {self._link(self._words(3))} <em>{self._words(2)}</em>." * (kind < 0.5)
            return f"<p>{fill(self._sentences(self._random.randint(1, 4)), 400)}{link}</p>"

        byline = f'<p class="byline">By <span class="author">{self._link("Ada Marsh")}</span></p>'
        share = f'<div class="share">{"".join(self._link(self._icon()) for _ in range(5))}</div>'
        body = "\n".join(part() for _ in range(self._random.randint(12, 50)))
        return (
            f"<article>{self._wrapped(f'<h1>{title}</h1>{byline}{share}', 2)}"
            f'<div class="article-body">{body}</div></article>'
        )


def made_up(count: int) -> list[str]:
    """One page of each of so many sites. The same each time."""
    return [_Site(number).page() for number in range(count)]
