"""Traps, budgets and limits: the crawl ends, and says what it cut."""

import hashlib
import socket
import threading
import time
from contextlib import suppress

import pytest

from tests.nodes import export, exported_urls
from tests.sites import Answer, page


def number_in(visit):
    return int(visit.path.partition("=")[2])


@pytest.mark.parametrize(
    ("seed", "answer", "setting", "most"),
    [
        ("/", lambda visit: page("shop/x/"), "TRAP_PATH_REPEATS", 5),
        ("/s?a", lambda visit: page(visit.path + "&a=1"), "TRAP_QUERY_GROWTH", 10),
        (
            "/cal?m=0",
            lambda visit: page(f"?m={number_in(visit) + 1}", text=f"Month {number_in(visit)}"),
            "TRAP_REPEATED_PAGES",
            210,
        ),
    ],
)
def test_a_trap_is_cut_and_the_setting_that_allows_it_is_named(
    nodes, serve, seed, answer, setting, most
):
    site = serve({"*": answer})
    node = nodes.crawl(seeds=[site.url(seed)])
    assert len(site.visits) <= most
    assert setting in node.output
    assert setting in export(node.job, "--skipped")[0]["reason"]
    assert export(node.job, "--failures") == []
    assert len(export(nodes.crawl(max_pages=most + 3, **{setting: 0}).job)) == most + 3
    assert len(site.paths()) == len(set(site.paths()))


def test_a_hosts_budget_is_exact_and_can_be_raised(nodes, serve_web):
    web = serve_web(hosts=3, pages=30)
    values = {"seeds": web.seeds, "CONCURRENT_REQUESTS_PER_DOMAIN": 4}
    node = nodes.crawl(max_pages_per_host=7, **values)
    assert len(export(node.job)) == web.stats()["fetched"] == 21
    assert "max_pages_per_host" in node.output
    assert len(export(nodes.crawl(max_pages_per_host=10, **values).job)) == 30
    assert (
        "90 pages, 0 duplicates, 0 failed, 9 skipped" in nodes.crawl(max_pages_per_host="").output
    )
    assert web.stats()["refetched"] == 0


def test_a_url_or_a_page_past_a_limit_is_a_failure(nodes, serve):
    routes = {"/": page("/" + "x" * 9000, "/deep", "/abyss"), "*": page()}
    site = serve(routes | {"/deep": "<div>" * 2100 + page("/found"), "/abyss": "<div>" * 200_000})
    node = nodes.crawl(seeds=[site.url()])
    assert exported_urls(node.job) == [site.url(path) for path in ("/", "/deep", "/found")]
    too_long, too_deep = export(node.job, "--failures")
    assert "URLLENGTH_LIMIT" in too_long["reason"]
    assert too_deep["url"] == site.url("/abyss")


@pytest.mark.parametrize(
    ("content_type", "flag", "reason"),
    [("audio/mpeg", "--skipped", "not HTML"), ("text/html", "--failures", "DOWNLOAD_TIMEOUT")],
)
def test_an_endless_trickle_is_asked_for_once(nodes, serve, cleanup, content_type, flag, reason):
    listener, requests = cleanup.enter_context(socket.create_server(("127.0.0.1", 0))), []

    def trickle():
        with suppress(OSError):
            while connection := listener.accept()[0]:
                with connection, suppress(OSError):
                    requests.append(connection.recv(4096))
                    connection.sendall(
                        f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode()
                    )
                    while connection.send(b"x"):
                        time.sleep(0.05)

    threading.Thread(target=trickle, daemon=True).start()
    site = serve({"/": page(f"http://127.0.0.1:{listener.getsockname()[1]}/")})
    node = nodes.crawl(seeds=[site.url()], ROBOTSTXT_OBEY=False, DOWNLOAD_TIMEOUT=2)
    assert reason in export(node.job, flag)[0]["reason"]
    assert len(requests) == 1


def test_file_types_turns_files_into_records(nodes, serve):
    files = {"/a%20b.pdf": "application/pdf", "/c.txt": "text/plain", "/d.zip": "application/zip"}
    routes = {
        path: Answer(b"content", headers={"Content-Type": kind}) for path, kind in files.items()
    }
    site = serve(routes | {"/": page(*files)})
    job = nodes.crawl(seeds=[site.url()], FILE_TYPES="application/pdf,text/*").job
    _, pdf, text = sorted(export(job), key=lambda record: record["url"])
    assert (pdf["title"], pdf["content_type"], pdf["size"]) == ("a b.pdf", "application/pdf", 7)
    assert pdf["sha256"] == hashlib.sha256(b"content").hexdigest()
    assert (pdf["text"], text["text"]) == ("", "content")


def test_links_are_requested_as_written_and_directives_are_obeyed(nodes, serve):
    written = ["/a%2Bb", "/a+b", "/100%25", "/p%23q", "/meta", "/header"]
    site = serve({"*": page()})
    site.routes |= {
        "/": page(*written, "/#x", "/?utm_source=n", "/?own=1", "http://[broken"),
        "/meta": '<meta name="robots" content="nofollow">' + page("/never"),
        "/header": Answer(page("/never"), headers={"X-Robots-Tag": "none"}),
    }
    node = nodes.crawl(seeds=[site.url()], STRIP_PARAMETERS="utm_*,own")
    assert site.paths() == ["/robots.txt", "/", *written]
    assert len(export(node.job)) == 6
    assert "broken link (1)" in node.output
