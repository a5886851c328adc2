"""The compiled loops give what their source gives, and what stored indexes hold."""

import runpy
from array import array
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from distcrawl.web.neardup import hashes
from distcrawl.web.neardup.detector import Detector
from tests.neardup.articles import article, sign

SOURCE = SimpleNamespace(**runpy.run_path(str(Path(hashes.__file__).with_name("hashes.py"))))
both = pytest.mark.parametrize("module", [hashes, SOURCE], ids=["installed", "source"])
quickly = settings(derandomize=True, deadline=None, max_examples=100, database=None)
numbers = st.lists(st.integers(0, 2**64 - 1), unique=True, max_size=40)


@both
@pytest.mark.parametrize("size", range(40))
def test_a_text_of_any_size_has_its_xxh3(module, size):
    texts = [bytes(range(size)), b"\xff" * size, bytes(range(255, 255 - size, -1))]
    assert list(module.hashed(texts)) == list(dict.fromkeys(map(xxh3_64_intdigest, texts)))


@quickly
@given(st.binary(min_size=9, max_size=32))
def test_the_short_hash_is_the_same_with_pythons_integers(text):
    assert SOURCE._short_hash(b"before" + text, 6, 6 + len(text)) == xxh3_64_intdigest(text)


@both
@quickly
@given(st.lists(st.binary(max_size=50)), st.integers(0, 40), st.integers(1, 40))
def test_heads_and_tails_are_hashed_each_once(module, texts, head, tail):
    ends = {text[-tail:] for text in texts} | {text[:head] for text in texts if head}
    assert sorted(module.hashed(texts * 2, head, tail)) == sorted(map(xxh3_64_intdigest, ends))


@both
@quickly
@given(numbers, st.integers(0, 12))
def test_the_smallest_come_in_order(module, some, count):
    assert list(module.smallest(array("Q", some), count)) == sorted(some)[:count]


@both
@quickly
@given(numbers, st.integers(0, 0xFFFF))
def test_a_filter_has_every_hash_up_to_its_limit(module, some, limit):
    members, bits = module.filter_of(array("Q", some), limit, 8)
    assert members == sum(number >> 48 <= limit for number in some)
    assert module.look_up(array("Q", some), limit, bits, 40) == (members, members)
    assert module.look_up(array("Q", some), limit, bytes(8), 3) == (min(3, members), 0)


TEXTS = {
    "english": [
        f"On day {n} it was -{n * 7} °C, and Zoë’s team walked {n}.5 km." for n in range(40)
    ],
    "chinese": article(1, 12, "zh"),
    "unpunctuated": [" ".join(f"word{n * n}up" for n in range(200))],
    "long": [f"Row number {n} of a very long list of rows" for n in range(400)],
}


def stored_digest(name):
    page = sign(Detector("bloom"), "http://a.test/", TEXTS[name], title="The team’s 40 days")
    return xxh3_64_hexdigest(page.record + b"".join(page.lsh_keys))


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("english", "400671bd0b1bd77d"),
        ("chinese", "3022bd6868edf600"),
        ("unpunctuated", "c250c1a4a9ba4392"),
        ("long", "bb50feac226dac86"),
    ],
)
def test_a_record_and_its_keys_are_those_that_stored_indexes_hold(name, digest):
    assert stored_digest(name) == digest


@pytest.mark.parametrize("threshold", [0.05, 0.3, 0.38, 0.7])
def test_a_comparison_that_explains_nothing_comes_to_the_same_verdict(threshold):
    detector, text = Detector("bloom", threshold), article(1, 40)
    kept, outcomes = sign(detector, "http://a.test/", text[:20]).record, set()
    for start in range(21):
        page = sign(detector, "http://b.test/", text[start : start + 20])
        full, quick = page.compare(kept), page.compare(kept, explains=False)
        assert quick.mismatch == full.mismatch
        assert quick.mismatch or quick == full
        outcomes.add(full.mismatch is None)
    assert outcomes == {True, False}
