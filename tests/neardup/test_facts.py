"""Streams of pages through the index: which state something of their own, and which are copies."""

import random
import re
import shutil
from pathlib import Path

import pytest

from distcrawl.ops.dedup import find_duplicates
from distcrawl.store.duplicates import Query, deduplicate
from distcrawl.store.sqlite import SqliteStore
from distcrawl.web.neardup.detector import Detector
from tests.formats import sample
from tests.neardup.articles import article, document, sign_markup
from tests.sites import page as plain_page

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
THAI_DIGITS = str.maketrans("0123456789", "๐๑๒๓๔๕๖๗๘๙")


def paragraphs(texts):
    return "".join(f"<p>{text}</p>" for text in texts)


def page(body, headline="The salt road", title=None):
    heading = f"<h1>{headline}</h1>" if headline else ""
    return f"<title>{title or f'{headline} | Gazette'}</title><main>{heading}{body}</main>"


async def originals(*pages, hosts="a" * 20):
    """For each page, the index of the one that it is dropped for."""
    urls = [f"http://{host}.test/{n}" for n, host in enumerate(hosts[: len(pages)])]
    found = find_duplicates(map(document, urls, pages), Detector("bloom"), pytest.fail)
    return [verdict and urls.index(verdict.original) async for _, verdict in found]


def table(n, label="{day}"):
    rows = (f"<tr><td>{label.format(day=day, n=n)}<td>{7 * n + i}" for i, day in enumerate(DAYS))
    return f"<table>{''.join(rows)}</table>"


def forecast(n):
    return paragraphs(
        f"On {day} the wind will turn to the west, and the air will warm to {n + i} degrees."
        for i, day in enumerate(DAYS)
    )


SHARED = paragraphs(article("shared", 12))
FIGURES = {
    "a table": lambda n: SHARED + table(n),
    "a table with other labels": lambda n: SHARED + table(n, "Pier {n}, {day}"),
    "a forecast": lambda n: forecast(n) + SHARED,
    "Thai digits": lambda n: forecast(n).translate(THAI_DIGITS) + SHARED,
    "a price": lambda n: f"<p>£{n + 5}.99</p>{SHARED}",
    "measures": lambda n: f"<ul><li>Width: {n + 20} cm<li>Weight: {n + 2} kg</ul>{SHARED}",
}
WORDS = {
    "a description first": lambda n: paragraphs(article(n, 1))[:150] + SHARED,
    "a description last": lambda n: SHARED + paragraphs(article(n, 1))[:150],
    "a description that starts alike": lambda n: (
        f"<p>This packet holds the seeds of {article(n)[0][:60]}, for sowing in spring.</p>{SHARED}"
    ),
    "one row of a long table": lambda n: SHARED + table(n) + "".join(map(table, range(9, 72))),
}


@pytest.mark.parametrize("kind", FIGURES | WORDS)
@pytest.mark.parametrize("headline", ["Details", "Details of lot {}"])
async def test_a_sites_pages_with_other_facts_are_kept_and_their_copies_dropped(kind, headline):
    pages = [((FIGURES | WORDS)[kind](n), headline.format(n)) for n in range(6)]
    copy = page(*pages[-1], title="Print view")
    assert await originals(*(page(*each) for each in pages), copy) == [None] * 6 + [5]


@pytest.mark.parametrize("kind", FIGURES)
async def test_other_figures_keep_a_page_of_another_site_too(kind):
    pages = [page(FIGURES[kind](n)) for n in (1, 2)]
    copy = page(FIGURES[kind](2), "Reprinted")
    assert await originals(*pages, copy, hosts="abc") == [None, None, 1]


STORY = article("story", 10)
BYLINE = "<p>By Ann Reed</p><p>3 May 2026, 10:15</p><p>41 views</p>"
RETITLED = STORY[2][:50]
COPIES = {
    "print": page(
        f"<p>Printed 4 May 2026, 08:00</p>{paragraphs(STORY)}<p>This copy is for your own use only,"
        " and may not be passed on without the consent of its publisher.</p>",
        title="Print view",
    ),
    "AMP": page(BYLINE.replace("41", "42") + paragraphs(STORY), title="AMP: The salt road"),
    "no headline": page(paragraphs(STORY), None, "Printer-friendly version"),
    "a headline that says so": page(paragraphs(STORY), "Print version of The salt road"),
    "a headline that says only so": page(paragraphs(STORY), "Druckansicht"),
    "a permalink": page(BYLINE + paragraphs(STORY), "The salt road¶"),
    "another headline": page(paragraphs(STORY), RETITLED),
    "merged": page(paragraphs([" ".join(STORY[:5]), *STORY[5:]]), RETITLED),
    "revised": page(BYLINE + paragraphs([*(f"{one} Or so." for one in STORY[:4]), *STORY[4:]])),
}


