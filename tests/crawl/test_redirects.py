import pytest

from tests.nodes import export, exported_urls
from tests.sites import Answer, page, redirect

NAMES = dict.fromkeys(("old.test", "new.test", "www.new.test"), "127.0.0.1")


def test_a_target_is_fetched_once_however_it_was_reached(nodes, serve):
    site = serve({"/": page("/a", "/b", "/c"), "/a": redirect("/b", 301), "/b": redirect("/c#x")})
    site.routes |= {"/c": page("/q?b=2&a=1"), "/q?b=2&a=1": redirect("/q?a=1&b=2"), "*": page()}
    node = nodes.crawl(seeds=[site.url()])
    assert exported_urls(node.job) == [site.url(), site.url("/c"), site.url("/q?a=1&b=2")]
    assert len(site.paths()) == len(set(site.paths()))


@pytest.mark.parametrize("at_once", [1, 8])
def test_pages_behind_a_cookie_gate_are_fetched_also_after_a_restart(nodes, serve, at_once):
    def guarded(visit):
        turned_away = redirect("/gate", **{"Set-Cookie": "balancer=7"})
        return page() if "seen=1" in visit.headers.get("Cookie", "") else turned_away

    paths = [f"/{letter}" for letter in "abcdefghijklmnop"]
    site = serve({"/": page(*paths), "*": guarded})
    site.routes["/gate"] = redirect("/a", **{"Set-Cookie": "seen=1"})
    nodes.crawl(seeds=[site.url()], max_pages=6, CONCURRENT_REQUESTS_PER_DOMAIN=at_once)
    assert exported_urls(nodes.crawl(max_pages="none").job) == [site.url(p) for p in ["/", *paths]]


def test_a_page_that_sets_a_cookie_and_redirects_to_itself_is_fetched(nodes, serve):
    welcome = redirect("/", **{"Set-Cookie": "seen=1"})
    site = serve({"/": lambda visit: page() if "Cookie" in visit.headers else welcome})
    assert exported_urls(nodes.crawl(seeds=[site.url()]).job) == [site.url()]


def test_two_linked_urls_that_redirect_to_each_other_are_a_failure(nodes, serve):
    site = serve({"/": page("/a", "/b"), "/a": redirect("/b"), "/b": redirect("/a")})
    failures = export(nodes.crawl(seeds=[site.url()]).job, "--failures")
    assert {failure["reason"] for failure in failures} == {"redirect loop"}


def test_an_endless_chain_is_cut_since_the_hop_count_survives_the_queue(nodes, serve):
    site = serve({"/": page("/0"), "*": lambda visit: redirect(f"/{int(visit.path[1:]) + 1}")})
    (failure,) = export(nodes.crawl(seeds=[site.url()], REDIRECT_MAX_TIMES=5).job, "--failures")
    assert failure["url"] == site.url("/5")
    assert "REDIRECT_MAX_TIMES" in failure["reason"]


def test_a_seed_that_has_moved_takes_the_scope_and_its_robots_txt_along(nodes, serve):
    def answer(visit):
        if visit.host == "old.test":
            return redirect(site.url(visit.path, "www.new.test"), 301)
        return "User-agent: *\nDisallow: /b" if visit.path == "/robots.txt" else page("/a", "/b")

    site = serve({"*": answer, "/robots.txt": answer})
    nodes.crawl(seeds=[site.url("/", "old.test"), site.url("/b", "old.test")], DNS_OVERRIDES=NAMES)
    assert site.paths("old.test") == ["/robots.txt", "/"]
    assert site.paths("www.new.test") == ["/robots.txt", "/", "/a"]


def test_a_session_handshake_is_no_loop(nodes, serve):
    site = serve(
        {"/": lambda visit: page() if "Cookie" in visit.headers else redirect("/?PHPSESSID=1")}
    )
    site.routes["/?PHPSESSID=1"] = redirect("/", **{"Set-Cookie": "seen=1"})
    assert exported_urls(nodes.crawl(seeds=[site.url()]).job) == [site.url()]


def test_a_seed_has_moved_though_its_first_hop_was_linked_to_before(nodes, serve):
    site = serve()
    site.routes |= {
        "old.test/first": page("/home"),
        "old.test/": Answer(status=301, headers={"Location": "/home"}, delay=0.5),
        "old.test/home": redirect(site.url("/", "new.test"), 301),
        "new.test/": page(),
    }
    seeds = [site.url(path, "old.test") for path in ("/first", "/")]
    node = nodes.crawl(seeds=seeds, DNS_OVERRIDES=NAMES)
    assert site.url("/", "new.test") in exported_urls(node.job)


def test_a_hosts_cookies_stay_bounded_and_its_login_and_newest_are_kept(nodes, serve):
    def answer(visit):
        n = int(visit.path[1:])
        cookie = f"nonce{n}={'x' * 500}" + "; Domain=shop.test" * (n % 2) if n else "login=1"
        return Answer(page(*[f"/{n + 1}"] * (n < 24)), headers={"Set-Cookie": cookie})

    site = serve({"*": answer})
    names = {"www.shop.test": "127.0.0.1"}
    nodes.crawl(seeds=[site.url("/0", "www.shop.test")], DNS_OVERRIDES=names)
    sent = [visit.headers["Cookie"] for visit in site.visits[2:]]
    assert len(sent) == 24
    assert max(map(len, sent)) < 8000
    assert all("login=1" in each for each in sent)
    assert all(f"nonce{n}=" in each for n, each in enumerate(sent) if n)
