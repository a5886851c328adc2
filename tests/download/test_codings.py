import gzip
import random
import zlib

import brotli
import pytest

from distcrawl.web.codings import Fault, decode, zstd

TEXT = random.Random(1).randbytes(400_000).hex().encode()
PACKERS = [
    (b"gzip", lambda data: gzip.compress(data, 1)),
    (b"deflate", lambda data: zlib.compress(data, 1)),
    (b"deflate", lambda data: zlib.compress(data, 1, -zlib.MAX_WBITS)),
    (b"br", lambda data: brotli.compress(data, quality=1)),
    (b"zstd", zstd.compress),
]


@pytest.mark.parametrize(("coding", "pack"), PACKERS)
@pytest.mark.parametrize("text", [TEXT, bytes(3_000_000)], ids=["dense", "sparse"])
def test_a_stream_is_whole_or_cut_or_too_large(coding, pack, text):
    packed = pack(text)
    assert decode(packed, [coding], len(text)) == (text, [], None)
    assert decode(packed, [coding], len(text) - 1).fault is Fault.TOO_LARGE
    for end in (4, len(packed) // 2, -1):
        cut = decode(packed[:end], [coding], 0)
        assert cut.fault is Fault.CUT
        assert text.startswith(cut.body)


@pytest.mark.parametrize("coding", [b"gzip", b"br", b"zstd"])
def test_plain_text_under_a_coding_is_damaged_and_an_empty_body_is_not(coding):
    assert decode(b"not packed at all, as it happens", [coding], 0).fault
    assert decode(b"", [coding], 0) == (b"", [], None)


def test_codings_are_undone_from_the_last_and_identity_is_none():
    packed = brotli.compress(gzip.compress(b"one ") + gzip.compress(b"two") + b"\r\n")
    assert decode(packed, [b"other, GZIP, identity", b"br,"], 0) == (b"one two", [b"other"], None)


@pytest.mark.parametrize(("coding", "pack"), [(b"gzip", gzip.compress), (b"zstd", zstd.compress)])
def test_endless_members_or_layers_are_refused(coding, pack):
    assert decode(pack(b"x") * 1000, [coding], 0).body == b"x" * 1000
    assert decode(pack(pack(b"x") * 400_000), [coding] * 2, 0).fault is Fault.DAMAGED
    assert decode(pack(pack(pack(pack(b"x")))), [coding] * 4, 0).fault is Fault.DAMAGED


def test_gzip_is_read_whatever_its_last_bytes_say_of_its_size():
    member = gzip.compress(b"the same again ")
    assert decode(member * 2, [b"gzip"], 0) == (b"the same again " * 2, [], None)
    for size in (0, 3, 5000, 2**32 - 1):
        rest = size.to_bytes(4, "little")
        assert decode(member + rest, [b"gzip"], 0) == (b"the same again ", [], None)
    assert decode(member[:-8] + bytes(4) + member[-4:], [b"gzip"], 0).fault is Fault.DAMAGED
