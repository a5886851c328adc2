import pytest
from scrapy import Request, Spider

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import Codec, Fingerprinter, link_request
from distcrawl.node.download.gnutella import Revisits
from distcrawl.web.gnutella.addresses import PEERS
from distcrawl.web.gnutella.visit import STEP, Step
from distcrawl.web.seeds import read_list

URLS = ["gnutella://192.0.2.1:6346/", "gnutella://[2001:db8::1]:80/", "gnutella://peer.test:1/"]
A, B, C = "192.0.2.1:6346", "[2001:DB8:0::1]:80", "Peer.test:1"
FILES = {
    "plain.txt": f'\ufeff# Peers\r\n{A}  # near\r\n\r\n "{B}"\r\ngnutella://{C}/'.encode(),
    "wide.txt": f"{A} {B}\n{C}\n".encode("utf-16"),
    "table.csv": f"My peers;;\nseen;address;note\n12:30;{A};x\n;{B};\n;{C};\n".encode(),
    "split.csv": b"host,port,note\n192.0.2.1,6346,near\n[2001:db8::1],80,\npeer.test,1\n",
    "pasted.txt": f"{A}, {B}, {C}\n".encode(),
    "export.jsonl": "".join(f'{{"address": "{peer}"}}\n' for peer in (A, B, C)).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_seeds_are_read_as_people_save_them(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert list(read_list(str(tmp_path / name), PEERS, pytest.fail)) == URLS


def test_a_bad_seed_is_named_and_no_good_one_is_an_error():
    warnings = []
    assert list(read_list(f"192.0.2.1 {A} 2001:db8::1:80", PEERS, warnings.append)) == URLS[:1]
    assert [warning.split("'")[-2] for warning in warnings] == ["192.0.2.1", "2001:db8::1:80"]
    with pytest.raises(CrawlError, match=r"is not a peer's host:port.*such as 192"):
        list(read_list("http://a.test:80/", PEERS, pytest.fail))


@pytest.mark.parametrize("url", URLS)
def test_a_queued_peer_comes_back_as_it_went(url):
    codec = Codec(Spider("any"), Fingerprinter().fingerprint)
    request = codec.decode(codec.encode(link_request(url, 2, URLS[0])))
    assert (request.url, request.meta["depth"], request.meta["referer"]) == (url, 2, URLS[0])


def test_after_a_crash_a_peer_elsewhere_rests_as_long_as_servents_remember_a_caller():
    greeting, browse = Request(URLS[0]), Request(URLS[0], meta={STEP: Step.BROWSE})
    local = Request("gnutella://127.0.0.1:1/")
    assert [Revisits(None).inherit(each) for each in (greeting, browse, local)] == [300, 3600, 0]
    assert Revisits(2).inherit(local) == 2