@pytest.mark.parametrize("kind", COPIES)
async def test_a_sites_own_copies_are_dropped_however_often_they_come(kind):
    about = "<p>Ann Reed has written about the roads and rivers of this county for many years.</p>"
    original = page(BYLINE + paragraphs(STORY) + about)
    assert await originals(original, *[COPIES[kind]] * 3, original) == [None, 0, 0, 0, 0]


async def test_a_revision_under_another_name_and_a_page_with_a_new_section_are_kept():
    reworded = paragraphs([STORY[0].replace(", ", ", not ", 1), *STORY[1:]])
    longer = paragraphs(STORY + article("more", 4))
    pages = page(paragraphs(STORY)), page(reworded, "Tin mines"), page(longer)
    assert await originals(*pages) == [None] * 3


@pytest.mark.parametrize(
    "pair",
    [
        [page(SHARED, name) for name in ("Pixel 8", "Pixel 8 Pro")],
        [page(SHARED, name) for name in ("Bristol", "Leeds")],
        [page(f"<p>{n} time{SHARED}", "Nurse", f"Nurse - {n}") for n in ("Part", "Full")],
        [page(f"<p>{day} May 2027{SHARED}") for day in (3, 10)],
        [page(f"<p>Size {n}, price {2 * n} EUR{SHARED}") for n in (40, 44)],
        [page(f"{SHARED}<table><tr><td>Low<td>{n} C</table>") for n in (5, -5)],
        [page(SHARED.replace("<p>", f"<p>It is {n} safe. ", 2)) for n in ("", "not")],
        [page(f"<p>Seats left: {n}{SHARED}") for n in (41, 42)],
        [page(f"<p>Abfahrt {time} Uhr{SHARED}") for time in ("10:15", "11:15")],
        [page(f"{SHARED}<p>Winning time 2:14:0{n}") for n in (7, 9)],
        [page(f"<p>Date: {day} 2027, 10:00{SHARED}") for day in ("3 May", "9 June")],
        [page(f"<h2>{name}</h2>{SHARED}", "Our branches") for name in ("Bristol", "Leeds")],
        [page(SHARED, name) for name in ("Laser printer", "Office chair")],
        [page(SHARED, name) for name in ("Rain jacket", "Rain jacket (kids)")],
    ],
)
async def test_one_small_fact_keeps_a_page_of_the_same_site(pair):
    assert await originals(*pair) == [None, None]


@pytest.mark.parametrize("stamp", ["{} Aufrufe", "阅读：{}", "2027-05-03 10:15:{}"])
async def test_a_counter_or_the_time_of_the_visit_does_not(stamp):
    assert await originals(*(page(f"<p>{stamp.format(n)}{SHARED}") for n in (41, 42))) == [None, 0]


@pytest.mark.parametrize("headline", ["Product details", "Artikel", "商品详情"])
@pytest.mark.parametrize("kind", list(WORDS)[:3])
async def test_products_of_several_shops_with_the_same_terms_are_kept(kind, headline):
    terms = "<p>Read these details before you order any product, Artikel or 商品, from us.</p>"
    pages = [page(WORDS[kind](n).replace(SHARED, SHARED[:-4] + terms), headline) for n in (1, 2, 2)]
    assert await originals(*pages, hosts="abc") == [None, None, 1]


CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопярстувшжыз")
OF_SHOPS = {
    "a description inside": lambda n: (
        paragraphs([article("intro")[0], article(n)[0][:150]]) + SHARED
    ),
    "a list of features": lambda n: "".join(f"<li>{one[:20]}" for one in article(n, 4)) + SHARED,
    "a price with no sign": lambda n: f"<p>Pris {n}49 kr</p>{SHARED}",
}


@pytest.mark.parametrize("kind", OF_SHOPS)
@pytest.mark.parametrize("script", [{}, CYRILLIC], ids=["Latin", "Cyrillic"])
async def test_little_of_its_own_keeps_a_product_of_another_shop(kind, script):
    def written(text):
        return re.sub(r"(?<![</\w])\w+", lambda word: word[0].translate(script), text)

    names = "Walnut chest", "Copper whisk"
    pages = [page(written(OF_SHOPS[kind](n)), written(name)) for n, name in enumerate(names, 1)]
    assert await originals(*pages, pages[1], hosts="abc") == [None, None, 1]


