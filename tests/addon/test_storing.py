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
from scrapy import FormRequest, Request

from distcrawl.frontier.codec import Codec, Fingerprinter, UnstorableRequest
from distcrawl.frontier.packing import pack, unpack
from distcrawl.frontier.targets import queue_of, rooted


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
