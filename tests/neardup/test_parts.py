import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web.neardup.detector import Detector
from distcrawl.web.neardup.hashes import hashed
from distcrawl.web.neardup.signatures import (
    BloomFilter,
    DocumentFrequencies,
    feature_strings,
)
from distcrawl.web.neardup.tree import Templates, clause_lines, split_clauses, terms
from tests.neardup.articles import sign


def hashes(start, end):
    return hashed([b"%d" % number for number in range(start, end)])


def test_clauses_end_at_punctuation_of_either_width_and_short_ones_are_left_out():
    texts = ["Well, it's “ＯＮＬＹ” the first clause. Yes!", "今天天气很好，我们去公园散步。好"]
    assert [
        [clause.decode() for clause in text] for text in split_clauses(clause_lines(texts))
    ] == [
        ["its only the first clause"],
        ["今天天气很好", "我们去公园散步"],
    ]


def test_a_chinese_feature_string_is_the_first_character_and_the_last_two():
    assert feature_strings(["我们去公园散步".encode()]) == ["我散步".encode()]


def test_terms_are_words_and_pairs_of_ideographs():
    assert b" ".join(terms("用python写爬虫 now".encode())).decode() == "用 python 写爬 爬虫 虫 now"


@pytest.mark.parametrize("size", [40, 128, 5000])
@pytest.mark.parametrize("shared", [0, 0.5, 0.8, 1])
def test_a_filter_estimates_jaccard_similarity_at_any_size(size, shared):
    start = round(size * (1 - shared))
    estimate = BloomFilter.of(hashes(0, size), 128).similarity(hashes(start, start + size))
    # A sample of 128 has a standard error of about 0.05.
    assert estimate == pytest.approx(shared / (2 - shared), abs=0.15 * (shared < 1))


def test_templates_forget_blocks_that_no_page_shows_any_more_and_keep_the_rest():
    templates = Templates(generation=50)
    for number in range(200):
        blocks = ["always", f"page {number}", *["at first"] * (number < 5)]
        templates.learn(f"http://a.test/{number}", blocks)
    assert templates.find("a.test", ["always", "at first", "page 199"]) == {"always"}
    assert templates.find("b.test", ["always"]) == set()


def test_a_second_fetch_makes_no_template():
    templates = Templates()
    for _ in range(3):
        templates.learn("http://a.test/", ["its own"])
    assert templates.find("a.test", ["its own"]) == set()


def test_document_frequencies_are_bounded_and_still_know_common_terms():
    frequencies = DocumentFrequencies(most=50)
    for number in range(500):
        weights = frequencies.weigh({b"the": 1, b"%d" % number: 1})
        assert len(frequencies._counts) <= 50
    assert weights[b"the"] < weights[b"499"] / 10


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.text(min_size=30), max_size=12), st.sampled_from(["bloom", "keywords"]))
def test_any_text_with_a_clause_is_wholly_like_itself(paragraphs, algorithm):
    page = sign(Detector(algorithm), "http://a.test/", paragraphs)
    assert page.compare(page.record).similarity == 1
    if page.tree.clauses:
        assert set(page.signature.compare(page.signature.sketch()).values()) == {1}


def test_a_long_run_of_combining_marks_is_normalised_in_linear_time():
    started = time.process_time()
    assert split_clauses(clause_lines(["a clause of some words" + "\u0301\u0316" * 50_000]))[0]
    assert time.process_time() - started < 2
