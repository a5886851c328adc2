import pytest

from distcrawl.web.robots import MAX_BYTES, Rules


def allows(text, path="/x"):
    return Rules.parse(text.encode()).allows(f"http://a.test{path}")


def test_an_empty_file_allows_all():
    rules = Rules.parse(b"")
    assert (rules.allows("http://a.test/"), rules.crawl_delay, rules.sitemaps) == (True, 0.0, [])


@pytest.mark.parametrize(
    ("agent", "is_us"),
    [("DistCrawl", True), ("distcrawl/1.0", True), ("dist", False), ("distcrawl-news", False)],
)
def test_a_group_addresses_us_by_the_whole_token(agent, is_us):
    assert allows(f"User-agent: *\nDisallow: /\nUser-agent: {agent}\nDisallow:") is is_us


def test_our_groups_are_merged_and_other_records_do_not_end_them():
    text = "User-agent: distcrawl\nSitemap: /s\nHost: h\nUser-agent: b\nDisallow: /a\n"
    text += "User-agent: b\nDisallow: /b\nUser-agent: distcrawl\rDisallow: /c # comment"
    assert [allows(text, path) for path in ("/a", "/b", "/c")] == [False, True, False]


@pytest.mark.parametrize(
    ("rules", "path", "allowed"),
    [
        ("Disallow: /\nAllow: /x", "/x", True),
        ("Disallow: /x\nAllow: /x", "/x", True),
        ("Disallow: /*.pdf$", "/a.pdf", False),
        ("Disallow: /*.pdf$", "/a.pdf?b", True),
        ("Disallow: /café", "/caf%C3%A9", False),
        ("Disallow: /\nAllow: /index.html", "/", False),
        ("Disallow: /", "/robots.txt", True),
    ],
)
def test_the_longest_matching_rule_decides(rules, path, allowed):
    assert allows(f"User-agent: *\n{rules}", path) is allowed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_skipped(encoding):
    assert not Rules.parse("User-agent: *\nDisallow: /".encode(encoding)).allows("http://a.test/")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("2", 2), ("0.5", 0.5), ("86400", 86400), ("abc", 0), ("-1", 0), ("nan", 0), ("inf", 0)],
)
def test_a_crawl_delay_is_kept_unless_it_is_junk(value, seconds):
    assert Rules.parse(f"User-agent: *\nCrawl-delay: {value}".encode()).crawl_delay == seconds


def test_another_crawlers_delay_is_not_ours():
    body = b"User-agent: *\nCrawl-delay: 1\nUser-agent: slowbot\nCrawl-delay: 60"
    assert Rules.parse(body).crawl_delay == 1


def test_sitemaps_are_listed_once_and_as_written():
    body = b"Sitemap: http://a.test/S.xml\nUser-agent: b\nsitemap:/s\nSitemap: /s\nSitemap:"
    assert Rules.parse(body).sitemaps == ["http://a.test/S.xml", "/s"]


def test_rules_count_up_to_the_size_limit_but_not_one_cut_short():
    start, end = "User-agent: *\n#", "\nDisallow: /x\nAllow: /x"
    text = start + "." * (MAX_BYTES - len(start + end)) + end + "-public\n"
    assert not allows(text, "/x-private")
