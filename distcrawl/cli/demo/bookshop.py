"""`distcrawl demo site`: a small static site to practise on, which the manual's examples crawl."""

from collections.abc import Iterator
from pathlib import Path

from distcrawl.core.errors import CrawlError

# By shelf: each book's title, price and blurb.
SHELVES = {
    "Sea": [
        ("Tides", "12.50", "Why the water rises twice a day, and how to read a harbour's table."),
        ("Knots", "8.00", "Forty bends and hitches for sailors, each drawn step by step."),
        ("Whales", "19.90", "A year among the humpbacks, from Antarctica to the coast of Tonga."),
        ("Wrecks", "15.00", "Divers tell what became of ten ships that never reached port."),
    ],
    "Stars": [
        ("Comets", "11.00", "Where those visitors of ice and dust come from, and when to look."),
        ("Eclipses", "14.20", "How astronomers learned to foretell the shadow of the Moon."),
        ("Galaxies", "24.00", "Spirals and clusters, in photographs from the largest telescopes."),
        ("Planets", "9.50", "A first guide for children, with one chapter on each world."),
    ],
    "Garden": [
        ("Apples", "13.00", "Grafting, pruning and storing sixty old varieties of the orchard."),
        ("Bees", "16.40", "What a beginner needs for one hive, month after month."),
        ("Ferns", "10.00", "Green plants for damp and shady corners where little else grows."),
        ("Soil", "7.80", "Compost, worms and mulch will feed your vegetables without digging."),
    ],
}
_ABOUT = "We are a made-up shop, here for you to practise crawling. Nothing is really for sale."


def write_site(folder: Path) -> str:
    """Gives what to tell the user."""
    pages = dict(_pages())
    try:
        if folder.exists() and any(folder.iterdir()):
            raise CrawlError(f"{folder} is not empty. Remove it, or run this in another folder.")
        for name, html in pages.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(html, encoding="utf-8")
    except OSError as error:
        raise CrawlError(f"Cannot write {folder}: {error.strerror}. Use another folder.") from None
    return (
        f"Wrote {len(pages)} pages to {folder}. "
        f"To serve them: python -m http.server 8000 -b 127.0.0.1 -d {folder}"
    )


def _pages() -> Iterator[tuple[str, str]]:
    shelves = _list("shelf", {f"/{shelf.lower()}.html": shelf for shelf in SHELVES})
    yield "index.html", _page("The bookshop", f"<p>Choose one of our shelves.</p>\n{shelves}")
    yield "about.html", _page("About us", f"<p>{_ABOUT}</p>")
    for shelf, books in SHELVES.items():
        links = {f"/books/{title.lower()}.html": title for title, _, _ in books}
        yield f"{shelf.lower()}.html", _page(shelf, _list("book", links))
        for link, (title, price, blurb) in zip(links, books, strict=True):
            content = f'<p>{blurb}</p>\n<p>Price: <span class="price">{price}</span></p>'
            yield link.removeprefix("/"), _page(title, content)


def _list(kind: str, links: dict[str, str]) -> str:
    items = (f'<li><a class="{kind}" href="{url}">{text}</a></li>\n' for url, text in links.items())
    return f"<ul>\n{''.join(items)}</ul>"


def _page(title: str, content: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<nav><a href="/">Home</a> <a href="/about.html">About</a></nav>
<main>
<h1>{title}</h1>
{content}
</main>
</html>
"""
