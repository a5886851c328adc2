import asyncio

import pytest

from distcrawl.store.duplicates import Query, deduplicate, page_key
from distcrawl.store.redis import RedisStore
from distcrawl.store.sqlite import SqliteStore
from distcrawl.web.neardup.detector import Detector
from tests.neardup.articles import article, sign
from tests.store.samples import entry

TEXT = article(1, 20)


@pytest.fixture(params=["sqlite", "redis"])
async def stores(request, tmp_path):
    """Two nodes' ways to one store."""
    url = request.param == "redis" and request.getfixturevalue("redis_server").url
    pair = [RedisStore(url, "site") if url else SqliteStore(tmp_path / "db", "site") for _ in "ab"]
    for store in pair:
        await store.open()
    yield pair
    for store in pair:
        await store.close()


def query(site, text):
    url = f"http://{site}.test/"
    return Query(url, sign(Detector("bloom"), url, text), entry(site))


async def original_of(store, site, text):
    await deduplicate(store, [one := query(site, text)])
    return one.verdict and one.verdict.original


async def test_of_copies_that_two_nodes_offer_at_once_exactly_one_is_kept(stores):
    # A page that quotes each article makes its copies go a second round, where they race again.
    await deduplicate(stores[0], [query(f"quote{n}", article(n)[:3]) for n in range(0, 30, 2)])
    batches = [[query(f"{node}{n}", article(n % 30)) for n in range(60)] for node in "ab"]
    await asyncio.gather(*map(deduplicate, stores, batches))
    for n in range(30):
        copies = [one for batch in batches for one in batch[n::30]]
        (kept,) = [one.url for one in copies if one.verdict is None]
        assert {one.verdict.original for one in copies if one.verdict} == {kept}


async def test_no_page_is_dropped_for_one_that_was_itself_dropped(stores):
    assert await original_of(stores[0], "a", TEXT[:10]) is None
    assert await original_of(stores[0], "b", TEXT[3:13]) == "http://a.test/"
    assert await original_of(stores[0], "c", TEXT[6:16]) is None


async def test_a_page_fetched_again_is_kept_even_if_it_now_copies_another(stores):
    await deduplicate(stores[0], [query("a", TEXT), query("b", article(2))])
    assert await original_of(stores[1], "a", TEXT) is None
    assert await original_of(stores[1], "b", TEXT) is None


@pytest.mark.parametrize("new_text", [article(2), ["Please prove that you are human."]])
async def test_a_page_that_comes_back_with_another_text_frees_its_copies(stores, new_text):
    await deduplicate(stores[0], [query("a", TEXT), query("b", TEXT)])
    assert await deduplicate(stores[1], [query("a", TEXT)]) == []
    (orphan,) = await deduplicate(stores[1], [query("a", new_text)])
    assert orphan.payload == b"b"
    assert orphan.fingerprint != entry("b").fingerprint
    assert await original_of(stores[1], "b", TEXT) is None


async def test_an_index_that_lost_a_page_may_swap_the_roles_but_keeps_one(stores):
    await deduplicate(stores[0], [query("a", TEXT), query("b", TEXT)])
    await stores[0].withdraw([page_key("http://a.test/")])
    assert await original_of(stores[1], "b", TEXT) is None
    assert await original_of(stores[0], "a", TEXT) == "http://b.test/"
