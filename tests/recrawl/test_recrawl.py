import json
import random
import re
import signal

import pytest

from tests.nodes import distcrawl, export, exported_urls
from tests.sites import Answer, page, redirect

DATE = "Wed, 01 Jan 2025 00:00:00 GMT"


def tagged(body, tag):
    def answer(visit):
        if visit.headers.get("If-None-Match") == tag:
            return Answer(status=304)
        return Answer(body, headers={"ETag": tag})

    return answer


def dated(visit):
    if visit.headers.get("If-Modified-Since") == DATE:
        return Answer(status=304)
    return Answer(page(text="Dated."), headers={"Last-Modified": DATE})


def article(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghilmnoprstu", k=6)) for _ in range(400)]
    sentences = [" ".join(words[at : at + 10]) + "." for at in range(0, 400, 10)]
    paragraphs = [" ".join(sentences[at : at + 5]) for at in range(0, 40, 5)]
    return page(title=f"Article {seed}", text="</p><p>".join(paragraphs))


def recrawl(*arguments):
    result = distcrawl("recrawl", *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def path_of(record):
    return "/" + record["url"].split("/", 3)[3]


def by_path(records, field):
    return {path_of(record): record[field] for record in records}


def changes(*folders):
    return by_path(map(json.loads, recrawl(*folders, "--list").splitlines()), "change")


def fetched(site):
    """Since the last call."""
    paths = sorted(path for path in site.paths() if path != "/robots.txt")
    site.visits.clear()
    return paths


def test_a_recrawl_tells_new_changed_unchanged_and_gone_and_export_gives_the_newest(nodes, serve):
    routes = {
        "/tag": tagged(page(text="Tagged."), '"1"'),
        "/date": dated,
        "/nonce": lambda visit: page(text="Plain.") + f"<!-- {visit.arrived} -->",
        "/edit": tagged(page(text="Old."), '"1"'),
        "/lost": page(text="Lost."),
        "/moved": tagged(page(text="Moved."), '"1"'),
        "/hidden": page(text="Hidden."),
        "/down": page(text="Down."),
    }
    site = serve({"/": page(*routes)} | routes)
    job = nodes.crawl(seeds=[site.url()]).job
    before = export(job)
    site.routes |= {
        "/edit": tagged(page("/new", text="Edited."), '"2"'),
        "/new": page(text="New."),
        "/lost": Answer(status=410),
        "/moved": redirect("/target", 301),
        "/target": tagged(page(text="Target."), '"1"'),
        "/hidden": Answer(page(), headers={"X-Robots-Tag": "noindex"}),
        "/down": Answer(status=500),
    }
    site.visits.clear()
    assert "9 of 9 URLs are queued again" in recrawl(job)
    assert f"distcrawl crawl site -s JOBDIR={job}" in recrawl(job)
    output = nodes.crawl(RETRY_TIMES=1).output
    conditional = {v.path for v in site.visits if any(h.startswith("If-") for h in v.headers)}
    assert conditional == {"/tag", "/date", "/edit", "/moved"}
    assert fetched(site) == sorted(["/", *routes, "/down", "/new", "/target"])
    counts = "2 new, 1 changed, 4 unchanged, 3 gone, 1 unchecked"
    assert counts in output
    assert "8 pages, 0 duplicates, 0 failed" in output
    assert recrawl(job, "--report") == f"Recrawl 1: {counts}.\n"
    after = export(job)
    kept = {"/", "/tag", "/date", "/nonce", "/down"}
    assert {path_of(record) for record in after if record in before} == kept
    texts = by_path((record for record in after if record not in before), "text")
    assert {path: text.split(".")[0] for path, text in texts.items()} == {
        "/edit": "Edited",
        "/new": "New",
        "/target": "Target",
    }
    assert all(record.keys() == before[0].keys() for record in after)
    assert by_path(export(job, "--gone"), "reason") == {
        "/lost": "HTTP 410",
        "/moved": "redirects to /target",
        "/hidden": "noindex",
    }

    site.routes |= {"/lost": routes["/lost"], "/down": routes["/down"]}
    assert "0 of 11" in recrawl(job, "--older-than", "1d", "--match", "edit")
    assert "1 of 11" in recrawl(job, "--older-than", "1d")  # The page that was not checked.
    result = distcrawl("recrawl", job, "--older-than", "0s", "--match", "lost|edit|hid", "--run")
    assert result.returncode == 0, result.stderr
    assert changes(job) == {"/down": "unchanged", "/edit": "unchanged", "/lost": "new"}
    assert site.url("/lost") in exported_urls(job)


@pytest.mark.parametrize("limit", ["max_pages", "max_pages_per_host"])
def test_a_crawl_at_its_budget_is_recrawled_and_stays_within_it(nodes, serve, limit):
    site = serve({"/": page(*(f"/{n}" for n in range(6))), "*": page()})
    job = nodes.crawl(seeds=[site.url()], **{limit: 3}).job
    first = fetched(site)
    site.routes["/0"] = page("/new")
    recrawl(job)
    assert "0 new, 1 changed, 2 unchanged" in nodes.crawl().output
    assert fetched(site) == first
    assert "8 pages" in nodes.crawl(**{limit: 20}).output
    assert len(fetched(site)) == 5


def test_new_links_are_followed_from_the_least_depth_and_remembered_at_the_edge(nodes, serve):
    site = serve({"/": page("/a"), "*": page()})
    job = nodes.crawl(seeds=[site.url()], max_depth=1).job
    site.routes |= {"/": page("/a", "/b"), "/a": page("/deep")}
    site.visits.clear()
    recrawl(job)
    nodes.crawl()
    assert fetched(site) == ["/", "/a", "/b"]
    nodes.crawl(max_depth=2)
    assert fetched(site) == ["/deep"]


def test_a_page_that_only_a_sitemap_lists_is_found_and_the_sitemap_is_no_page(nodes, serve):
    def sitemap(*paths):
        urls = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in paths)
        return Answer(f"<urlset>{urls}</urlset>", headers={"Content-Type": "application/xml"})

    site = serve({"*": page()})
    site.routes |= {"/robots.txt": f"Sitemap: {site.url('/map')}", "/map": sitemap("/old")}
    job = nodes.crawl(seeds=[site.url()]).job
    site.routes["/map"] = sitemap("/old", "/new")
    recrawl(job)
    assert "3 pages" in nodes.crawl().output
    assert changes(job) == {"/": "unchanged", "/old": "unchanged", "/new": "new"}


def test_no_page_stays_a_duplicate_of_itself_or_of_a_text_that_is_gone(nodes, serve):
    routes = {
        "/edited": article(1),
        "/moves": article(2),
        "/removed": article(3),
        "/rewritten": article(4),
        "/copies": article(5),
        "/copy-of-removed": tagged(article(3), '"3"'),
        "/copy-of-rewritten": tagged(article(4), '"4"'),
    }
    site = serve({"/": page(*routes)} | routes)
    job = nodes.crawl(seeds=[site.url()]).job
    assert sorted(map(path_of, export(job, "--duplicates"))) == list(routes)[-2:]
    site.routes |= {
        "/edited": article(1) + "<p>And one more sentence.</p>",
        "/moves": redirect("/moved", 301),
        "/moved": article(2),
        "/removed": Answer(status=404),
        "/rewritten": article(6),
        "/copies": article(6),
    }
    recrawl(job)
    assert "6 pages, 1 duplicate," in nodes.crawl().output  # As `export` lists them.
    assert by_path(export(job, "--duplicates"), "duplicate_of") in (
        {"/copies": site.url("/rewritten")},
        {"/rewritten": site.url("/copies")},
    )
    pages = set(map(path_of, export(job))) - {"/copies", "/rewritten"}
    assert pages == {"/", "/edited", "/moved", "/copy-of-removed", "/copy-of-rewritten"}


def test_a_redirect_that_only_sets_a_cookie_is_no_loss_of_the_page(nodes, serve):
    def gate(visit):
        if "Cookie" in visit.headers:
            return page(text="Inside.")
        return redirect("/", **{"Set-Cookie": "pass=1"})

    job = nodes.crawl(seeds=[serve({"/": gate}).url()]).job
    recrawl(job)
    output = nodes.crawl().output
    assert ": 1 page," in output
    assert "0 new, 0 changed, 1 unchanged, 0 gone." in output


def test_a_recrawl_on_redis_loses_nothing_when_its_node_is_killed(nodes, serve, redis_server):
    paths = [f"/{n}" for n in range(12)]
    site = serve({"/": page(*paths), "*": page(text="Old.")})
    shared = {"REDIS_URL": redis_server.url, "CLUSTER_BUCKETS": 4}
    one = nodes.crawl("one", seeds=[site.url()], **shared).job
    site.routes["*"] = Answer(page(text="New."), delay=0.03)
    assert "13 of 13" in recrawl("--redis", redis_server.url, one)
    two = nodes.folder / "two"
    two.mkdir()
    (two / "die-at").write_text("after sync")
    dying = {"EXTENSIONS": {"tests.crash.steps.DieAtStep": 0}}
    nodes.crawl("two", code=-signal.SIGKILL, **dying, **shared)
    assert "joins it" in recrawl("--redis", redis_server.url, one, two)
    assert "13 pages" in nodes.crawl("two", **shared).output
    assert changes(one, two) == dict.fromkeys(paths, "changed") | {"/": "unchanged"}
    assert [record["text"] for record in export(one, two)].count("New.") == 12


def test_bad_input_gets_one_line_that_says_what_to_do(nodes, serve):
    site = serve({"/": page()})
    job, other = (nodes.crawl(name, seeds=[site.url()]).job for name in ("job", "other"))
    for arguments, remedy in (
        ((), "Name the nodes' folders"),
        (("redis://:secret@server",), "Name the nodes' folders"),
        ((job, "--older-than", "7"), "as in 7d"),
        ((job, "--match", "a{99999999999}"), "no regular expression"),
        ((job, "--report"), "No recrawl has fetched"),
        ((job, other), "belongs to another crawl"),
    ):
        result = distcrawl("recrawl", *arguments)
        assert result.returncode == 1
        assert re.fullmatch(f"Error: .*{remedy}.*\n", result.stderr)
        assert "secret" not in result.stderr
