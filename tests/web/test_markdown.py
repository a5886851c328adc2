from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from distcrawl.web.page import PageReader
from distcrawl.web.text.reader import TextOptions
from distcrawl.web.urls import Normaliser

PLAIN = PageReader(Normaliser())
MARKED = PageReader(Normaliser(), TextOptions(markdown=True))
RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def read(html, reader=MARKED):
    return reader.read("http://a.test/docs/", html.encode(), "text/html; charset=utf-8")


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<h1>A</h1><p>b <b>c </b><i>d</i><h3>C#</h3>", "# A\n\nb **c** *d*\n\n### C\\#"),
        ("<ul><li>a<ol><li>b<li>c</ol><li>d</ul>", "- a\n  1. b\n  2. c\n- d"),
        ("<ul><li>a</li><ul><li>b</ul><li>c</ul>", "- a\n  - b\n- c"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
        ("<p><del>£20</del> <ins>£10</ins>", "~~£20~~ £10"),
        ("<ol start=9><li>a<li><p>b<p>c</ol>", "9. a\n10. b\n\n    c"),
        ("<blockquote><p>a<blockquote>b</blockquote></blockquote>c", "> a\n>\n> > b\n\nc"),
        ("<pre><code class=language-py>a\n\n  b * 2</code></pre>", "```py\na\n\n  b * 2\n```"),
        ("<ul><li>a<pre>```\nb</pre></ul>", "- a\n\n  ````\n  ```\n  b\n  ````"),
        ("<p>Run <code>a`*</code> or snake_case", "Run `` a`* `` or snake_case"),
        ("<p>See <a href='../a (1)'>it</a>", "See [it](http://a.test/a%20\\(1\\))"),
        ("<base href=//b.test/x/><p>See <a href=y#z>it</a>", "See [it](http://b.test/x/y#z)"),
        ("<p>See <a href='javascript:go()'>it</a>", "See it"),
        ("<a href=/x><h2>A</h2></a>", "## [A](http://a.test/x)"),
        ("<p>1. *a* &lt;script&gt; | [b](c)", "1\\. \\*a\\* \\<script> \\| \\[b\\](c)"),
        ("<p>So <math alttext='a*b'><mi>a</mi></math>", "So $`a*b`$"),
        (
            "<table><tr><th><th>a<th>b<tr><td colspan=2>x|y<td><code>|</code>"
            "<tr><td rowspan=2>1<td>2<td>3<tr><td><td>4</table>",
            "|  | a | b |\n| --- | --- | --- |\n| x\\|y |  | `\\|` |\n| 1 | 2 | 3 |\n|  |  | 4 |",
        ),
    ],
)
def test_structure_becomes_markdown(html, markdown):
    assert read(html).markdown == markdown


TAGS = "b i code p h2 ul ol li blockquote pre table tr td th span sup div del"
MARKUP = [f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "/")]
MARKUP += ["<a href='/a)b'>", "</a>", "<br>", "<table><tr><th>a<th>b<tr><td>"]
TEXTS = [*"*_`|\\[]()!#>-+=~:.& \n", "<script>", "&amp;", "1.", "word", "字", "---", "```", "\xad"]
PIECES = st.sampled_from(MARKUP) | st.sampled_from([escape(text) for text in TEXTS])


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(PIECES, max_size=30).map("".join))
def test_rendered_markdown_has_the_plain_text_and_nothing_else(html):
    def squeezed(text):
        return "".join(text.replace("|", "").split())

    page, plain = read(html), read(html, PLAIN)
    assert (page.text, page.blocks, page.all_blocks) == (plain.text, plain.blocks, plain.all_blocks)
    rendered = LexborHTMLParser(RENDERER.render(page.markdown))
    assert squeezed(rendered.body.text()) == squeezed(page.text)
    assert not rendered.css("script,img,hr" if "<del>" in html else "script,img,hr,s")
