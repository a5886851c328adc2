import pytest

from distcrawl.web.page import Block, PageReader
from distcrawl.web.text.reader import TextOptions, is_selector
from distcrawl.web.urls import Normaliser

PROSE = "The river rose in the night, and by morning the lower field had become a lake."
MENU = "<ul><li><a href=/>Home</a><li><a href=/about>About</a></ul>"


def read(html, url="http://a.test/", **options):
    reader = PageReader(Normaliser(), TextOptions(**options))
    return reader.read(url, html.encode(), "text/html; charset=utf-8")


def paragraphs(word, count=4):
    return "".join(f"<p>{word} {number}. {PROSE} {PROSE}</p>" for number in range(count))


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


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("3×10<sup>8</sup>, 10<sup>−3</sup>, 2<sup>n+1</sup>", "3×10^8, 10^−3, 2^(n+1)"),
        ("5<span style='vertical-align: super'>2</span> m<sup>2</sup>", "5^2 m^2"),
        ("4<sup>th</sup> M<sup>me</sup> Acme<sup>®</sup> CO<sub>2</sub>", "4th Mme Acme® CO2"),
        ("1990<sup><a href=#n>7</a></sup> 1991<sup><a href=#n>[8]</a></sup>", "1990[7] 1991[8]"),
        ("e<sup>ix</sup>", "e^ix"),
        ("<b style='display:inline-block'>Size</b>ten", "Size ten"),
        ("$19<sup>99</sup> or <sup>$</sup>5<sup>50</sup>", "$19.99 or $5.50"),
        (
            "<table><tr><th>a<th>b<tr><td><img alt=Yes><td><i></i><b class=sr-only>No</b></table>",
            "a | b\nYes | No",
        ),
        ("101<sub>2</sub> is five", "101_2 is five"),
        ("<math><mfrac><mn>1</mn><mrow><mi>n</mi><mo>+</mo><mn>2</mn></mrow></math>", "1/(n+2)"),
        ("<math><msqrt><msup><mi>x</mi><mn>2</mn></msup></msqrt></math>", "√(x^2)"),
        ("a <span hidden> <math alttext='b^2'><mi>b</mi></math></span><img alt=b^2>", "a b^2"),
        ("<p>a <span class=MathJax_Preview>b</span><script type=math/tex>b</script>", "a b"),
        ("<p>a <img class=latex alt='\\sum x'> b <img alt=photo>", "a \\sum x b"),
        ("<span class=d-block>One</span><span class=d-block>two</span>", "One\ntwo"),
        ("<div style='display: grid'><b>3</b><b>4</b>five</div>", "3 4 five"),
        ("<span class=name>Jo Lee</span><span class=job>Editor</span>", "Jo Lee Editor"),
        ("<x-tag>Red</x-tag><x-tag>Blue</x-tag>", "Red Blue"),
        ("<span class=a>12</span><span class=b>34</span> <i>Mc</i><i>Coy</i>", "1234 McCoy"),
        ("<code><span class=a>get</span><span class=b>Name</span></code>", "getName"),
        ("Donau&shy;dampf<wbr>schiff&#8203;fahrt", "Donaudampfschifffahrt"),
        ("ภาษา&#8203;ไทย क्&zwj;ष", "ภาษา\u200bไทย क्\u200dष"),
        ("<pre><span class=ln>1</span>a\n<span class=line-number>2 </span> b</pre>", "a\n b"),
        ("<pre><span style='user-select:none'>1</span>a = <span class=m>1</span></pre>", "a = 1"),
        ("<table><tr><td class=gutter><pre>1\n2</pre><td><pre>a\n b</pre></table>", "a\n b"),
        ("<table><tr><td><pre>1\n2</pre><td><pre>a\n b</pre></table>", "a\n b"),
        ("<pre><table><tr><td class=lineno>1<td>a<tr><td class=lineno>2<td> b</table>", "a\n b"),
        ("<div class=gutter>Wide margins</div>", "Wide margins"),
        ("<table><tr><td><th>a<th>b<tr><th>x<td><td>1</table>", "| a | b\nx | | 1"),
        (
            "<table><tr><td rowspan=2>a<td>b<td>c<tr><td colspan=1>d<td>e</table>",
            "a | b | c\n| d | e",
        ),
        ("<table><tr><td colspan=2>a<td>b<tr><td>c<td>d<td>e</table>", "a | | b\nc | d | e"),
        ("<table><tr><th>a<th>b<tr><td>1<br>2<td><ul><li>3<li>4</table>", "a | b\n1 2 | 3 4"),
        ("<table><caption>T</caption><tr><td>a<td><td>b<tr><td><td></table>", "T\na | b"),
        ("<table><tr><th>Bus<th>To<tr><td class=line-no>7<td>Pier</table>", "Bus | To\n7 | Pier"),
        (
            "<div role=table><p role=row><i role=cell>a</i><i role=cell>b</i>"
            "<p role=row><i role=cell></i><i role=cell>c</i></div>",
            "a | b\n| c",
        ),
        ("<span><math><mi>α</mi></math></span><script type=math/tex>\\alpha</script>", "α"),
        ("<h3><button>Fees</button></h3> <div hidden>None</div><p hidden>x", "Fees\nNone"),
        ("<button aria-expanded=false>Fees</button><p style='display:none'>None", "Fees\nNone"),
        ("<p role=tab aria-controls=p>Fees<div id=p aria-hidden=true>None</div>", "Fees\nNone"),
        ("<x-a><template shadowrootmode=open>[<slot>no</slot>]</template>yes</x-a>", "[yes]"),
        ("<p>yes<svg><template shadowrootmode=open></template></svg>", "yes"),
        ("<p>yes<math><template shadowrootmode=open><mi>x</mi></template></math>", "yesx"),
        ("<button role=tab aria-controls=p>Size</button><div id=p hidden>Big</div>", "Size\nBig"),
        (
            "<div class=faq><button aria-expanded>Why?</button><p class='faq hidden'>So",
            "Why?\nSo",
        ),
        ("a<div role=tabpanel style='display:none'>b</div><button>Print</button>", "a\nb"),
        ("a<button aria-controls=m>Go</button><div id=m hidden><a href=x>Away</a></div>", "a"),
        (
            "a<p><!--$?--><template id='B:1'></template>Wait<!--/$-->c</p>"
            '<div hidden id="S:1">b</div><script>$RC("B:1","S:1")</script>',
            "a\nbc",
        ),
    ],
)
def test_text_keeps_its_meaning_without_the_style_sheet(html, text):
    assert read(html).text == text
    assert read(html, markdown=True).text == text


