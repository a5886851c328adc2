import os
import sys
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple
from zoneinfo import ZoneInfo

import attrs
import msgpack
import pytest
import scrapy
from hypothesis import given, settings
from hypothesis import strategies as st
from itemloaders import ItemLoader as PlainLoader
from itemloaders.processors import Join, MapCompose, SelectJmes, TakeFirst
from parsel import Selector
from scrapy import FormRequest, Request
from scrapy.http import HtmlResponse, JsonResponse, XmlResponse
from scrapy.loader import ItemLoader
from w3lib.html import remove_tags

from distcrawl.frontier.codec import Codec, Fingerprinter, UnstorableRequest
from distcrawl.frontier.packing import pack, unpack
from distcrawl.web.targets import queue_of, rooted


class Product(scrapy.Item):
    name = scrapy.Field()


@dataclass(frozen=True)
class Price:
    amount: Decimal


@attrs.define
class Shelf:
    products: list


class Place(NamedTuple):
    row: int


class Size(IntEnum):
    SMALL = 0


class Signed(Request):
    def __init__(self, *arguments, key="none", dont_filter=True, **options):
        super().__init__(*arguments, dont_filter=dont_filter, **options)
        self.key = key


CODEC = Codec(scrapy.Spider("any"), Fingerprinter().fingerprint)
KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(),
    st.binary(),
    st.decimals(allow_nan=False),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.uuids(),
    st.tuples(st.integers(), st.text()),
)
VALUES = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.sets(KEYS, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(KEYS, inner, max_size=3)
    ),
    max_leaves=6,
)


def stored(request):
    return CODEC.decode(CODEC.encode(request))


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES)
def test_data_comes_back_as_it_was(value):
    back = stored(Request("http://a.test/", cb_kwargs={"value": value})).cb_kwargs["value"]
    assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    "value",
    [
        Shelf([Product(name=Price(Decimal("1.10"))), Place(0), Size.SMALL]),
        datetime(2020, 6, 1, tzinfo=ZoneInfo("Europe/Oslo")),
        timedelta(-1, 5),
        defaultdict(list, a=[1]),
        OrderedDict(b=1, a=2),
        Counter("aab"),
        2**70,
    ],
    ids=repr,
)
def test_records_and_containers_keep_their_classes(value):
    assert repr(unpack(pack(value))) == repr(value)


def test_a_subclass_keeps_its_own_attributes_and_its_false_values():
    back = stored(Signed("http://a.test/", key=0, dont_filter=False, meta={"download_timeout": 3}))
    assert (type(back), back.key, back.dont_filter) == (Signed, 0, False)
    assert back.meta["download_timeout"] == 3
    form = stored(FormRequest("http://a.test/", formdata={"q": "é"}))
    assert (type(form), form.method, form.body) == (FormRequest, "POST", b"q=%C3%A9")


def test_a_class_that_no_other_node_could_find_is_refused():
    @dataclass
    class Local:
        number: int

    with pytest.raises(UnstorableRequest, match="top of its module"):
        CODEC.encode(Request("http://a.test/", meta={"item": Local(1)}))


@pytest.mark.parametrize("name", ["this:s", "os:getcwd", "pathlib:Path"])
def test_a_stored_name_is_neither_imported_nor_called(name):
    with pytest.raises(TypeError):
        unpack(msgpack.packb(msgpack.ExtType(0, pack([name, {}]))))
    assert "this" not in sys.modules


def test_urls_that_are_not_normalised_queue_under_their_host():
    assert rooted("HTTP://Me:Pw@A.test:81?Q") == "http://Me:Pw@a.test:81/?Q"
    urls = ["http://a.test", "https://A.TEST#x", "ftp://a.test/f", "http://a.test./"]
    assert set(map(queue_of, urls)) == {"a.test"}


@dataclass(slots=True)
class Slotted:
    colour: str


def test_a_record_whose_class_has_lost_a_field_fails_only_its_request():
    codec = Codec(scrapy.Spider("shop"), Fingerprinter().fingerprint)
    entry = codec.encode(Request("http://a.test/", meta={"record": Slotted("red")}))
    with pytest.raises(UnstorableRequest, match="former"):
        codec.decode(entry._replace(payload=entry.payload.replace(b"colour", b"former")))


def shout(text):
    return text.upper()


def test_a_loader_keeps_its_own_processors_and_shares_its_parts_as_before():
    body = "<h1>Thé</h1><ul><li><b>a</b><li><b>b</b><img src=' é 1'></ul>".encode("cp1252")
    response = HtmlResponse("http://a.test/x/", body=body, encoding="cp1252")
    outer = ItemLoader({"kept": [1]}, response=response, unit="cm")
    outer.default_output_processor = Join("+")
    outer.kept_out = TakeFirst()
    outer.row_in = MapCompose(remove_tags, str.strip, shout)
    inner = unpack(pack(outer.nested_css("li:last-child")))
    outer = inner.parent
    inner.add_xpath("title", "//h1/text()")
    inner.add_css("title", "b::text")
    outer.add_css("row", "li")
    assert outer.load_item() == {"kept": 1, "title": "Thé+b", "row": "A+B"}
    assert inner.get_css("img::attr(src)") == [" é 1"]
    assert outer.context["item"] is inner.item
    assert outer.context["selector"] is outer.selector
    assert (inner.context["unit"], inner.context["response"].text) == ("cm", response.text)


def test_a_loader_still_reads_xml_json_and_parsel_selectors():
    feed = XmlResponse("http://a.test/", body=b'<a xmlns="urn:x"><B>1</B><B>2</B></a>')
    feed.selector.register_namespace("x", "urn:x")
    loader = unpack(pack(ItemLoader({}, feed.xpath("//x:B")[1])))
    assert loader.get_xpath("../x:B/text()") == ["1", "2"]
    loader = ItemLoader({}, response=JsonResponse("http://a.test/", body=b'{"a": [{"b": 3}]}'))
    loader.b_in = MapCompose(SelectJmes("@"), float)
    assert unpack(pack(loader)).add_jmes("b", "a[0].b").load_item() == {"b": [3.0]}
    loader = unpack(pack(PlainLoader(selector=Selector("<p>a<p>b").css("p")[1])))
    assert (type(loader.selector), loader.get_xpath("text()")) == (Selector, ["b"])


def test_a_loader_stores_its_page_once_and_as_the_spider_left_it():
    body = f"<p>ad</p><p>a</p><p>b</p><div>{os.urandom(50_000).hex()}</div>".encode()
    response, spider = HtmlResponse("http://a.test/", body=body), scrapy.Spider("shop")
    loader = ItemLoader({}, response.css("p")[1], response, spider=spider)
    assert len(pack(loader)) < 0.7 * len(body)
    assert unpack(pack(loader), spider).get_css("::text") == ["a"]
    response.css("p")[0].drop()
    back = unpack(pack(loader), spider)
    assert (back.get_css("::text"), back.get_xpath("//p/text()")) == (["a"], ["a", "b"])
    assert back.context["spider"] is spider


def test_a_loader_cannot_be_made_to_call_any_function():
    loader = ItemLoader({})
    loader.name_in = MapCompose(os.getenv)
    with pytest.raises(UnstorableRequest, match=r"meta\['loader'\] holds a function getenv"):
        CODEC.encode(Request("http://a.test/", meta={"loader": loader}))
    for row in (["function", "os", "getenv"], ["function", "builtins", "eval"]):
        with pytest.raises(TypeError, match="cannot have"):
            unpack(msgpack.packb(msgpack.ExtType(0, pack(["itemloaders:ItemLoader", [row]]))))
