import json
import re
import signal
import sys
import threading

from playwright.sync_api import expect, sync_playwright

from tests.browser import QUIET_FLAGS, chromium_path
from tests.nodes import distcrawl, export, flags
from tests.servers import free_port, wait_until
from tests.sites import Answer, redirect

IMAGE = Answer(b"\x89PNG\r\n\x1a\n", headers={"Content-Type": "image/png"})
CHECK = (
    "<!doctype html><title>Just a moment...</title><p>Checking your browser.</p>"
    '<script src="/cdn-cgi/challenge-platform/h/b/orchestrate"></script>'
)
STORY = " ".join(f"On day {n} the keeper wrote down tide number {n * 7}." for n in range(60))


def html(title, *links, body="", head=""):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<!doctype html><title>{title}</title>{head}<h1>{title}</h1>{body}{anchors}"


def sitemap(*urls):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    return Answer(f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"})


def with_sitemap(site, *paths, rules=""):
    site.routes["/robots.txt"] = f"User-agent: *\n{rules}\nSitemap: {site.url('/map.xml')}"
    site.routes["/map.xml"] = sitemap(*map(site.url, paths))


def audit(*words, status, cwd=None, **values):
    options = flags(DOWNLOAD_DELAY=0, RETRY_TIMES=0, **values) if "://" in str(words[0]) else []
    result = distcrawl("audit", *words, *options, cwd=cwd)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def findings(result, site):
    """By problem and URL, with the site's own origin left out."""
    lines = result.stdout.replace(site.url(""), "").splitlines()
    found = {(each["problem"], each["url"]): each["pages"] for each in map(json.loads, lines)}
    assert len(found) == len(lines)
    return found


def test_each_problem_is_found_with_every_page_that_holds_it(serve, tmp_path):
    site, noindex = serve(), '<meta name="robots" content="noindex,nofollow">'
    files = (
        '<img src="/ok.png" srcset="/ok.png 1x, /a,b.png 2x,/big.png 3x"><img src="/faq">'
        '<script src="/lost.js"></script><link rel="stylesheet" href="lost.css">'
        '<video poster="/poster.jpg"></video><svg><use xlink:href="/icons.svg#x"/></svg>'
    )
    site.routes |= {
        "/": html(
            *("Home", "/gone#x", "/story", "/reprint", "/hidden", "/faq#nowhere", "/one", "/two"),
            *("/ping", "/pong", "/to-error", "http://[bad", "htps://example.org/", "/blog/"),
            *("/café?utm_source=x", "/denied", "/forward", "/missing-softly", "/reset"),
            *("C:\\site\\a.html", "localhost:3000/a"),
            body=files,
        ),
        "/story": html("Tides", "/gone", body=f"<p>{STORY}</p>"),
        "/reprint": html("Tides", "gone", "/two", body=f"<p>{STORY}</p>"),
        "/hidden": html("Hidden", "/gone", "/sitemap.xml", "/behind", "#absent", head=noindex),
        "/behind": html("Behind", "/one#nowhere"),
        "/blog/": html("Blog", "post", head='<base href="/old/">'),
        "/faq": html("Questions"),
        "/one": redirect("/faq", 301),
        "/two": redirect("/one"),
        "/ping": redirect("/pong"),
        "/pong": redirect("/ping"),
        "/to-error": redirect("/error"),
        "/error": Answer(status=500),
        "/denied": Answer(status=403),
        "/reset": b"",
        "/forward": '<meta http-equiv="refresh" content="0; url=/gone">',
        "/ok.png": IMAGE,
        "/alone": html("Alone", "/alone", "#"),
        "*": lambda visit: Answer(
            html("Page not found", body="<p>Sorry, we could not find that page.</p>"),
            status=200 if re.fullmatch(r"/(missing-softly|\w{10,})", visit.path) else 404,
        ),
    }
    with_sitemap(site, "/", "/faq", "/alone", "/stale", "/gone")
    job = tmp_path / "job"
    result = audit(site.url(), "--json", status=1, JOBDIR=job)
    at_home = [
        *("/a,b.png", "/big.png", "/faq", "/lost.js", "/lost.css", "/poster.jpg", "/ping"),
        *("/pong", "/to-error", "/café?utm_source=x", "/denied", "/forward", "/missing-softly"),
        *("/reset", "/icons.svg"),
    ]
    assert findings(result, site) == {
        **{("broken", path): ["/"] for path in at_home},
        ("broken", "/gone"): ["/", "/hidden", "/reprint", "/story"],
        ("broken", "/sitemap.xml"): ["/hidden"],
        ("malformed", "C:\\site\\a.html"): ["/"],
        ("malformed", "localhost:3000/a"): ["/"],
        ("broken", "/old/post"): ["/blog/"],
        ("broken", "/stale"): ["/map.xml"],
        ("malformed", "http://[bad"): ["/"],
        ("malformed", "htps://example.org/"): ["/"],
        ("missing-anchor", "/faq#nowhere"): ["/"],
        ("missing-anchor", "/one#nowhere"): ["/behind"],
        ("missing-anchor", "/hidden#absent"): ["/hidden"],
        ("redirect-chain", "/two"): ["/", "/reprint"],
        ("orphan", "/alone"): [],
        ("duplicate-title", "/reprint"): ["/reprint", "/story"],
    }
    assert site.paths().count("/gone") == site.paths().count("/ok.png") == 1
    asked = len(site.visits)
    assert audit(job, "--json", status=1).stdout == result.stdout
    text = audit(job, status=1).stdout
    assert f"  {site.url('/gone')}  (HTTP 404)\n      on {site.url()}\n" in text
    assert "29 findings: 19 broken, 4 malformed, 3 missing-anchor, 1 redirect-chain" in text
    assert len(site.visits) == asked
    image = {"source": site.url(), "target": site.url("/ok.png"), "text": "", "rel": None}
    assert image | {"tag": "img"} in export(job, "--links")


def test_a_sound_site_has_no_finding_and_what_was_not_checked_is_said_apart(serve, tmp_path):
    site, other = serve(), serve(address="127.0.0.2")
    anchors = '<p id="café">a</p><a name="old"></a><p id="a b">b</p><p id="50%25">c</p>'
    fragments = ["", "top", "TOP", "old", "café", "caf%C3%A9", "a%20b", "50%25", ":~:text=a"]
    home = html(
        *("Home", *(f"/moved#{each}" for each in [*fragments, "old:~:text=b", "!/route"])),
        *("mailto:a@b.test", "tel:1", "javascript:void(0)", "data:,x", "", " /guide\n"),
        *("/index.html", "/print", "/doc.pdf#page=2", "/empty", "/elsewhere#x", "/cookie"),
        *("/private", "/members", "/checked", "/logout", "/app#part", "/via", other.url("/x")),
        *("/a/a/a/a/a/a/a/a", "/write", "/forward", "/reached?sid=9f3a7c21d4e85b60"),
        head='<link rel="preconnect" href="/nothing"><link rel="pingback" href="/xmlrpc.php">',
        body='<img src=""><img src="data:image/png;base64,AA==" srcset="data:,a 1x, /ok.png 2x">'
        '<template><a href="/{{ x }}">t</a></template><a href="/7" data-method="delete">d</a>',
    )
    site.routes |= {
        "/start": redirect("/", 301),
        "/": home,
        "/index.html": home,
        "/guide": html("Guide", body=anchors),
        "/print": html("Guide", head='<link rel="canonical" href="/guide">'),
        "/moved": redirect("/guide", 301),
        "/elsewhere": redirect("/guide#old"),
        "/via": redirect("/reached"),
        "/reached": html("Reached"),
        "/reached?sid=9f3a7c21d4e85b60": html("Reached"),
        "/write": redirect("mailto:a@b.test"),
        "/forward": '<meta http-equiv="refresh" content="0; url=/guide"><a href="/unseen">a</a>',
        "/cookie": lambda visit: (
            html("Welcome")
            if "Cookie" in visit.headers
            else redirect("/cookie", **{"Set-Cookie": "a=1"})
        ),
        "/doc.pdf": Answer(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}),
        "/empty": Answer(status=204),
        "/members": Answer(status=401),
        "/checked": Answer(CHECK, status=403, headers={"Cf-Mitigated": "challenge"}),
        "/app": '<title>Home</title><div id="root"></div><script src="/ok.js"></script>',
        "/ok.js": Answer("", headers={"Content-Type": "text/javascript"}),
        "/ok.png": IMAGE,
    }
    with_sitemap(site, "/", "/guide", "/reached", "/doc.pdf", rules="Disallow: /private")
    result = audit(site.url("/start"), "--json", "--unchecked", status=0, cwd=tmp_path)
    assert findings(result, site).keys() == {
        ("unchecked", url)
        for url in (
            *("/moved#!/route", "/elsewhere#x", "/private", "/members", "/checked", "/logout"),
            *("/a/a/a/a/a/a/a/a", "/7", "/app#part", "/write", other.url("/x")),
        )
    }
    assert "No findings." in result.stderr
    assert "A likely trap was cut." in result.stderr
    assert not other.visits
    assert not {"/private", "/logout", "/7", "/nothing"} & set(site.paths())
    assert not list(tmp_path.iterdir())


