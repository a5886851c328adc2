"""The rules that need no crawl. Whole sites are in tests/crawl/test_real_pages.py."""

import pytest

from distcrawl.web.actions import acts
from distcrawl.web.falsepages import forward_of, is_bot_check, script_links, true_type
from distcrawl.web.page import PageReader
from distcrawl.web.preferences import is_preference
from distcrawl.web.scripts import forwards_in
from distcrawl.web.urls import Normaliser
from distcrawl.web.variants import tokens_in

SITE, TOKEN = "http://a.test", "9f86d081884c7d659a2f"


def read(html):
    return PageReader(Normaliser()).read(f"{SITE}/here", html.encode(), "text/html")


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("<!--\ndocument.location.href='/a'\n//-->", [("/a", True)]),
        ("window.onload = function () { location.assign(`/a`); }", [("/a", True)]),
        ("addEventListener('load', () => location.replace('/a'))", [("/a", True)]),
        ("setTimeout(function () { location = '/a' }, 1800000)", [("/a", False)]),
        ("button.addEventListener('click', () => location = '/a')", [("/a", False)]),
        ("if (de) location = '/de'; else location = '/en'", [("/de", False), ("/en", False)]),
        ("$(function () { f() }); function back() { location = '/a' }", [("/a", False)]),
        ("setTimeout(function () { location = '/a' }, timeout)", [("/a", False)]),
        ("setTimeout(function () { location = '/a' }, 18e5)", [("/a", False)]),
        ("const location = 'Berlin';", []),
        ("location = '/a/' + language", []),
        ("location == '/a'; office.location = '/b' // location = '/c'", []),
        ("print(\"location = '/a';\")", []),
    ],
)
def test_only_a_literal_that_is_always_assigned_is_a_certain_forward(source, found):
    assert forwards_in(source) == found


def test_a_notice_that_chooses_a_language_leads_to_each():
    page = read("<p>Redirecting</p><script>if (de) location = '/de'; else location = 'en'</script>")
    assert script_links(page) == [f"{SITE}/de", f"{SITE}/en"]


def test_a_stub_that_asks_for_patience_is_no_bot_check():
    page = read(
        "<meta name=robots content=noindex><meta http-equiv=refresh content=0;/a>Just a moment"
    )
    assert not is_bot_check(page, 200, lambda name: "")
    assert forward_of(f"{SITE}/here", page, None) == f"{SITE}/a"


def test_a_script_that_sets_a_cookie_and_comes_back_is_a_bot_check():
    page = read("<p>Hetkinen</p><script>document.cookie = 'k=' + f(); location = '/here'</script>")
    assert is_bot_check(page, 200, lambda name: "")


@pytest.mark.parametrize(
    ("path", "bare"),
    [
        (f"/t?x={TOKEN}&n=2", ["/t?n=2"]),
        (f"/t?id={TOKEN}&sid={TOKEN}", [f"/t?id={TOKEN}", f"/t?sid={TOKEN}"]),
        (f"/s/{TOKEN}/t", ["/s/t"]),
        (f"/commit/{TOKEN}", []),
        ("/t?sid=17&isbn=9780000000002&q=Donaudampfschifffahrtsgesellschaft", []),
        ("/t?assessment=2024a001&newsid=2026a229&sid=20261229", []),
        ("/201911181077343476-the-new-phone-15-pro/", []),
    ],
)
def test_a_token_is_neither_a_number_nor_a_word(path, bare):
    assert [token.bare.removeprefix(SITE) for token in tokens_in(SITE + path)] == bare


def test_a_verb_acts_only_where_a_site_puts_its_commands():
    acting = ["/cart.php?action=add&id=1", "/wp-login.php?_wpnonce=1", "/en-gb/account/sign_out/"]
    acting += ["/account/sign-off", "/cikis.php", "/add-to-cart/blue-mug", "/cart?op=add"]
    acting += ["/post/7?do=like", "/w/index.php?title=Tides&action=delete", "/?cmd=signoff"]
    pages = [
        *("/sign-off", "/hr/signoff/", "/cikis", "/vyhod", "/logout.pdf"),
        *("/add-to-cart/", "/remove-favorites", "/in-basket", "/cart/add", "/de/in-den-warenkorb"),
        *("/dos?cmd=del", "/maths?op=add&lang=fr", "/guide?task=remove"),
        "/logout.html",
        "/sql-delete.html",
        "/search?q=logout",
        "/homes?mode=buy",
        "/shop/clear-bag",
        "/buy-now",
        "/compare/change",
        "/?action=edit",
    ]
    assert [path for path in acting + pages if acts(SITE + path)] == acting


@pytest.mark.parametrize(
    ("name", "value", "path", "is_link", "wanted"),
    [
        ("NEXT_LOCALE", "de", "/", False, True),
        ("n", "50", "/list?n=50", True, True),
        ("dark", "1", "/set?dark=1", True, True),
        ("yuyan", "2", "/set", True, True),
        ("bucket", "blue", "/", False, False),
        ("cookie_notice", "dismissed", "/ok", True, False),
        ("k", TOKEN, "/enter", True, False),
    ],
)
def test_a_preference_is_told_from_a_cookie_that_admits(name, value, path, is_link, wanted):
    assert is_preference(name, value, SITE + path, is_link=is_link) == wanted


def test_a_file_has_the_type_of_its_first_bytes():
    assert true_type(b"%PDF-1.4\n") == "application/pdf"
    assert true_type(b"Warning: \0\0\0\0\0\0\n<html><p>A page") is None
