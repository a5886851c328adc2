"""`distcrawl fleet`, from a folder that has only a scrapy.cfg."""

import os
import re
import signal
import sys

import pytest

from tests.fleet.scrapyds import PLAIN, bare_python, isolated
from tests.nodes import ROOT, exported_urls, flags
from tests.servers import RedisServer, wait_until

QUICK = flags(**PLAIN, CLUSTER_BUCKETS=16, CLUSTER_LEASE=3)


class Desk:
    """The operator's PC."""

    def __init__(self, nodes):
        self.folder = nodes.folder / "desk"
        self.folder.mkdir()
        self.env = isolated(self.folder, PYTHONPATH=str(ROOT))
        self._nodes = nodes

    def configure(self, *lines, **scrapyds):
        sections = [f"[deploy:{name}]\nurl = {scrapyds[name].url}/" for name in scrapyds]
        (self.folder / "scrapy.cfg").write_text("\n".join([*sections, *lines]))

    def fleet(self, *arguments):
        command = [sys.executable, "-m", "distcrawl", "fleet", *arguments]
        return self._nodes.run(command, cwd=self.folder, env=self.env)


@pytest.fixture
def desk(nodes):
    return Desk(nodes)


def result_folders(output):
    return re.findall(r"^Results on [^:]+: (.*)$", output, re.MULTILINE)


def test_a_fleet_outlives_a_killed_node_and_a_lost_scrapyd_and_leaks_no_password(
    desk, new_scrapyd, endless, cleanup, tmp_path
):
    redis = cleanup.enter_context(RedisServer(tmp_path / "redis", "--requirepass", "hush-hush"))
    secret = {"DISTCRAWL_REDIS_URL": redis.url.replace("//", "//:hush-hush@")}
    one = new_scrapyd("one", env=secret).launch()
    two = new_scrapyd("two", env=secret, username="me", password="lét-me-€n", jobs_dir="jobs")
    desk.configure("username = me", "password = ${LOGIN}", one=one.ready(), two=two)
    desk.env |= secret | {"LOGIN": "lét-me-€n"}
    (desk.folder / "seeds.txt").write_text(endless.url())

    watch = desk.fleet("start", "-a", "seeds=seeds.txt", *QUICK)
    watch.wait_for(f"two ({two.url}) cannot be reached")
    two.launch().ready()
    wait_until(lambda: len(endless.pages()) > 3 and two.jobs("running"), "both nodes")
    os.kill(one.jobs("running")[0]["pid"], signal.SIGKILL)
    two.shut_down()
    two.launch().ready()
    watch.wait_for("one's node 1 died, and will be replaced")
    wait_until(lambda: one.jobs("running") and two.jobs("running"), "both replacements")
    endless.ending.set()

    output = watch.wait().output
    assert "Finished after" in output
    assert len(result_folders(output)) == 2
    assert exported_urls(*result_folders(output)) == sorted(set(endless.pages()))
    assert [len(list(pc.folder.rglob("journal.jsonl"))) for pc in (one, two)] == [1, 1]
    files = [path for pc in (one, two) for path in pc.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hush-hush" in path.read_bytes()]
    assert "hush-hush" not in output + "".join(p.output for p in one.processes + two.processes)


def test_a_fleet_runs_unwatched_and_stops_and_resumes_with_no_page_fetched_twice(
    desk, new_scrapyd, endless, redis_server
):
    one, two = new_scrapyd("one", max_proc=1).launch(), new_scrapyd("two").launch()
    desk.configure(one=one.ready(), two=two.ready())
    redis = ("--redis", redis_server.url, "--crawl", "my news")
    start = ("start", "-a", f"seeds={endless.url()}", *redis, *QUICK)

    first = desk.fleet(*start, "--nodes", "2", "--detach").wait()
    assert "one leaves 1 of 2 nodes pending. Raise max_proc" in first.output
    running = one.jobs("running") + two.jobs("running")
    leaver = desk.fleet(*start, "--no-deploy", "-s", "PROGRESS_INTERVAL=0.1")
    stayer = desk.fleet(*start, "--no-deploy", "-s", "PROGRESS_INTERVAL=0.1")
    status = desk.fleet("status", *redis).wait().output.splitlines()
    assert re.match(r"Crawl my news on .*: running, fetched \d+, .* nodes 3", status[0])
    assert [line.split()[3] for line in status[1:]] == ["running", "pending", "running", "running"]

    assert "The crawl goes on" in leaver.wait_for("nodes 3").signal(signal.SIGINT).wait().output
    stayer.wait_for("nodes 3")
    assert one.jobs("running") + two.jobs("running") == running

    assert "two: stopped 2 nodes." in desk.fleet("stop", *redis).wait().output
    assert "Stopped after" in stayer.wait().output
    assert not any(pc.jobs(state) for pc in (one, two) for state in ("running", "pending"))

    endless.ending.set()
    output = desk.fleet("start", "--no-deploy", *redis).wait().output
    assert "Finished after" in output
    pcs = zip((one, two), result_folders(output), strict=True)
    assert exported_urls(*(pc.folder / folder for pc, folder in pcs)) == sorted(endless.pages())


def test_a_fleet_gives_up_on_a_clear_error_and_says_what_it_is(
    desk, new_scrapyd, endless, redis_server, tmp_path
):
    one = new_scrapyd("one").launch()
    lacking = new_scrapyd("two", bare_python(tmp_path / "python", without=["ada_url"])).launch()
    desk.configure(one=one.ready(), two=lacking.ready())
    desk.env["DISTCRAWL_REDIS_URL"] = redis_server.url

    output = desk.fleet("start", "-a", f"seeds={endless.url()}").wait(1).output
    assert "one's node 1 failed: This node was given no Redis. Set DISTCRAWL_REDIS_URL" in output
    assert "No module named 'ada_url'). Install distcrawl's dependencies" in output
    assert output.splitlines()[-1].startswith("Error: No node is left.")
    assert len(one.jobs("finished")) == 1


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("--redis", "redis://:hush-hush@127.0.0.1:9"), "set DISTCRAWL_REDIS_URL"),
        (("-s", 'REDIS_PARAMS={"password": "hush-hush"}'), "set DISTCRAWL_REDIS_URL"),
        (("-s", "HTTPAUTH_PASS=hush-hush"), "each scrapyd's environment"),
        (("-s", 'DEFAULT_REQUEST_HEADERS={"Authorization": "hush-hush"}'), "Leave it out"),
    ],
)
def test_a_password_that_scrapyd_would_show_is_refused_and_not_sent(
    desk, serve, redis_server, words, remedy
):
    target = serve({})
    desk.configure("[deploy]", f"url = {target.url()}")
    desk.env["DISTCRAWL_REDIS_URL"] = redis_server.url
    output = desk.fleet("start", "-a", f"seeds={target.url()}", *words).wait(1).output
    assert "holds a password" in output and remedy in output
    assert "hush-hush" not in output
    assert not target.visits and not redis_server.client().keys()