def test_outside_links_are_checked_once_and_nothing_is_crawled_there(serve):
    site, other, busy = serve(), serve(address="127.0.0.2"), serve(address="127.0.0.3")
    other.routes |= {
        "/robots.txt": f"User-agent: *\nDisallow: /no\nSitemap: {other.url('/map.xml')}",
        "/ok": html("Theirs", "/deeper", body='<img src="/theirs.png">'),
        "/far": redirect("/near"),
        "/near": redirect("/ok"),
        "/shy": Answer(status=403),
        "/check": CHECK,
    }
    busy.routes["*"] = Answer(status=429, headers={"Retry-After": "86400"})
    dead, waiting = f"http://127.0.0.4:{free_port()}/", [busy.url(f"/{n}") for n in range(3)]
    links = [other.url(path) for path in ("/ok", "/ok#part", "/gone", "/far", "/no", "/shy")]
    site.routes |= {
        "/": html("Home", "/more", "/out", *links, other.url("/check"), dead, *waiting),
        "/more": html("More", *links[:3], body=f'<img src="{other.url("/lost.png")}">'),
        "/out": redirect(other.url("/left")),
        "/sitemap.xml": redirect(other.url("/map.xml")),
    }
    headers = {"User-Key": "secret", "Accept-Language": "de"}
    words = site.url(), "--external", "--json", "--unchecked"
    found = findings(audit(*words, status=1, DEFAULT_REQUEST_HEADERS=headers), site)
    unchecked = {url for problem, url in found if problem == "unchecked"}
    assert unchecked == {*map(other.url, ("/ok#part", "/no", "/shy", "/check")), *waiting}
    assert {key: pages for key, pages in found.items() if key[0] != "unchecked"} == {
        ("broken", other.url("/gone")): ["/", "/more"],
        ("broken", other.url("/lost.png")): ["/more"],
        ("broken", "/out"): ["/"],
        ("broken", dead): ["/"],
        ("redirect-chain", other.url("/far")): ["/"],
    }
    assert sorted(other.paths()) == [
        *("/check", "/far", "/gone", "/left", "/lost.png", "/near", "/ok", "/robots.txt", "/shy")
    ]
    assert len(busy.visits) == 2
    assert all("User-Key" in visit.headers for visit in site.visits)
    assert not any("User-Key" in visit.headers for visit in other.visits)
    assert all(visit.headers["Accept-Language"] == "de" for visit in other.visits)


