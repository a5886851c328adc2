import gzip
import zlib
from base64 import b32encode
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.cli.demo import gnutella as wire
from distcrawl.web.gnutella import browse as browsing
from distcrawl.web.gnutella.addresses import read_address
from distcrawl.web.gnutella.hits import (
    HEADER,
    RESULT_START,
    file_name,
    read_hit,
    take_message,
    undo_cobs,
)
from distcrawl.web.gnutella.visit import LONGEST_ANSWER, HandshakeReader, peer_from
from distcrawl.web.http import ResponseReader
from tests.gnutella import fuzz
from tests.gnutella.reading import browse, by_name, recordings, shake

HANDSHAKES, LISTINGS = recordings("handshake"), recordings("browse")
PACKETS = wire.head("HTTP/1.1 200 OK", {"Content-Type": browsing.PACKETS})
HTML = wire.head("HTTP/1.1 200 OK", {"Content-Type": "text/html; charset=ISO-8859-1"})
SHA1 = "A" * 31 + "B"
FILE = {"name": "a.txt", "size": 5, "sha1": SHA1}

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def coded(coding, body):
    headers = {"Content-Type": browsing.PACKETS, "Content-Encoding": coding}
    return wire.head("HTTP/1.1 200 OK", headers) + body


def result(area, name=b"a", size=5):
    hit = wire.query_hit([RESULT_START.pack(0, size) + name + b"\0" + area + b"\0"])
    [file] = read_hit(hit[HEADER.size :])
    return file


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize("name", HANDSHAKES)
def test_a_recorded_handshake_gives_its_expected_value(name, size):
    data, expected = HANDSHAKES[name]
    answer, error = shake(data, size)
    assert (error, answer.code, answer.role) == (None, expected["status"], expected["role"])
    assert (answer.version, answer.is_whole) == (expected.get("version", "0.6"), True)
    assert answer.agent == expected.get("user_agent", answer.agent)
    assert sorted(answer.hints) == sorted(expected["try_ultrapeers"])
    for field in ("peers", "leaves"):
        found = getattr(answer, field)
        assert (found and sorted(found)) == (expected[field] and sorted(expected[field]))


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize("name", LISTINGS)
def test_a_recorded_listing_gives_its_expected_value(name, size):
    data, expected = LISTINGS[name]
    code, files, error = browse(data, size)
    true = expected["files"]
    if expected["format"] == "html":  # Larger sizes are rounded there, so they are left out.
        true = [file | {"size": file["size"] if file["size"] < 1024 else None} for file in true]
    assert (code, by_name(files), error) == (expected["status"], by_name(true), None)


@pytest.mark.parametrize("name", [name for name in LISTINGS if "vendor" in LISTINGS[name][1]])
def test_recorded_query_hits_give_their_messages(name):
    (data, expected), http = LISTINGS[name], ResponseReader()
    http.feed(data)
    body = b"".join(http.chunks)
    buffer = bytearray(zlib.decompress(body, 47) if expected["content_encoding"] else body)
    hits = [read_hit(payload) for _, payload in iter(lambda: take_message(buffer), None)]
    assert (len(hits), sum(map(len, hits))) == (expected["messages"], len(expected["files"]))


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("limewire_593.bin", "answered"),
        ("handshake_200_no_lists.bin", "answered"),
        ("handshake_204_shielded_leaf.bin", "refused"),
        ("gnutella_04_ok.bin", "0.4 only"),
    ],
)
def test_lists_count_under_any_code(name, status):
    assert peer_from("192.0.2.1:1", shake(HANDSHAKES[name][0])[0])["status"] == status


@pytest.mark.parametrize(
    ("entry", "address"),
    [
        ("192.0.2.1", "192.0.2.1:6346"),
        ("192.0.2.1:0080", "192.0.2.1:80"),
        ("[::FFFF:192.0.2.1]:1", "192.0.2.1:1"),
        ("[2001:DB8:0:0::1]:65535", "[2001:db8::1]:65535"),
        *((bad, None) for bad in ("192.0.2:1", "192.0.2.1:0", "192.0.2.1:65536", "0.0.0.0:1")),
        *((bad, None) for bad in ("224.0.0.1:1", "a.test:1", "[fe80::1%eth0]:1", "0177.0.0.1:1")),
    ],
)
def test_an_address_has_one_spelling_or_none(entry, address):
    assert read_address(entry) == address


