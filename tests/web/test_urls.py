import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web.urls import Normaliser, host_of, origin_of, target_of

PAGE = "http://a.test/d/p"
normalise = Normaliser().normalise


@pytest.mark.parametrize(
    "path",
    ["/a%2Bb", "/a+b", "/100%25", "/p%23q", "/s?tags[]=x", "/q?b=2&a=1", "//a//b", "/?q=%c3%a9"],
)
def test_what_a_server_may_tell_apart_is_requested_as_written(path):
    assert normalise(f"http://a.test{path}") == f"http://a.test{path}"


@pytest.mark.parametrize(
    "link",
    [
        "http://a.test:80/",
        "HTTP://A.test",
        "/#x",
        "/?utm_source=n",
        " ../ ",
        "\\",
        "/;jsessionid=1",
    ],
)
def test_spellings_of_one_page_become_one_url(link):
    assert normalise(link, PAGE) == "http://a.test/"


def test_escapes_in_a_path_have_one_spelling():
    spellings = ["/~caf%C3%A9", "/%7ecaf%c3%a9", "/~café"]
    assert {normalise(path, PAGE) for path in spellings} == {"http://a.test/~caf%C3%A9"}


@pytest.mark.parametrize(
    "link",
    [
        *("http://[broken", "http://a.test:99999/", "http://.a.test/", "http://a..test/"),
        *("http://a,b.test/", f"http://{'a' * 64}.test/", "http://", "mailto:a@a.test", "\ud800"),
    ],
)
def test_what_cannot_be_fetched_gives_none(link):
    assert normalise(link, PAGE) is None


def test_only_the_named_parameters_are_stripped():
    url = "http://a.test/p;JSESSIONID=1;v=2?UTM_medium=a&id=1&fbclid&xgclid=2&q=utm_x"
    assert normalise(url) == "http://a.test/p;v=2?id=1&xgclid=2&q=utm_x"
    assert Normaliser(["s*"]).normalise("http://a.test/?sid=1&utm_x=2") == "http://a.test/?utm_x=2"
    assert Normaliser([]).normalise(url) == url


@pytest.mark.parametrize(
    ("encoding", "query"),
    [
        ("gbk", "%D6%D0"),
        ("cp932", "%92%86"),
        ("cp1252", "%26%2320013%3B"),
        ("utf-16-le", "%E4%B8%AD"),
    ],
)
def test_a_query_is_in_the_pages_encoding_and_a_path_in_utf8(encoding, query):
    assert normalise("/中?q=中#中", PAGE, encoding) == f"http://a.test/%E4%B8%AD?q={query}"


@pytest.mark.parametrize(
    ("url", "host", "origin", "target"),
    [
        (
            "http://例え.テスト:8080/",
            "xn--r8jz45g.xn--zckzah",
            "http://xn--r8jz45g.xn--zckzah:8080",
            "/",
        ),
        ("http://[2001:db8::1]:8080/a?b", "2001:db8::1", "http://[2001:db8::1]:8080", "/a?b"),
        ("https://u:p@w@a.test/@x?y=/", "a.test", "https://a.test", "/@x?y=/"),
        ("http://a", "a", "http://a", "/"),
    ],
)
def test_a_normalised_url_comes_apart(url, host, origin, target):
    url = normalise(url)
    assert (host_of(url), origin_of(url), target_of(url)) == (host, origin, target)


PIECES = [
    *"/\\?#&;=%.:@[] \t\x00é中ソ'",
    *("..", "%2e", "%34", "%31", "%6A", "jsessionid=", ";jsessionid=1", "sessionid=", "utm_a", "a"),
    *("http://", "https:", "a.test", "xn--", "0x7f", "::1"),
]


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES) | st.characters(), max_size=10).map("".join),
    st.sampled_from([PAGE, "https://u:p@[::1]:8/a?b", "junk", None]),
    st.sampled_from(["utf-8", "cp932", "gbk", "iso2022_jp", "x-user-defined"]),
)
def test_any_text_gives_none_or_a_stable_url_fit_for_a_request_line(text, base, encoding):
    url = normalise(text, base, encoding)
    if url is not None:
        assert normalise(url) == url
        assert all("!" <= character <= "~" and character != "#" for character in url)
        assert host_of(url) in origin_of(url)
        assert target_of(url).startswith("/")
