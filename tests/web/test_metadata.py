import pytest

from distcrawl.web.metadata import site_name
from distcrawl.web.metadata.dates import read_date
from distcrawl.web.metadata.language import HAS_CLD2
from distcrawl.web.page import PageReader
from distcrawl.web.urls import Normaliser

SENTENCE = "The river rose in the night, and by morning the lower field had become a lake. "
PROSE = f"<p>{SENTENCE * 3}</p>" * 3
COMMENTS = (
    '<div id=comments><span class="comment-author">Ann Reader</span>'
    '<time datetime="2024-05-09">9 May</time><p>Well said.</div>'
)


def read(html, reader=None, host="a.test", path="/"):
    reader = reader or PageReader(Normaliser())
    return reader.read(f"http://{host}{path}", html.encode(), "text/html; charset=utf-8")


def article(under="", head="", end="", **options):
    html = f"<title>Flood</title>{head}<article><h1>Flood</h1>{under}{PROSE}{end}</article>"
    return read(html, **options).metadata


def json_ld(text):
    return f'<script type="application/ld+json">{text}</script>'


@pytest.mark.parametrize(
    "parts",
    [
        {
            "head": json_ld(
                '{"@graph": [{"@type": "NewsArticle", "datePublished": "2024-03-04T23:30:00-05:00",'
                ' "author": {"@id": "#p"}}, {"@id": "#p", "name": "Jo M&uuml;ller"}]}'
            )
        },
        {
            "head": '<meta property="article:published_time" content="2024-03-04">'
            '<meta property="article:author" content="https://social.test/jo">'
            '<meta name="author" content="By Jo Müller">'
        },
        {
            "end": '<meta itemprop=datePublished content="2024-03-04">'
            "<div itemprop=author><span itemprop=name>Jo Müller</span> Editor</div>"
        },
        {"under": "<p>By Jo Müller | March 4th, 2024 | Updated April 2, 2024"},
        {"under": "<div>Veröffentlicht am 4. März 2024 von Jo Müller</div>"},
        {"under": "<div>2024年3月4日 09:30 作者：Jo Müller</div>"},
        {
            "under": 'Updated <time datetime="2024-04-02">today</time> <b class=date>4 Mar 2024</b>'
            '<a href="/author/jo">Jo Müller</a>',
            "end": COMMENTS,
        },
        {
            "head": '<meta property="article:published_time" content="2024-03-05T02:00:00Z">',
            "under": "<p class=byline>Jo Müller, March 4, 2024</p>",
        },
        {"path": "/2024/03/04/flood", "end": "<p>Author: Jo Müller"},
    ],
)
def test_author_and_date_are_found_where_pages_give_them(parts):
    metadata = article(**parts)
    assert (metadata.author, metadata.published) == ("Jo Müller", "2024-03-04")


@pytest.mark.parametrize(
    "parts",
    [
        {"end": COMMENTS},
        {"under": "<p>By Monday the rain had stopped."},
        {"under": "<p>By train or by bus"},
        {"under": "<h2>By Helicopter</h2>"},
        {"under": "<p>By Public Transport"},
        {"under": "<p>By Night Sleeper<p>By Hot Air Balloon"},
        {"under": "<p>The bridge was opened on <time>3 May 1932</time>."},
        {"under": "<p>3 May 1932 was the day that it opened."},
        {"under": "<p>Deadline: 4 March 2024<p>Last updated: <time>2024-03-04</time>"},
        {"under": "<p>Photo by Ann Lens<figure><figcaption>By Ann Lens, 4 March 2024</figure>"},
        {"under": "<div><time>2024-3-4</time><a rel=author>Al</a><h2><a href=/x>A</a></div>"},
        {"under": "<ul><li>1 May 2024<li>2 May 2024<li>3 May 2024</ul>"},
        {"under": "<p class=date>03/04/2024"},
        {"end": "<footer>© 2024 Acme. All rights reserved.</footer>"},
        {"head": '<meta name=author content="@acme"><meta name=date content="1970-01-01">'},
        {"head": json_ld('{"@type": "Review", "author": "Al", "datePublished": "2024-03-04"}')},
        {"head": json_ld('{"@type": "Article", "author": [7, {}], "datePublished": {"a": []}}')},
        {"head": json_ld('{"@type":' + "[" * 1000 + "]" * 1000 + "}")},
    ],
)
def test_what_a_page_only_mentions_is_neither_its_author_nor_its_date(parts):
    metadata = article(**parts)
    assert (metadata.author, metadata.published) == (None, None)


def test_a_heading_may_hold_nodes_that_are_neither_text_nor_elements():
    page = read(f"<title>Flood - The Post</title><h1>Flood<?php echo $x ?><!-- x --></h1>{PROSE}")
    assert page.metadata.headline == "Flood"


def test_several_authors_are_joined():
    assert article("<p>By Jo Ames, Li Wei and Al Roy").author == "Jo Ames; Li Wei; Al Roy"


