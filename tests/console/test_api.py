import json
import re
import signal
from contextlib import closing

import pytest

from distcrawl.console.commands import COMMANDS
from distcrawl.console.monitor import OF_CRAWL, OF_NODE, OF_TOTALS
from distcrawl.console.server import serve as serve_console
from distcrawl.core.errors import CrawlError
from tests.console.consoles import DISTCRAWL, Console, endless
from tests.neardup.articles import article
from tests.nodes import ROOT, Nodes, distcrawl, environment
from tests.servers import wait_until
from tests.sites import Answer, Site, page

TOKEN = "a-token-of-my-own-choice"
HOSTS = ["a.test", "b.test", "c.test"]
READS = ["status", "history", "hosts", "failures", "recent", "why?url=a.test"]
DOCS = (ROOT / "docs" / "console.md").read_text()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """An embedded crawl, which these tests only look at."""
    text = " ".join(article(1))
    routes = {
        "*": endless,
        "/first": page("/second", "/gone", "/lost", "/secret", text=text),
        "/second": page(text=text),
        "/gone": Answer(status=404),
        "/lost": Answer(status=404),
        "/secret": Answer(status=403),
    }
    with closing(Site(routes)) as site, closing(Nodes(tmp_path_factory.mktemp("api"))) as nodes:
        node = nodes.start(
            seeds=[site.url("/first"), *(site.url(host=host) for host in HOSTS)],
            DNS_OVERRIDES=dict.fromkeys(HOSTS, site.address),
            DOWNLOAD_DELAY=0.2,
            POLITENESS_IP_DELAY=0,
        ).wait_for("Results and log")
        console = Console.start(nodes, node.job, env=environment(DISTCRAWL_CONSOLE_TOKEN=TOKEN))
        console.status_when(lambda status: status["failed"] == 3 and status["duplicates"])
        yield console, site, node


@pytest.fixture
def console(running):
    return running[0]


def test_it_listens_on_loopback_with_the_token_from_the_environment(console):
    assert re.fullmatch(rf"http://127\.0\.0\.1:\d+/\?token={TOKEN}", console.url)
    assert console.request("GET", f"/?token={TOKEN}", headers={})[0] == 200


def test_nothing_is_served_without_the_token(console):
    calls = [("GET", path) for path in ["/", "/metrics", *(f"/api/{read}" for read in READS)]]
    calls += [("POST", f"/api/{command}") for command in COMMANDS]
    calls += [("GET", "/?token=%C3%A9"), ("POST", f"/api/pause?token={TOKEN}")]
    for method, path in calls:
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}):
            assert console.request(method, path, headers=headers)[0] == 401, path


@pytest.mark.parametrize(
    "header", [{"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}]
)
def test_another_site_is_refused_even_with_the_token(console, header):
    headers = {"Authorization": f"Bearer {TOKEN}"} | header
    assert console.request("POST", "/api/pause", headers=headers)[0] == 403


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "set", '{"values": {"delay": -1}}', 400, "give a number of 0 or more"),
        ("POST", "set", '{"values": ["delay"]}', 400, "values must be an object"),
        ("POST", "set", '{"values": {"delay": 9}, "host": ""}', 400, "not empty"),
        ("POST", "set", '{"values": {"allow": ["/a", "/b"]}}', 400, "must be one value"),
        ("POST", "set", '{"values": {"deny": "a{99999999999}"}}', 400, "regular expression"),
        ("POST", "block", "{}", 400, "these fields: host"),
        ("POST", "block", '{"host": 7}', 400, "host must be a string"),
        ("POST", "pause", "[]", 400, "a JSON object"),
        ("POST", "pause", "{", 400, "not JSON"),
        ("POST", "add", '{"urls": ["ftp://a.test/"]}', 400, "The list has no URL (line 1"),
        ("POST", "add", '{"urls": ["pyproject.toml"]}', 400, "The list has no URL"),
        ("GET", "hosts?order=any", None, 400, "choose one of queued, slowest"),
        ("POST", "drain", '{"node": "nobody"}', 400, "no running node"),
        ("GET", "hosts?limit=0", None, 400, "limit=0 is not valid"),
        ("GET", "why", None, 400, "no web address"),
        ("GET", "pause", None, 405, "docs/console.md"),
        ("GET", "nothing", None, 404, "docs/console.md"),
    ],
)
def test_a_wrong_call_gets_its_cause_as_json(console, method, path, body, status, words):
    answer = console.request(method, f"/api/{path}", body)
    assert answer[0] == status
    assert words in json.loads(answer[1])["error"]


