"""Feeds the parsers damaged recordings: `python -m tests.gnutella.fuzz [CPU_SECONDS] [SEED]`.

A finding is any exception but ProtocolError, a result that depends on how the bytes were cut, or
a result that a record could not hold. The test suite runs a few hundred of the same cases.
"""

import itertools
import random
import sys
import time
import traceback

import msgpack
import orjson

from distcrawl.cli.demo import gnutella as wire
from distcrawl.web.gnutella.addresses import read_address
from distcrawl.web.http import ResponseReader
from tests.gnutella.reading import browse, recordings, shake

TOKENS = (
    *(b"\0", b"\x1c", b"\xc3", b"\xff" * 4, b"\r\n", b"\n", b"\r\n\r\n", b"\r", b" ", b"\t", b","),
    *(b":", b"[", b"]", b"%", b"::ffff:", b"9" * 5000, b"-1", b"\xed\xa0\x80", b"&#xD800;"),
    *(b"\x82LF\x48", b"\xe2LF\x44", b"\x81H\x55\x01", b"\x816\x50", b"urn:bitprint:", b"<a href>"),
    *(b"\r\nContent-Length: ", b"\r\nContent-Encoding: gzip", b"\r\nTransfer-Encoding: chunked"),
    *(b"\r\nX-Try: ", b"HTTP/1.1 100 Continue\r\n\r\n", b"<a href='magnet:?xl=", b"\xff\xfe"),
    *(b"; charset=utf-7", b"; charset=idna", b"<meta charset=unicode_escape>", b"\\ud800"),
)


def _samples():
    """A listing comes once more with no coding, so that damage reaches what is inside."""
    samples = [(shake, data) for data, _ in recordings("handshake").values()]
    for data, values in recordings("browse").values():
        if len(data) < 5000:
            samples.append((browse, data))
        if values["files"] and not values["content_encoding"]:
            http = ResponseReader()
            http.feed(data)
            kind = dict(http.headers)[b"Content-Type"].decode().partition(";")[0]
            head = wire.head("HTTP/1.1 200 OK", {"Content-Type": kind})
            samples += [(browse, head + b"".join(http.chunks)[:2500])] * 3
    return samples


SAMPLES = _samples()


def damaged(chance, sample):
    data = bytearray(sample)
    for _ in range(chance.choice((1, 1, 2, 3, 8))):
        place = chance.randrange(len(data) + 1)
        if chance.random() < 0.2:  # The end of a line is where a header may change its meaning.
            place = max(data.find(b"\r\n", place), 0)
        other = chance.choice(SAMPLES)[1]
        start = chance.randrange(len(other))
        new = chance.choice(
            (b"", chance.randbytes(1), chance.choice(TOKENS), other[start : start + 40])
        )
        data[place : place + chance.choice((0, 0, len(new), len(new), 1, 30, 10_000))] = new
    return bytes(data)


def check(seed):
    chance = random.Random(seed)
    parse, sample = chance.choice(SAMPLES)
    data = damaged(chance, sample)
    *whole, error = parse(data)
    *in_pieces, other_error = parse(data, chance.choice((3, 17, 200)))
    assert bool(error) == bool(other_error), (error, other_error)
    assert error or whole == in_pieces
    plain = [list(part) if isinstance(part, tuple) else part for part in (*whole, error)]
    assert msgpack.unpackb(msgpack.packb(plain)) == orjson.loads(orjson.dumps(plain))
    if parse is shake and (answer := whole[0]):
        for address in (*(answer.peers or ()), *(answer.leaves or ()), *answer.hints):
            assert read_address(address) == address


def main(seconds=180, first_seed=0):
    findings = set()
    for seed in itertools.count(first_seed):
        if time.process_time() > seconds:
            break
        try:
            check(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error), place.filename, place.lineno)) not in findings:
                findings.add(kind)
                print(f"seed {seed}: {error!r:.200} at {place.filename}:{place.lineno}", flush=True)
    print(f"{seed - first_seed:,} cases, {len(findings)} kinds of finding")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
