import pytest

from distcrawl.web.http import LONGEST_HEAD, HttpError, IncompleteBody, ResponseReader

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n"


def read(data, step, **options):
    reader = ResponseReader(**options)
    for start in range(0, len(data), step):
        if not reader.is_complete:
            reader.feed(data[start : start + step])
    reader.end_of_stream()
    return reader


@pytest.mark.parametrize("step", [1, 10_000])
@pytest.mark.parametrize(
    "data",
    [
        OK + b"Content-Length: 5\r\n\r\nhello",
        OK + b"Content-Length: 5\r\n\r\nhello and more",
        OK + b"Content-Length: 5\r\ncontent-length: 5\r\n\r\nhello",
        OK + b"\r\nhello",
        OK + CHUNKS + b"\r\n",
        OK + CHUNKS + b"Trailer: 1\r\n\r\n",
        OK + b"Content-Length: 99\r\n" + CHUNKS + b"\r\n",
        OK + b"no colon here\r\nBad Name: 1\r\nContent-Length: 5\r\n\r\nhello",
        OK + b"Folded: a\r\n b\r\nName: caf\xe9\x01\r\nContent-Length: 5 \r\n\r\nhello",
        OK + b"Content-Length: 5, 5\r\n\r\nhello and more",
        OK + b"Content-Length : 005\r\n\r\nhello and more",
        OK + b"Content-Length: five\r\n\r\nhello",
        OK + b"Transfer-Encoding: identity\r\nContent-Length: 5\r\n\r\nhello and more",
        OK + b"Transfer-Encoding: identity, Chunked\r\n" + CHUNKS + b"\r\n",
        OK + b"Name: a\0b\rc\r\r\nContent-Length: 5\r\r\n\r\r\nhello and more",
        OK + b" Indented: 1\r\nContent-Length: 5\r\n\r\nhello and more",
        b"http/1.1 \t200  Fine\r\nContent-Length: 5\r\n\r\nhello and more",
        b"\xef\xbb\xbfHTTP/2 200\r\nContent-Length: 5\r\n\r\nhello and more",
        b"HTTP/1.1 100 Continue\n\n" * 2 + OK + b"junk\r\nContent-Length: 5\r\n\r\nhello and more",
        b"HTTP/1.0 200\nContent-Length: 5\n\nhello",
        b"\r\n" + OK + b"Content-Length: 5\r\n\r\nhello",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + b"Content-Length: 5\r\n\r\nhello",
    ],
)
def test_a_response_that_a_browser_reads_is_read(data, step):
    reader = read(data, step)
    assert (reader.status, b"".join(reader.chunks)) == (200, b"hello")
    assert not {b"Link", b"Trailer"} & dict(reader.headers).keys()


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (OK + b"Content-Length: 6\r\n\r\nhello", IncompleteBody),
        (OK + CHUNKS[:-4], IncompleteBody),
        (OK + b"Content-Length: 5\r\nContent-Length: 6\r\n\r\nhello", HttpError),
        (OK + b"Name: " + b"x" * 2 * LONGEST_HEAD + b"\r\n\r\n", HttpError),
        (OK, HttpError),
        (b"HTTP/1.1 103 Hints\r\n\r\n" * 20_000 + OK + b"\r\n", HttpError),
    ],
    ids=["short", "short chunks", "two lengths", "endless head", "no end of head", "hints"],
)
def test_a_response_that_cannot_be_trusted_is_an_error(data, error):
    with pytest.raises(HttpError) as raised:
        read(data, 10_000)
    assert raised.type is error


@pytest.mark.parametrize(
    ("rest", "reusable"),
    [
        (b"Content-Length: 1\r\n\r\na", True),
        (b"Content-Length: 1\r\nConnection: close\r\n\r\na", False),
        (b"Content-Length: 1\r\n\r\nab", False),
        (b"Content-Length: 1\r\n\r\na" + OK + b"Content-Length: 1\r\n\r\nb", False),
        (b"\r\na", False),
    ],
)
def test_only_a_cleanly_ended_connection_is_used_again(rest, reusable):
    reader = read(OK + rest, 10_000)
    assert (reader.chunks, reader.is_reusable) == ([b"a"], reusable)


def test_the_answer_to_head_ends_with_its_headers():
    assert read(OK + b"Content-Length: 5\r\n\r\n", 1, has_body=False).is_complete


def test_a_reset_cuts_a_body_that_has_no_announced_end():
    reader = ResponseReader()
    reader.feed(OK + b"\r\nhel")
    with pytest.raises(IncompleteBody):
        reader.end_of_stream(is_reset=True)