@pytest.mark.parametrize(
    "html",
    [
        "<div id=app></div><noscript>{}</noscript>",
        "<main><h1>Board</h1><p>Loading…</p><noscript>{}</noscript></main>",
        "<p>This site works only with JavaScript, so turn it on and try again.</p><noscript>{}",
        "<div class=spinner></div><div id=page style='display:none'>{}</div>",
        "<main hidden><h1>Title</h1>{}</main><footer>Acme</footer>",
        "<div class=Hidden><h1>Title</h1>{}</div>",
    ],
)
def test_hidden_content_is_read_when_the_page_shows_nothing_else(html):
    assert "Own 3." in read(html.format(paragraphs("Own"))).text


@pytest.mark.parametrize(
    "other",
    [
        f"<div hidden>{paragraphs('Other')}</div>",
        f"<noscript>{paragraphs('Other')}</noscript>",
        f"<div class=cookie-bar><p>Other sites and we use cookies. {PROSE} {PROSE}</p></div>",
        f"<div><p>Other: diese Website verwendet Cookies. {PROSE}</p><button>OK</button></div>",
        f"<div><p>Other: we use cookies. {PROSE}</p><a href=#>Fine</a></div>",
        f"<div role=dialog>{paragraphs('Other', 12)}</div>",
        f"<div style='position:fixed'><p>Other: accept our cookies. {PROSE * 15}</p></div>",
    ],
    ids=lambda html: html[:24],
)
def test_a_notice_or_hidden_text_does_not_replace_a_short_page(other):
    assert read(f"<div><h1>Shop</h1><p>Back at two.</p></div>{other}").text == "Shop\nBack at two."


@pytest.mark.parametrize("frame", ["<main>{}</main>", "<div class=page>{}</div>", "{}"])
@pytest.mark.parametrize(
    "part",
    [
        "<div class=needs><h2>Needs</h2><ul><li>Kept<li>Salt<li>Oil</ul></div>",
        "<div class=facts><table><tr><td>Kept<td>1<tr><td>Weight<td>2</table></div>",
        "<div class=modal-verbs><p>Kept: can and must are followed by the bare infinitive.</div>",
        "<div class=facts><dl><dt>Kept<dd>Yes</dl></div>",
        "<section class=related-work><h2>Earlier studies</h2><p>Kept, as others found.</section>",
        "<div class=share-price><table><tr><td>Kept<td>1<tr><td>Close<td>2</table></div>",
        "<div class=menu-section><h3>Kept</h3><ul><li>Soup<li>Bread</ul></div>",
        "<div class=cookie-recipe><p>Kept: bake each cookie for ten minutes, until brown.</div>",
    ],
    ids=lambda html: html[:24],
)
def test_what_stands_beside_the_prose_is_kept_whatever_its_class(frame, part):
    body = f"<div class=text>{paragraphs('Own')}</div>"
    for content in (part + body, body + part):
        text = read(frame.format(f"<h1>Title</h1>{content}")).text
        assert "Kept" in text
        assert "Own 3." in text


