import string

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scrapy import Request, Spider
from scrapy.http import JsonRequest

from distcrawl.frontier.codec import (
    Codec,
    Fingerprinter,
    UnstorableRequest,
    link_request,
    squeeze,
    unsqueeze,
)
from distcrawl.web.urls import Normaliser


class Example(Spider):
    name = "example"

    def detail(self, response):
        pass


SPIDER = Example()
CODEC = Codec(SPIDER, Fingerprinter().fingerprint)
HOSTS = ["a.test", "例え.テスト:8080", "[2001:db8::1]:8080", "user:pw@a.test", "127.0.0.1:81"]
URLS = st.builds(
    lambda scheme, host, rest: Normaliser().normalise(f"{scheme}://{host}/{rest}"),
    st.sampled_from(["http", "https"]),
    st.sampled_from(HOSTS),
    st.text(max_size=120),
).filter(bool)


@settings(derandomize=True, database=None)
@given(URLS, st.integers(0, 1000), st.none() | URLS, st.integers(-5, 5))
def test_a_link_survives_the_store(url, depth, referer, priority):
    request = link_request(url, depth, referer, priority)
    assert CODEC.decode(CODEC.encode(request)).to_dict() == request.to_dict()


def test_a_link_is_stored_without_its_host_or_what_its_referer_shares():
    request = link_request("https://a.test/docs/b", 1, "https://a.test/docs/a")
    assert len(CODEC.encode(request).payload) == 2 + len("/docs/b\na") * 6 // 8 + 1


@settings(derandomize=True, database=None)
@given(st.text(string.ascii_letters + string.digits + "\0\1\n/-.%?[", max_size=40).map(str.encode))
def test_squeezed_text_is_shorter_and_comes_back_whole(text):
    if squeezed := squeeze(text):
        assert len(squeezed) < len(text)
        assert unsqueeze(squeezed) == text


def test_stored_six_bit_text_keeps_its_meaning():
    text = b"/wiki/Zo%C3%AB?a=1&b_c,d+e\n:-.~;@()*!'"
    assert squeeze(text).hex() == "b5828c2ad05b435a1fd669f20b37740f01371761acc6ebf8e7aefcf7efc0"


def test_a_full_request_survives_the_store():
    request = JsonRequest(
        "http://a.test/",
        data={"a": 1},
        callback=SPIDER.detail,
        cookies={"c": "d"},
        cb_kwargs={"n": 1},
        meta={"depth": 3, "ids": [1, 2]},
        priority=4,
    )
    back = CODEC.decode(CODEC.encode(request))
    assert back.to_dict(spider=SPIDER) == request.to_dict(spider=SPIDER)


def test_urls_that_a_server_tells_apart_have_their_own_fingerprints():
    paths = ["a%2Bb", "a+b", "q?a=1&b=2", "q?b=2&a=1"]
    requests = [link_request(f"http://a.test/{path}", 0, None) for path in paths]
    requests.append(requests[0].replace(method="POST"))
    assert len({CODEC.encode(request).fingerprint for request in requests}) == 5


@pytest.mark.parametrize("fields", [{"callback": lambda response: None}, {"meta": {"x": object()}}])
def test_what_cannot_be_stored_is_refused(fields):
    with pytest.raises(UnstorableRequest, match="methods of the spider"):
        CODEC.encode(Request("http://a.test/", **fields))


@pytest.mark.parametrize(
    "fields", [{"_class": "os.system"}, {"callback": "__init__"}, {"errback": "name"}]
)
def test_a_stored_name_is_checked_before_use(fields):
    entry = CODEC.encode(Request("http://a.test/"))
    with pytest.raises(UnstorableRequest):
        CODEC.decode(entry._replace(payload=msgpack.packb({"url": "http://a.test/"} | fields)))