def test_a_host_beyond_allow_gets_none_of_the_users_headers(serve):
    site, other = serve(), serve({"/": html("Theirs")}, address="127.0.0.2")
    site.routes |= {"/": html("Home", "/docs", other.url()), "/docs": html("Docs")}
    values = {"scope": "any", "allow": "/docs", "DEFAULT_REQUEST_HEADERS": {"X-Token": "secret"}}
    audit(site.url(), "--external", status=0, FIELDS={"reason": "h2"}, **values)
    assert {"/", "/docs"} <= {visit.path for visit in site.visits if "X-Token" in visit.headers}
    assert "/" in other.paths()
    assert not any("X-Token" in visit.headers for visit in other.visits)


def test_outside_hosts_that_ask_for_long_waits_do_not_hold_up_the_audit(serve):
    slow = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 3600"}, address="127.0.0.2")
    limited = serve({"*": Answer(status=403, headers={"Retry-After": 3600})}, address="127.0.0.3")
    links = [host.url(f"/{n}") for host in (slow, limited) for n in range(3)]
    site = serve({"/": html("Home", *links)})
    result = audit(site.url(), "--external", "--json", "--unchecked", status=0)
    assert findings(result, site) == {("unchecked", link): ["/"] for link in links}
    assert (len(slow.visits), len(limited.visits)) == (1, 2)