@pytest.mark.parametrize("hosts", ["aa", "ab"])
@pytest.mark.parametrize(
    "pair",
    [
        [page(f"<p>Seats left: {n}{SHARED}") for n in (41, 42)],
        [page(SHARED, f"Lot {n}") for n in (1, 2)],
        [page(f"{SHARED}<pre>1 {n}\n2 {3 * n}</pre>") for n in (41, 42)],
        [page(SHARED + table(1).replace("<td>9", f"<td>{n}")) for n in (41, 42)],
        [
            page(f"{SHARED}<table>{''.join(f'<tr><td>{day}<td>{who}' for day in DAYS)}</table>")
            for who in ("Ann", "Bob")
        ],
    ],
)
async def test_where_the_rest_is_word_for_word_one_fact_keeps_a_page_on_any_site(pair, hosts):
    assert await originals(*pair, hosts=hosts) == [None, None]


def in_menus(markup):
    menu = "".join(f'<li><a href="/{day}">{day}</a>' for day in DAYS)
    return markup.replace("<main>", f"<nav>{menu}</nav><main>") + "<footer>The Gazette</footer>"


async def test_other_labels_keep_a_page_only_in_the_same_layout():
    first, second = (
        page(f"<p>{label}{paragraphs(STORY)}<p>{label} again", RETITLED, f"{RETITLED} - {label}")
        for label in ("Leeds", "Reader view")
    )
    assert await originals(in_menus(first), second) == [None, 0]
    assert await originals(in_menus(first), in_menus(second)) == [None, None]


async def test_a_copy_in_another_layout_is_kept_if_it_has_other_figures():
    first, second = (page(paragraphs(STORY) + table(n), RETITLED) for n in (1, 2))
    assert await originals(in_menus(first), second) == [None, None]


async def test_teasers_of_other_pages_do_not_hide_a_reprint():
    teasers = "".join(
        f'<h3><a href="/{n}">{text[-40:]}</a></h3><p>{text[:300]}</p>'
        for n, text in enumerate(article("others", 8))
    )
    story = paragraphs(STORY[:4])
    assert await originals(page(story), page(story + teasers), hosts="ab") == [None, 0]


@pytest.mark.parametrize("first", [0xE01, 0x1780, 0x4E00], ids=["Thai", "Khmer", "Chinese"])
async def test_text_with_no_spaces_or_punctuation_is_matched_however_it_is_broken(first):
    rng = random.Random(first)
    text, other = ("".join(chr(first + rng.randrange(34)) for _ in range(1500)) for _ in "ab")
    lines = [text[start : start + 170] for start in range(100, len(text), 170)]
    pages = page(paragraphs([text])), page(paragraphs(lines), "Reprint"), page(paragraphs([other]))
    assert await originals(*pages, hosts="abc") == [None, 0, None]


async def test_a_few_paragraphs_with_no_punctuation_are_no_short_page():
    rng = random.Random(1)
    texts = ["".join(chr(0x4E00 + rng.randrange(900)) for _ in range(90)) for _ in range(3)]
    assert await originals(page(paragraphs(texts)), page(paragraphs(texts), title="AMP")) == [
        None,
        0,
    ]


async def test_a_short_page_or_a_listing_is_dropped_only_for_an_identical_one():
    photo = '<img src="/{}.jpg"><p>From the album of the rowing club.</p>'.format
    pages = page(photo(1)), page(photo(1)), page(photo(2)), page(photo(1), "Pier"), page(photo(1))
    assert await originals(*pages, hosts="aaaab") == [None, 0, None, None, None]
    links = [f'<li><a href="/{n}">{one}</a>' for n, one in enumerate(article("links"))]
    listing, other = page("".join(links)), page("".join(links[1:]))
    assert await originals(listing, listing, other) == [None, 0, None]


async def test_an_index_of_format_1_finds_copies_on_its_site_and_on_others(tmp_path):
    stored = Path(sample.HERE, "1/embedded/store.sqlite")
    store = SqliteStore(shutil.copyfile(stored, tmp_path / "store.sqlite"), "site")
    await store.open()
    text = sample.article(1)
    pages = {
        sample.HOME + "again": plain_page(text=text),
        "http://other.test/": plain_page(text=text.partition("<p>")[2], title="Reprint"),
        sample.HOME + "sibling": plain_page(text=text, title="Another page"),
    }
    queries = [Query(url, sign_markup(Detector("bloom"), url, pages[url])) for url in pages]
    await deduplicate(store, queries)
    await store.close()
    again, reprint, sibling = (query.verdict and query.verdict.original for query in queries)
    assert again == reprint in {sample.HOME + "1", sample.HOME + "copy"}
    assert sibling is None
