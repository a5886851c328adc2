import pytest

from distcrawl.web.page import Block, PageReader
from distcrawl.web.urls import Normaliser

PROSE = "The river rose in the night, and by morning the lower field had become a lake."
MENU = "<ul><li><a href=/>Home</a><li><a href=/about>About</a></ul>"


def read(html, reader=None, host="a.test"):
    reader = reader or PageReader(Normaliser())
    return reader.read(f"http://{host}/", html.encode(), "text/html; charset=utf-8")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>un<b>believ</b>able <i>but</i>\n <i>true</i>.<p>Next", "unbelievable but true.\nNext"),
        ("<div>one<p>two</p>three<br>four</div>", "one\ntwo\nthree\nfour"),
        ("<pre>if x:\n  <b>y</b><br>z\n</pre>", "if x:\n  y\nz"),
        ("<pre><div>a</div><div> b</div></pre>", "a\n b"),
        ("<table><tr><th>a<th>b<tr><td><p>1</p><td>2</table>", "a | b\n1 | 2"),
        ("<table><tr><td><p>a<p>b<td>c</table>", "a\nb\nc"),
        ("<ul><li>a<ul><li>b</ul><li>c</ul>", "a\nb\nc"),
        ("<h2>Usage<a href=#usage>¶</a></h2>", "Usage"),
        ("<p>中<b>文</b><ruby>字<rt>zi</rt></ruby>", "中文字"),
        ("<math><mi>x</mi><annotation>\\tex</annotation></math>", "x"),
        (f"<main hidden>{PROSE}</main><div role=main>a</div>b", "a"),
        ("a<script>x</script><style>x</style><!--x--><template>x</template>", "a"),
        (f"a<p hidden>{PROSE}<p style='DISPLAY: none'>x</p><span class=sr-only>x</span>", "a"),
    ],
)
def test_text_reads_as_the_page_shows_it(html, text):
    assert read(html).text == text


@pytest.mark.parametrize(
    "layout",
    [
        "<header>Acme{menu}</header><main>{article}</main><p>Elsewhere",
        "<nav>{menu}</nav>{article}<aside>{prose} {prose} {prose}</aside><footer>Acme</footer>",
        "<div id=topNav>{menu}</div><div>{article}</div><div class=site-footer>{prose}</div>",
        "<div class=sidebar-layout>{article}<div class=sidebar>{prose}</div></div>",
        "<table><tr><td>Links{menu}<td>{article}</table><div>© Acme</div>",
        "{menu}{article}{menu}",
        "<nav>{menu}<div>{article}</div>",
    ],
)
def test_the_article_is_taken_out_of_its_template(layout):
    article = f"<h1>Flood</h1><p>{PROSE}</p><p>Short.</p><p>{PROSE}</p>"
    page = read(layout.format(menu=MENU, article=article, prose=PROSE))
    assert page.text == f"Flood\n{PROSE}\nShort.\n{PROSE}"


def test_a_long_section_does_not_push_out_a_short_one():
    html = f"<div class=part><h2>A</h2>Short</div><div class=part><h2>B</h2>{PROSE}</div>"
    assert read(html).text == f"A\nShort\nB\n{PROSE}"


def test_a_section_about_comments_is_not_taken_for_comments():
    html = f"<p>{PROSE}</p><section id=comments><h2>Comments</h2></section>"
    assert read(html).text.endswith("Comments")


@pytest.mark.parametrize("html", [MENU, f"<nav>{MENU}</nav>", f"<main></main>{MENU}"])
def test_a_page_of_links_has_them_as_its_text(html):
    assert read(html).text == "Home\nAbout"


def test_blocks_carry_their_tag_and_link_text():
    page = read(
        "<h1>Title</h1><p>See <a href=x>this <b>page</b></a> now<li><a href=y>Item</a> 1 of 200"
    )
    assert [(block.tag, block.text) for block in page.blocks[:2]] == [
        ("h1", "Title"),
        ("p", "See this page now"),
    ]
    assert page.blocks[2] == Block("li", "Item 1 of 200", 4)