def test_a_malformed_request_puts_nothing_on_the_terminal(console):
    before = console.process.output
    assert console.request("GET", f"/?token={TOKEN}&{'a' * 9000}")[0] == 400
    assert console.process.output == before


@pytest.mark.parametrize("listen", ["a..b:0", f"{'a' * 64}:0"])
async def test_a_host_that_no_resolver_takes_is_refused(listen):
    with pytest.raises(CrawlError, match="give PORT or HOST:PORT"):
        await serve_console(None, listen, [], print)


def test_hosts_are_searched_and_paged_and_say_why_they_wait(console):
    def second_of_three():
        answer = console.get("hosts?search=.TEST&offset=1&limit=1")
        return answer["matching"] == len(HOSTS) and answer["hosts"]

    [host] = wait_until(second_of_three, "all the hosts")
    assert host["name"] in HOSTS
    assert "DOWNLOAD_DELAY" in host["why"]
    assert console.get("hosts?search=nowhere")["hosts"] == []


def test_failures_are_grouped_by_reason_with_examples(running):
    console, site, _ = running
    reasons = console.get("failures")["reasons"]
    assert [(each["reason"], each["count"], sorted(each["examples"])) for each in reasons] == [
        ("HTTP 404", 2, [site.url("/gone"), site.url("/lost")]),
        ("HTTP 403", 1, [site.url("/secret")]),
    ]


def test_recent_pages_come_newest_first_beside_the_duplicate_pairs(running):
    console, site, _ = running
    recent = wait_until(lambda: (now := console.get("recent"))["duplicates"] and now, "a pair")
    pair = recent["duplicates"][-1]
    assert (pair["url"], pair["duplicate_of"]) == (site.url("/second"), site.url("/first"))
    times = [each["time"] for each in recent["pages"]]
    assert len(times) > 1
    assert times == sorted(times, reverse=True)


def test_every_route_field_and_metric_is_documented(console):
    status = console.get("status")
    names = [*status, *status["nodes"][0], *(f"/api/{command}" for command in COMMANDS)]
    names += [f"/api/{read.partition('?')[0]}" for read in READS]
    assert [name for name in names if f"`{name}`" not in DOCS] == []
    metrics = [name for _, name, _ in [*OF_TOTALS.values(), *OF_CRAWL.values(), *OF_NODE.values()]]
    assert [name for name in metrics if f"`distcrawl_{name}" not in DOCS] == []


def test_a_console_that_cannot_start_says_why_in_one_line(running, tmp_path):
    console, _, node = running
    cases = {
        "Cannot listen": (node.job, "--listen", console.address),
        "give PORT or HOST:PORT": (node.job, "--listen", "99999"),
        "holds no crawl": (tmp_path, "--listen", "0"),
    }
    for words, arguments in cases.items():
        result = distcrawl("console", *arguments)
        [line] = result.stderr.splitlines()
        assert (result.returncode, words in line) == (1, True), line


def test_the_demo_shows_two_nodes_at_work_until_it_is_ended(nodes, tmp_path):
    console = Console(nodes.run([*DISTCRAWL, "demo", "--console", "--job", tmp_path / "job"]))
    console.status_when(lambda status: len(status["nodes"]) == 2 and status["fetched"])
    assert json.loads(distcrawl("status", tmp_path / "job", "--json").stdout)["state"] == "running"
    console.process.signal(signal.SIGTERM).wait()
    status = json.loads(distcrawl("status", tmp_path / "job", "--json").stdout)
    assert status["pages"] == len(distcrawl("export", tmp_path / "job").stdout.splitlines()) > 0
