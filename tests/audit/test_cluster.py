import json
import sys
import threading

from tests.nodes import distcrawl, export, flags
from tests.sites import page, redirect

HOSTS = [f"host{n}.test" for n in range(8)]
NAMES = dict.fromkeys(HOSTS, "127.0.0.1")


def test_a_loop_across_nodes_is_counted_once_and_can_be_retried(nodes, serve, redis_server):
    site, go_on = serve(), threading.Event()
    ring = [site.url("/loop", host) for host in HOSTS]
    site.routes["/"] = lambda _: go_on.wait(120) and page(*ring)
    for host, target in zip(HOSTS, ring[1:] + ring[:1], strict=True):
        site.routes[f"{host}/loop"] = redirect(target)
    values = {"REDIS_URL": redis_server.url, "DNS_OVERRIDES": NAMES, "DOWNLOAD_TIMEOUT": 120}
    values["CLUSTER_LEASE"] = 60  # A bucket's new owner would not know where its URLs redirect.
    seeds = [site.url()]
    members = [nodes.start(name, seeds=seeds, scope="any", **values) for name in "ab"]
    redis_server.wait_until_shared(2)
    go_on.set()
    folders = [member.wait().job for member in members]

    def failures():
        status = json.loads(distcrawl("status", "--redis", redis_server.url, "--json").stdout)
        reasons = [each["reason"] for each in export(*folders, "--failures")]
        assert status["failed"] == len(reasons)
        return reasons

    def retry():
        assert distcrawl("retry", "--redis", redis_server.url).returncode == 0
        nodes.crawl("a", **values)

    assert failures() == ["redirect loop"]
    retry()
    assert failures() == ["redirect loop"]
    site.routes[f"{HOSTS[3]}/loop"] = page(title="Mended")
    retry()
    assert failures() == []
    assert ring[3] in [record["url"] for record in export(*folders)]


def test_each_node_of_an_audit_gives_all_its_findings(nodes, serve, redis_server, tmp_path):
    site, go_on = serve(), threading.Event()
    seeds, lost = [site.url("/", host) for host in HOSTS], site.url("/lost", HOSTS[0])
    site.routes["/"] = lambda visit: go_on.wait(120) and page(lost, title=visit.host)
    results = (tmp_path / "results").as_uri()
    values = {"REDIS_URL": redis_server.url, "RESULTS_URL": results, "DNS_OVERRIDES": NAMES}
    command = [sys.executable, "-m", "distcrawl", "audit", *seeds, "--json"]
    members = [
        nodes.run(command + flags(JOBDIR=tmp_path / name, DOWNLOAD_DELAY=0, **values))
        for name in "ab"
    ]
    for member in members:
        member.wait_for("Crawl audit")
    go_on.set()
    finding = {"problem": "broken", "url": lost, "reason": "HTTP 404", "pages": seeds}
    outputs = [member.wait(1).output for member in members]
    for output in (*outputs, distcrawl("audit", results, "--json").stdout):
        assert [json.loads(line) for line in output.splitlines() if line[:1] == "{"] == [finding]