@pytest.mark.parametrize(
    ("text", "day_first", "day"),
    [
        ("03/04/2024", True, "2024-04-03"),
        ("03/04/2024", False, "2024-03-04"),
        ("03/24/2024", None, "2024-03-24"),
        ("03.04.24", None, "2024-04-03"),
        ("1er août 2024", None, "2024-08-01"),
        ("4 de marzo de 2024", None, "2024-03-04"),
        ("Mon, 04 Mar 2024 10:00:00 GMT", None, "2024-03-04"),
        ("D:20240304101500+01'00'", None, "2024-03-04"),
        ("2024-02-30", None, None),
        ("March 2024", None, None),
    ],
)
def test_a_date_is_read_only_if_it_has_one_meaning(text, day_first, day):
    assert read_date(text, day_first) == day


@pytest.mark.parametrize(
    ("html", "has_one"),
    [
        ("<title>Great flood | Acme</title><h1><a href=/>Acme</a></h1><h2>Great flood</h2>", True),
        ("<title>Great flood</title><h1><span>Weather</span> Great flood</h1>", True),
        ("<title>Ten facts you must know</title><h1>Great<br>flood</h1>", True),
        ('<meta property=og:title content="Great flood - Acme">', True),
        ("<title>Great flood</title>", False),
    ],
)
def test_the_headline_is_the_heading_that_a_reader_sees(html, has_one):
    found = read(html + PROSE, host="acme.test").metadata.headline
    assert found == ("Great flood" if has_one else None)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Die Fähre verlässt den Hafen werktags um neun Uhr und kehrt am Abend zurück.", "de"),
        ("LE BAC QUITTE LE PORT À NEUF HEURES ET REVIENT AVANT LA NUIT.", "fr"),
        ("渡轮每天早上九点离开港口，天黑之前返回。", "zh"),
        ("フェリーは毎朝九時に港を出て、日暮れまでに戻ります。", "ja"),
        (f"Паром отходит в девять утра и возвращается вечером.<pre>{SENTENCE * 9}</pre>", "ru"),
        ("המעבורת יוצאת מהנמל בתשע בבוקר וחוזרת לפני רדת החשכה.", "he"),
        ("渡輪每天早上九點離開港口，天黑之前返回，乘客應該準時到達。", "zh"),
        (SENTENCE, "en"),
        ("12 345 6.7", None),
        ("", None),
    ],
)
@pytest.mark.parametrize("has_cld2", sorted({HAS_CLD2, False}))
def test_the_language_is_that_of_the_text_whatever_the_theme_says(
    text, language, has_cld2, monkeypatch
):
    monkeypatch.setattr("distcrawl.web.metadata.language.HAS_CLD2", has_cld2)
    assert read(f"<html lang=en><p>{text}").metadata.language == language


def test_description_and_canonical_are_as_declared_and_the_address_is_absolute():
    head = '<base href="/en/"><link rel=Canonical href="flood?utm_source=x#top">'
    metadata = article(head=head + '<meta property="og:description" content=" A &amp;amp; B ">')
    assert (metadata.description, metadata.canonical) == ("A & B", "http://a.test/en/flood")
    assert article(head='<link rel=canonical href="javascript:x">')[-2:] == (None, None)


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ('<meta property="og:site_name" content=" Acme ">' + json_ld('{"publisher":"B"}'), "Acme"),
        (json_ld('[{"publisher":{"name":"B"}},{"@type":"WebSite","name":"Acme"}]'), "Acme"),
        (json_ld('{"@graph":[{"publisher":{"@id":"#o"}},{"@id":"#o","name":"Acme"}]}'), "Acme"),
        (json_ld("{broken") + json_ld('{"@type":"WebSite","name":7,"publisher":[]}'), None),
    ],
)
def test_a_declared_site_name_comes_before_the_title(head, name):
    assert read(f"<title>Page - Title</title>{head}").site_name == name


@pytest.mark.parametrize(
    ("titles", "names"),
    [
        (["Flood - Acme News", "Fire - Acme News"], [None, "Acme News"]),
        (["Shop | Hats", "Shop | Coats", "Basket"], [None, "Shop", "Shop"]),
        (["Acme | Hats"], ["Acme"]),
        (["Docs: Setup", "Docs: Usage"], [None, "Docs"]),
        (
            ["洪水来了_新闻_晨报网", "大火｜晨报网", "天气-晨报网", "地震—晨报网"],
            [None, *["晨报网"] * 3],
        ),
        (["Built-in snake_case", "Other"], [None, None]),
    ],
)
def test_the_site_name_is_what_a_hosts_titles_share(titles, names):
    reader = PageReader(Normaliser())
    pages = [read(f"<title>{title}</title>", reader, "www.acme.test") for title in titles]
    assert [page.site_name for page in pages] == names


def test_a_name_that_most_first_titles_share_holds_for_later_ones():
    reader = PageReader(Normaliser())
    titles = [f"Story {number} - The Daily" for number in range(20)] + ["Contact | Other"]
    pages = [read(f"<title>{title}</title>", reader) for title in titles]
    assert {page.site_name for page in pages[1:]} == {"The Daily"}


def test_titles_are_remembered_for_a_bounded_number_of_hosts(monkeypatch):
    monkeypatch.setattr(site_name, "MAX_HOSTS", 1)
    names = site_name.SiteNames()
    names.from_title("a.test", "Shop | Hats")
    names.from_title("b.test", "Other")
    assert names.from_title("a.test", "Shop | Coats") is None
