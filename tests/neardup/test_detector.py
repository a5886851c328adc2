import textwrap

import pytest

from distcrawl.web.neardup import ALGORITHMS
from distcrawl.web.neardup.detector import Detector
from tests.neardup.articles import article, sign


@pytest.fixture(params=ALGORITHMS)
def detector(request):
    return Detector(request.param)


@pytest.fixture(params=["en", "zh"])
def text(request):
    return lambda seed, paragraphs=10: article(seed, paragraphs, request.param)


def mismatch(kept, new):
    return new.skip_reason or kept.skip_reason or new.compare(kept.record).mismatch


def across_sites(detector, first, second):
    kept = sign(detector, "http://a.test/1", first)
    return mismatch(kept, sign(detector, "http://b.test/1", second, title="Another title"))


EDITS = {
    "verbatim": lambda own, other: own,
    "paragraphs come and go": lambda own, other: [other[0], *own[2:]],
    "reversed": lambda own, other: own[::-1],
    "merged": lambda own, other: [" ".join(own)],
    "restyled": lambda own, other: [f"“{one}”".upper().replace("，", ", ") for one in own],
    "full width": lambda own, other: [one.replace("a", "ａ\u200b") for one in own],
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_reprint_on_another_site_is_a_duplicate(detector, text, edit):
    kept = sign(detector, "http://a.test/1", text(1))
    new = sign(detector, "http://b.test/1", EDITS[edit](text(1), text(2)), title="Retitled")
    assert mismatch(kept, new) is None
    assert set(kept.lsh_keys[: kept.places]) & set(new.lsh_keys)


def test_the_default_sees_through_lines_that_break_within_clauses():
    broken = ["<br>".join(textwrap.wrap(paragraph, 100)) for paragraph in article(1)]
    assert across_sites(Detector("bloom"), article(1), broken) is None


def test_other_texts_teasers_quotes_and_full_versions_are_kept(detector, text):
    own, other = text(1), text(2)
    assert across_sites(detector, own, other)
    assert across_sites(detector, own, own[:4])
    assert across_sites(detector, own, own[:3] + other[:7])
    assert "longer" in across_sites(detector, own[:6], own)


def test_short_pages_and_listings_that_differ_at_all_are_kept(detector):
    short = "This page has moved, and we are sorry for that. Please try the search box."
    assert "too little text" in across_sites(detector, [short], [short + " Thank you."])
    listing = article(1, 2) + [f'<a href="/{n}">{one}</a>' for n, one in enumerate(article(2, 20))]
    assert "listing" in across_sites(detector, listing, listing[:-1])


def test_within_a_site_every_copy_under_the_same_title_is_a_duplicate(detector, text):
    kept = sign(detector, "http://a.test/1", text(1))
    for number in range(5):
        copy = sign(detector, f"https://www.a.test/1?{number}", [*text(1), f"{number} views"])
        assert mismatch(kept, copy) is None


def test_within_a_site_a_sibling_with_its_own_title_is_kept(detector):
    kept = sign(detector, "http://a.test/1", article(1), title="DROP TYPE")
    new = sign(detector, "http://a.test/2", article(1), title="DROP DOMAIN")
    assert "sibling" in mismatch(kept, new)


def test_a_sibling_on_another_site_that_is_about_something_else_is_kept(detector):
    def manual(site, command):
        own = [f"<h1>{command}</h1>", *(f"{command} {one}" for one in article(command, 3))]
        return sign(detector, f"http://{site}/", own + article(1), title=f"Using {command}")

    assert "createdb" in mismatch(manual("a.test", "createdb"), manual("b.test", "dropdb"))


def test_within_a_site_a_page_with_the_same_prose_and_other_rows_is_kept(detector):
    first, second = (
        sign(detector, f"http://a.test/{n}", [*(f"Item {n}{i}" for i in range(9)), *article(1)])
        for n in (1, 2)
    )
    assert "other figures" in mismatch(first, second)


def test_a_sites_template_is_left_out_once_two_pages_have_shown_it(detector, text):
    template = text("template", 30)
    pages = []
    for n in range(3):
        pages.append(sign(detector, f"http://a.test/{n}", text(n, 3) + template, title=f"Page {n}"))
        pages[-1].teach_template(None)
    assert [len(page.tree.paragraphs) for page in pages] == [33, 33, 3]
    assert mismatch(pages[2], sign(detector, "http://b.test/", text(2, 3))) is None


def test_text_beside_the_main_content_counts_once_the_rest_is_known_as_template():
    detector = Detector("bloom")
    for n in range(3):
        section = f"<section><p>{'<p>'.join(article(n))}</section>"
        page = sign(detector, f"http://a.test/{n}", article("ad", 40), title=n, beside=section)
        page.teach_template(None)
    assert mismatch(page, sign(detector, "http://b.test/", article(2))) is None


def test_a_record_of_another_algorithm_matches_nothing():
    kept = sign(Detector("keywords"), "http://a.test/", article(1))
    assert mismatch(kept, sign(Detector("bloom"), "http://b.test/", article(1)))


def test_a_record_stays_small_however_long_the_page(detector, text):
    assert len(sign(detector, "http://a.test/", text(1, 20)).record) < 500
    assert len(sign(detector, "http://a.test/", text(1, 1000)).record) < 3000