def test_an_audit_that_is_cut_short_names_no_orphan_until_it_is_resumed(serve, tmp_path):
    site = serve({"/": html("Home", "/1"), "/1": html("One", "/2", body='<img src="/lost.png">')})
    site.routes |= {"/2": html("Two", "/far"), "/far": html("Far"), "/alone": html("Alone")}
    site.routes["/sitemap.xml"] = sitemap(site.url("/far"), site.url("/alone"))  # No robots.txt.
    first = audit(site.url(), status=0, JOBDIR=tmp_path, max_depth=1, max_pages=1)
    assert "Only part of the site was read (max_pages)" in first.stdout
    cut = audit(site.url(), "--json", status=1, JOBDIR=tmp_path, max_pages="none")
    assert findings(cut, site) == {("broken", "/lost.png"): ["/1"]}
    assert "Only part of the site was read (max_depth)" in cut.stderr
    whole = audit(site.url(), "--json", status=1, JOBDIR=tmp_path, max_depth="none")
    assert findings(whole, site) == {("broken", "/lost.png"): ["/1"], ("orphan", "/alone"): []}


def test_an_audit_that_began_without_external_does_not_pass_for_one_with_it(serve, tmp_path):
    dead = serve(address="127.0.0.2").url("/gone")
    site = serve({"/": html("Home", dead)})
    audit(site.url(), status=0, JOBDIR=tmp_path)
    words = site.url(), "--external", "--json"
    assert "began without --external" in audit(*words, status=2, JOBDIR=tmp_path).stderr
    afresh = audit(*words, status=1, JOBDIR=tmp_path, SCHEDULER_FLUSH_ON_START=True)
    assert findings(afresh, site) == {("broken", dead): ["/"]}


def test_an_audit_that_was_stopped_says_so_and_resumes(nodes, serve, tmp_path):
    go_on = threading.Event()
    site = serve(
        {"/": html("Home", "/slow"), "/slow": lambda _: go_on.wait(120) and html("S", "/x")}
    )
    words = flags(JOBDIR=tmp_path / "job", DOWNLOAD_DELAY=0, STOP_GRACE=0)
    first = nodes.run([sys.executable, "-m", "distcrawl", "audit", site.url(), *words])
    wait_until(lambda: "/slow" in site.paths(), "the slow page")
    assert "The audit was stopped" in first.signal(signal.SIGINT).wait(2).output
    assert "not finished" in audit(tmp_path / "job", status=2).stderr
    go_on.set()
    resumed = audit(site.url(), "--json", status=1, JOBDIR=tmp_path / "job")
    assert findings(resumed, site) == {("broken", "/x"): ["/slow"]}
    assert site.paths().count("/") == 1
    assert [each["url"] for each in export(tmp_path / "job", "--failures")] == [site.url("/x")]


def test_the_report_filters_findings_by_problem_link_page_and_reason(serve, tmp_path):
    path, markup, report = chromium_path(), "http://[<b>bold</b>", tmp_path / "report.html"
    site = serve({"/": html("Home", "/inner", "/gone", markup)})
    site.routes["/inner"] = html("Inner", "/gone", "/#absent")
    audit(site.url(), "--report", report, status=1)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS).new_page()
        tab.goto(report.as_uri())
        card = tab.locator("section", has=tab.get_by_role("heading", name="Findings"))
        expect(tab.locator("h2").first).to_contain_text("Findings")
        for words, problems in {
            "missing-anchor": ["missing-anchor"],
            markup: ["malformed"],
            "/inner": ["broken", "missing-anchor"],
            "HTTP 404": ["broken"],
        }.items():
            card.get_by_role("searchbox").fill(words)
            expect(card.locator("td:first-child:visible")).to_have_text(problems, timeout=40_000)


def test_an_audit_that_cannot_be_made_has_status_2(serve, tmp_path):
    site = serve({"/busy": html("Home", *range(11)), "/": Answer(status=404), "*": CHECK})
    assert "HTTP 404" in audit(site.url(), status=2).stderr
    assert "Most of the site could not be read" in audit(site.url("/busy"), status=2).stderr
    assert "Did you mean max_pages?" in audit(site.url(), status=2, max_page=1).stderr
    assert "NAME=VALUE" in audit(site.url(), "-s", "JOBDIR", status=2).stderr
    with_sitemap(site, "/fine")
    site.routes["/fine"] = html("Fine")
    assert "given could not be read" in audit(site.url(), status=2).stderr
    assert "holds no journal" in audit(tmp_path, status=2).stderr
