import gzip
import json

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.web.seeds import MAX_WARNINGS, read_seeds
from distcrawl.web.urls import Normaliser

A, B = "http://a.test/", "http://xn--bcher-kva.test/x?y=1,2"


def read(source):
    warnings = []
    return list(read_seeds(str(source), Normaliser(), warnings.append)), warnings


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.txt", "# Mine\r\n\r\n  HTTP://A.test  # first\r\nhttp://bücher.test/x?y=1,2#z"),
        ("s.txt", f"{A} {B}\r"),
        ("s.txt", f"Name\tURL\nA\t{A}\nB\t{B}\n"),
        ("s.csv", f'url\n"{A}"\n{B}\n'),
        ("s.csv", f'{A},First\n"{B}",Second\n'),
        ("s.csv", f"My sites;;\n;;\nName;Mail;Where\nJ.Smith;j@a.test;{A}\n3.14;k@a.test;{B}\n"),
        ("s.csv", f'#,referer,URL,note\n1,{B[:-2]},{A},"two\nlines"\n2,{A},"{B}",\n'),
        ("s.csv", f"sep=|\nrank|site\n1|{A}\n2|{B}\n"),
        ("s.json", f'["{A}", "{B}"]'),
        ("s.txt", f'\n[\r\n  "{A}",\r\n  "{B}",\r\n]\r\n'),
        ("s.json", json.dumps([{"url": A, "see": ["http://b.test/"]}, {"URL": B}], indent=2)),
        ("s.json", json.dumps([{"n": 1, "url": A}, B])),
        ("s.json", f'```json\n// Mine\n["{A}", // First\n"{B}"]\n```\n'),
        ("s.jsonl", f'{{"url": "{A}", "n": NaN}}\n\n{{"URL": " {B}"}}\n'),
    ],
)
def test_seeds_as_people_save_them_give_the_clean_list(tmp_path, name, text, encoding):
    assert read(saved(tmp_path, name, text.encode(encoding))) == ([A, B], [])


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("example.com", "https://example.com/"),
        ("例え.中国/a", "https://xn--r8jz45g.xn--fiqs8s/a"),
        ("a.test:443", "https://a.test/"),
        ("a.test:8080/x", "http://a.test:8080/x"),
        ("localhost", "http://localhost/"),
        ("127.0.0.1", "http://127.0.0.1/"),
        ("[::1]:81", "http://[::1]:81/"),
    ],
)
def test_a_bare_host_gets_the_likely_scheme(typed, url):
    assert read(typed) == ([url], [])


def test_many_urls_may_be_given_in_place_of_a_file():
    assert read(f"{A}\n{B} " * 500) == ([A, B] * 500, [])


@pytest.mark.parametrize("bad", ["not a url", "hello", "ftp://x/", "a@a.test", "12", "notes.txt"])
def test_a_bad_line_among_good_ones_gets_a_warning_with_its_number(tmp_path, bad):
    urls, (warning,) = read(saved(tmp_path, "s.txt", f"\n{bad}\n{A}\n"))
    assert urls == [A]
    assert "line 2" in warning and bad in warning


def test_a_bad_member_of_an_array_gets_a_warning_with_its_line(tmp_path):
    urls, (warning,) = read(saved(tmp_path, "s.json", json.dumps([{"url": A}, 7, B], indent=1)))
    assert urls == [A, B]
    assert "line 5" in warning


def test_a_list_that_starts_with_an_ipv6_address_is_no_array(tmp_path):
    assert read(saved(tmp_path, "s.txt", f"[::1]:81\n{A}")) == (["http://[::1]:81/", A], [])


def test_warnings_are_capped_and_the_rest_counted(tmp_path):
    _, warnings = read(saved(tmp_path, "s.csv", f"name,url\na,{A}\n" + "b,none\n" * 50))
    assert len(warnings) == MAX_WARNINGS + 1
    assert "line 3" in warnings[0] and f"{50 - MAX_WARNINGS} more" in warnings[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"# nothing\n", "empty"),
        (b"hello\nworld\n", "no URL"),
        (b'{"address": "http://a.test/"}\n', "no URL"),
        (b"[]", "empty"),
        (b'[{"address": "http://a.test/"}]', "no URL"),
        (b"['http://a.test/']", "not valid JSON.*line 1 column 2"),
        (b'["http://a.test/",\n"http://b.', "not valid JSON.*line 2"),
        (b'["http://a.test/",\n', "cut short"),
        (b"PK\x03\x04\x14\x00\x06\x00\nhttp://a.test/\n", "not a text file"),
        (gzip.compress(A.encode(), mtime=0), "not a text file"),
    ],
)
def test_a_file_with_no_seeds_gives_one_error_and_no_warning(tmp_path, content, cause):
    source = str(saved(tmp_path, "s.txt", content))
    with pytest.raises(CrawlError, match=cause):
        list(read_seeds(source, Normaliser(), pytest.fail))


@pytest.mark.parametrize(
    "source", ["sedes.txt", "seeds", "lists/seeds.csv", "seeds.zip", "/no/such"]
)
def test_a_missing_file_is_not_taken_for_a_host(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CrawlError, match="no file"):
        read(source)


def test_a_folder_is_named_as_such(tmp_path):
    with pytest.raises(CrawlError, match="is a folder"):
        read(tmp_path)


def test_an_unclosed_quote_does_not_lose_rows_in_silence(tmp_path):
    with pytest.raises(CrawlError, match="Line 3"):
        read(saved(tmp_path, "s.csv", f'url,name\n{A},a\n{A}b,"b\n{A}c,c\n'))


def test_seeds_come_before_the_file_is_read_to_its_end(tmp_path):
    path = saved(tmp_path, "s.txt", f"{A}\n" * 100_000)
    seeds = read_seeds(str(path), Normaliser(), pytest.fail)
    assert next(seeds) == A
    path.write_bytes(path.read_bytes() + B.encode())
    assert list(seeds)[-1] == B