@seeded
@given(st.lists(st.integers(0, 260), min_size=4, max_size=4), st.integers(0, 66_000))
def test_any_ipv4_address_is_taken_if_one_could_listen_there(octets, port):
    entry = f"{'.'.join(map(str, octets))}:{port}"
    is_unicast = max(octets) in range(1, 256) and octets[0] not in range(224, 240)
    assert read_address(entry) == (entry if is_unicast and 0 < port < 65536 else None)


addresses = st.builds(
    lambda ip, port: f"{ip}:{port}",
    st.ip_addresses(network="10.0.0.0/8") | st.ip_addresses(network="fd00::/8").map("[{}]".format),
    st.integers(1, 65535),
)


@seeded
@given(
    st.lists(addresses, unique=True),
    st.sampled_from([",", ", ", ",\r\n\t", ",\r\nPEERS:", ",junk,", " 2005-01-01T10:00Z,"]),
    st.sampled_from(["\r\n", "\n"]),
    st.binary(),
    st.integers(1, 50),
)
def test_a_list_is_read_however_it_is_written_and_cut(peers, separator, line_end, after, size):
    head = wire.head("GNUTELLA/0.7 200 OK", {"peers": separator.join(peers) + ","})
    answer, error = shake(head.replace(b"\r\n", line_end.encode()) + after, size)
    assert (answer.peers, answer.leaves, error) == (peers, None, None)
    assert all(ip_address(peer.rpartition(":")[0].strip("[]")) for peer in answer.peers)


def test_an_answer_that_is_cut_short_keeps_its_whole_lines_only():
    answer, _ = shake(b"GNUTELLA/0.6 200 OK\r\nPeers: 10.0.0.1:6346\r\nLeaves: 10.0.0.2:63")
    assert (answer.peers, answer.leaves, answer.is_whole) == (["10.0.0.1:6346"], None, False)
    assert answer.role is None


@pytest.mark.parametrize("size", [None, 1])
def test_a_first_line_counts_without_its_line_end(size):
    assert shake(b"GNUTELLA/0.6 503 Full", size)[0][1:3] == (503, "Full")
    assert shake(b"GNUTELLA OK", size)[0].version == "0.4"
    assert shake(b"GNUTELLA/0.6 50", size) == (None, "closed the connection in its first line")


def test_a_blank_continuation_line_does_not_end_the_answer():
    answer, _ = shake(b"GNUTELLA/0.6 200 OK\r\nPeers: 10.0.0.1,\r\n \r\nLeaves: 10.0.0.2\r\n\r\n")
    assert (answer.leaves, answer.role) == (["10.0.0.2:6346"], "ultrapeer")


def test_another_protocol_is_told_by_its_first_byte_and_an_endless_answer_by_its_length():
    with pytest.raises(browsing.ProtocolError, match="does not start"):
        HandshakeReader().feed(b"S")
    assert "longer than" in shake(b"GNUTELLA/0.6 200 OK\r\n" + b"a" * LONGEST_ANSWER, 5000)[1]


files = st.fixed_dictionaries(
    {
        "name": st.text(st.characters(min_codepoint=1, codec="utf-8")).map(file_name),
        "size": st.integers(0, 2**63 - 1) | st.sampled_from([2**31, 2**32 - 1, 0x1C00001C00]),
        "sha1": st.none() | st.binary(min_size=20, max_size=20).map(b32encode).map(bytes.decode),
    }
)
CODINGS = [
    ("identity", bytes),
    ("deflate", zlib.compress),
    ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ("gzip", gzip.compress),
]


@seeded
@given(
    st.lists(files, max_size=25), st.sampled_from(CODINGS), st.integers(0, 99), st.integers(1, 99)
)
def test_a_library_is_read_however_it_is_coded_and_cut(library, coding, chunk, size):
    pong = HEADER.pack(bytes(16), 0x01, 1, 0, 14) + bytes(14)
    name, body = coding[0], coding[1](pong + wire.query_hits(library))
    if chunk:
        name, body = f"{name}\r\nTransfer-Encoding: chunked", wire.chunked(body, chunk)
    assert browse(coded(name, body), size) == (200, library, None)