def test_a_story_loses_its_byline_captions_pointers_and_comments():
    page = read(
        "<meta property=og:type content=article><h1>Flood</h1><div class=byline>By Other</div>"
        f"<p class=lead>{PROSE}</p><div class=text>{paragraphs('First')}"
        "<div class=wide><img src=a.png><p>Other fields under water</p></div>"
        f"<p><a href=/b>Other floods of the year</a></p></div><div class=text>{paragraphs('Last')}"
        f"</div><div><h2>Read more</h2><a href=/c>Other</a><p>{PROSE}</p></div>"
        f"<div id=comments>{paragraphs('Other', 12)}</div>"
    )
    assert page.text.startswith(f"Flood\n{PROSE}\nFirst 0.")
    assert "Last 3." in page.text
    assert "Other" not in page.text


def test_a_discussion_is_all_its_posts():
    posts = "".join(
        f"<div class=comment><div class=user>Joined 2020</div><div class=said>{said}</div></div>"
        for said in (PROSE * 3, "Thanks", PROSE)
    )
    page = read(f"<h1>Floods</h1>{posts}", "http://a.test/threads/7")
    assert page.text == f"Floods\n{PROSE * 3}\nThanks\n{PROSE}"


def test_a_listing_keeps_its_items_but_not_what_it_repeats():
    items = "".join(
        f"<div class=a><a href=/{n}>Rubber boots, size {n}</a><p>£{n}</p><a href=/c>Buy</a></div>"
        for n in range(20)
    )
    text = read(f"<main><h1>Boots</h1><div>{paragraphs('Own', 2)}</div><div>{items}</div>").text
    assert "Rubber boots, size 19\n£19" in text
    assert "Buy" not in text


SELECTED = f"<nav>Menu</nav><main>{PROSE}<p class=ad>Buy</p></main><aside>A<aside>B</aside></aside>"


@pytest.mark.parametrize(
    ("content", "exclude", "text"),
    [
        ("aside, nav", "", "Menu\nA\nB"),
        ("main", "", f"{PROSE}\nBuy"),
        ("main", ".ad", PROSE),
        ("aside, .ad", "main", "A\nB"),
        (".missing", "", PROSE),
        ("", "main, aside", "Menu"),
        ("", "html", ""),
    ],
)
def test_selectors_say_where_the_text_is_and_what_to_leave_out(content, exclude, text):
    assert read(SELECTED, content_selector=content, exclude_selector=exclude).text == text


def test_links_in_excluded_elements_are_still_followed():
    assert read(f"{PROSE}{MENU}", exclude_selector="ul").links[1] == "http://a.test/about"


def test_only_css_that_chooses_elements_is_a_selector():
    assert is_selector("article > div:not(.ad), #text")
    assert not any(map(is_selector, ["a[", "//div", "p::text", "a,", " "]))


def test_spans_cannot_make_a_small_table_huge():
    rows = "".join(f"<tr><td rowspan=0 colspan=999999>{n}<td>x" for n in range(2_000))
    assert len(read(f"<table>{rows}</table>").text) < 50_000


def test_a_cookie_policy_is_no_notice():
    html = f"<h1>Cookies</h1><div class=cookie-policy><p>We use cookies. {PROSE}</p></div>"
    assert read(html).text == f"Cookies\nWe use cookies. {PROSE}"


@pytest.mark.parametrize("tag", ["div class=ad", "sup", "span class=block", "ol><li", "table><td"])
def test_text_is_found_however_deep_it_is_nested(tag):
    page = read(f"<{tag}>" * 400 + "deep<script>no</script>", markdown=True)
    assert page.text == "deep"
    assert "deep" in page.markdown


def test_one_long_link_around_many_paragraphs_does_not_fill_the_memory():
    page = read(f"<a href=/{'a' * 100_000}>" + "<p>word</p>" * 1_000, markdown=True)
    assert page.markdown.count("word") == 1_000
    assert len(page.markdown) < 20_000_000


def test_a_class_that_names_the_pages_topic_marks_no_boilerplate():
    html = f"<h1>Our sponsors</h1><p>{PROSE}<div class=sponsor><a href=/>Acme</a> Ltd</div>"
    assert read(f"{html}<div class=share>Tell a friend</div>").text.endswith("Acme Ltd")
