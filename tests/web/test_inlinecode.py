"""Long scripts and style sheets are cut out unparsed, and a page reads as it would with them."""

import pytest

from distcrawl.web import inlinecode
from distcrawl.web.fields import as_fields
from distcrawl.web.page import PageReader
from distcrawl.web.text.reader import TextOptions
from distcrawl.web.urls import EXACT

CODE = "if(a<b)c('<p>');" * 2_500
PROSE = "<p>The ferry leaves the harbour at nine, and is back before dark.</p>" * 600


def read(markup, **options):
    reader = PageReader(EXACT, TextOptions(**options))
    return reader.read("http://a.test/", markup.encode(), "text/html; charset=utf-8")


def test_long_scripts_and_styles_are_cut_and_short_ones_stay():
    markup = f"<script>short()</script><style media=all>{CODE}</style><script>{CODE}</script><p>End"
    shorter, cuts = inlinecode.without_long_code(markup.encode())
    assert cuts == 2
    assert b"short()" in shorter
    assert len(shorter) < 120
    assert read(markup).text == "End"


def test_the_search_for_code_ends_after_many_comments():
    markup = f"<script>{CODE}</script>{'<!---->' * 20_000}<script>{CODE}</script><p>End"
    assert inlinecode.without_long_code(markup.encode())[1] == 1
    assert read(markup).text == "End"


@pytest.mark.parametrize(
    "markup",
    [
        f"<!-- <script> -->{PROSE}<script></script>",
        f"<div title='<script>'>{PROSE}</div></script>",
        f"<div title='<style>'>{PROSE}</div></style>",
        f"<script title='>'>{CODE}</script>{PROSE}",
        f"<textarea><script></textarea>{PROSE}</script>",
        f"<script>a()</SCRIPT>{PROSE}</script>",
        f"<script>a()</script >{PROSE}</script>",
        f"<style>a{{}}</stYle>{PROSE}</style>",
        f"<script><!-- <script>{CODE}</script>hidden()</script>{PROSE}",
        f"<script-demo>{PROSE}</script>",
        f"<svg><script/></svg>{PROSE}</script>",
        f"<svg><style>{PROSE}</style></svg>",
        f"<template><script>{CODE}</script></template>{PROSE}",
        f"<script>a('<style>')</script>{PROSE}<style></style>",
        f"{PROSE}<p>So <script type=math/tex>{'x+' * 3000}y</script>.",
        f'<script type="application/LD+JSON">{{"@type":"Article",{" " * 9000}"author":"Jo Ames"}}'
        f"</script>{PROSE}",
    ],
    ids=lambda markup: markup[:24],
)
def test_what_only_looks_like_code_or_is_read_stays(markup, monkeypatch):
    page = read(markup)
    assert "The ferry" in page.text
    monkeypatch.setattr("distcrawl.web.dom.without_long_code", lambda html: (html, 0))
    assert page == read(markup)


def test_a_field_may_be_a_long_script():
    fields = as_fields({"data": "#data::text"})
    markup = f"<script id=data>{CODE}</script>{PROSE}"
    assert read(markup, fields=fields).fields == {"data": CODE}