def test_extensions_are_walked_and_not_split():
    large = bytes.fromhex("c3 c2 4c 46 46 02 05 02 1c 02 01")
    urn = b"URN:bitprint:" + SHA1.lower().encode() + b"." + b"C" * 39
    found = result(
        b"\xc3\xa9 128 kbps\x1c" + large + b"\x1c" + urn + b"\x1c", b"caf\xe9", 2**32 - 1
    )
    assert found == {"name": "café", "size": 4296802309, "sha1": SHA1}
    assert result(b"", size=2**32 - 1)["size"] is None
    assert undo_cobs(b"\xff" + b"a" * 254 + b"\x02b\x01") == b"a" * 254 + b"b\0"


def test_an_extension_may_be_both_deflated_and_in_cobs():
    runs = zlib.compress(b"\x02" + bytes(19) + b"\x01" + bytes(24)).split(b"\0")
    data = b"".join(bytes([len(run) + 1]) + run for run in runs)
    assert result(b"\xc3\xe1H" + bytes([0x40 | len(data)]) + data)["sha1"] == SHA1


def test_html_gives_files_and_no_other_links():
    page = (
        f'<a href="/">Home</a><A HREF=http://10.0.0.1:1/get/7/caf%C3%A9.ogg>café.ogg</A> (3 MB)'
        f'<a href="magnet:?xt=urn%3Asha1%3A{SHA1}&amp;dn=a.txt&amp;xl=5">magnet</a>'
    )
    by_index = {"name": "café.ogg", "size": None, "sha1": None}
    assert browse(HTML + page.encode("latin-1")) == (200, [by_index, FILE], None)


def test_html_gives_each_file_once_though_two_have_one_name():
    page = (
        '<a href="/get/1/a.txt">a.txt</a> <a href="/get/2/a.txt">a.txt</a>'
        f'<a href="/uri-res/N2R?urn:sha1:{SHA1}">a.txt</a> [5 bytes]'
        f'<a href="magnet:?xt=urn:sha1:{SHA1}&dn=a.txt">magnet</a>'
    )
    unhashed = {"name": "a.txt", "size": None, "sha1": None}
    assert browse(HTML + page.encode()) == (200, [unhashed, unhashed, FILE], None)


HIT = wire.query_hits([FILE])
LIES = {
    "announces 4,294,967,295": PACKETS + HIT + HEADER.pack(bytes(16), 0x81, 1, 0, 2**32 - 1),
    "fewer results": PACKETS + HIT[:23] + b"\x09" + HIT[24:] + HIT,
    "cut short": PACKETS + HIT + HIT[:-1],
    "was cut short": coded("deflate", zlib.compress(HIT)[:-1]),
    "longer than 50,000": coded("gzip", gzip.compress(HIT + bytes(10_000_000))),
    "not valid HTTP": coded(
        "identity\r\nTransfer-Encoding: chunked", wire.chunked(HIT)[:-5] + b"x"
    ),
}


@pytest.mark.parametrize("problem", LIES)
def test_an_error_is_reported_and_the_files_beside_it_are_kept(problem):
    _, found, error = browse(LIES[problem], longest_body=50_000)
    assert found == [FILE]
    assert problem in error


def test_what_would_be_read_over_and_over_is_not():
    nested = b"<svg>" + b"<a href=/get/1/a>" * 1000 + b"a" * 50_000
    assert browse(HTML + nested) == (200, [], "the page has links inside links")
    large = b"\xc3\x82LF\x41\x07"
    assert result(b"\xc3\xb0\x1c" * 2 + large)["size"] == 7
    assert result(b"\xc3\xb0\x1c" * 3 + large)["size"] == 5


def test_bytes_and_messages_that_list_nothing_come_to_an_end():
    padded = coded("deflate", zlib.compress(HIT) + bytes(400_000))
    assert browse(padded, 1024, longest_body=999)[1:] == (
        [FILE],
        "the list is longer than 999 bytes",
    )
    bomb = coded("deflate", zlib.compress(HIT + bytes(10**6)))
    assert browse(bomb) == (200, [FILE], "more than 10,000 messages list no file")


def test_a_list_ends_at_the_most_files(monkeypatch):
    monkeypatch.setattr(browsing, "MOST_FILES", 25)
    assert browse(PACKETS + HIT * 30) == (200, [FILE] * 25, "the list has more than 25 files")


def test_damaged_recordings_give_a_value_or_a_protocol_error():
    for seed in range(600):
        fuzz.check(seed)
