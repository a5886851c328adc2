"""`distcrawl up`: several nodes and their Redis, as one crawl."""

import os
import shlex
import signal
import stat
import sys

import psutil
import pytest

from tests.nodes import distcrawl, environment, export, exported_urls, flags
from tests.plugins import with_pipeline
from tests.servers import RedisServer, wait_until
from tests.sites import page

STARTED = "Results and logs go to"


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


@pytest.fixture
def web(serve_web):
    return serve_web(hosts=8, pages=30)


@pytest.fixture
def up(nodes, job):
    def start(count=2, options=None, **values):
        values = {"JOBDIR": job, "DOWNLOAD_DELAY": 0, "CLUSTER_BUCKETS": 64} | values
        command = [sys.executable, "-m", "distcrawl", "up", "--nodes", count, *flags(**values)]
        return nodes.run(command, **options or {})

    return start


def children(run):
    return psutil.Process(run.process.pid).children(recursive=True)


def child_named(run, word):
    return next(child for child in children(run) if word in " ".join(child.cmdline()))


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def wait_for_pages(web):
    before = web.stats()["fetched"]
    wait_until(lambda: web.stats()["fetched"] >= before + 8, "some more pages")


def test_nodes_share_a_crawl_and_speak_as_one(up, web, tmp_path):
    job = tmp_path / ("long" * 40)
    values = {"DOWNLOAD_DELAY": 0.1, "DOWNLOAD_DELAYS": 1, "PROGRESS_INTERVAL": 0.5}
    output = up(seeds=web.seeds, JOBDIR=job, **values).wait().output
    assert exported_urls(job) == sorted(web.urls)
    assert len({record["node"] for record in export(job)}) == 2
    assert web.stats()["refetched"] == 0
    assert output.count("Did you mean DOWNLOAD_DELAY?") == output.count(" go to ") == 1
    assert "nodes 2" in output
    assert output.count("Finished after") == output.count("Results:") == 1
    assert output.endswith(f"Results: distcrawl export {job} > pages.jsonl\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_all_cleanly_and_the_printed_command_resumes(up, nodes, web, number):
    options = {"cwd": nodes.folder}
    run = up(3, options, seeds=web.seeds, JOBDIR=None, DOWNLOAD_DELAY=0.3).wait_for(STARTED)
    wait_for_pages(web)
    family = children(run)
    os.killpg(run.process.pid, number)
    assert "Stopped after" in run.wait().output
    assert have_ended(family)

    command = shlex.split(run.output.splitlines()[-1].removeprefix("To resume: "))
    command += ["--nodes", 2, *flags(DOWNLOAD_DELAY=0)]
    assert "Warning" not in nodes.run([sys.executable, "-m", *command], **options).wait().output
    (job,) = (nodes.folder / "crawls").iterdir()
    assert exported_urls(job) == sorted(web.urls)
    assert web.stats()["refetched"] == 0


def test_a_dead_node_and_a_dead_redis_are_replaced(up, web, job):
    run = up(seeds=web.seeds, DOWNLOAD_DELAY=0.15, CLUSTER_LEASE=2).wait_for(STARTED)
    wait_for_pages(web)
    child_named(run, "node-2").kill()
    run.wait_for("node-2 died (signal 9")
    child_named(run, "redis-server").kill()
    run.wait_for("Redis ended").wait()
    assert "Finished after" in run.output
    assert exported_urls(job) == sorted(web.urls)


@pytest.mark.parametrize("victims", ["supervisor", "everything"])
def test_the_crawl_resumes_after_kill_9_and_no_child_lingers(up, web, job, victims):
    run = up(seeds=web.seeds, DOWNLOAD_DELAY=0.3, CLUSTER_LEASE=2).wait_for(STARTED)
    wait_for_pages(web)
    assert "in use by process" in up().wait(1).output
    family = children(run)
    for child in family if victims == "everything" else []:
        child.suspend()
    run.kill()
    for child in family if victims == "everything" else []:
        child.kill()
    assert "The crawl now has DOWNLOAD_DELAY=0" in up(1, CLUSTER_LEASE=2).wait().output
    assert have_ended(family)
    assert exported_urls(job) == sorted(web.urls)


def test_retry_and_move_reach_the_private_redis_of_a_folder(up, nodes, serve, job, redis_server):
    site = serve({"/": page("/a")})
    up(seeds=[site.url()]).wait()
    assert "distcrawl up" in nodes.crawl(seeds=[site.url()], code=1).output
    site.routes["/a"] = page("/b")
    assert "Queued 1 of 1" in distcrawl("retry", job).stdout
    assert "distcrawl up" in distcrawl("move", job, redis_server.url).stdout
    assert "keeps its crawl on a Redis" in up().wait(1).output
    up(1, REDIS_URL=redis_server.url).wait()
    assert "2 fetched" in distcrawl("move", redis_server.url, job).stdout

    site.routes["/b"] = page()
    assert "Queued 1 of 1" in distcrawl("retry", job).stdout
    up(1).wait()
    assert exported_urls(job) == [site.url(path) for path in ("/", "/a", "/b")]


def test_the_private_redis_serves_only_its_user(up, web, job):
    run = up(1, seeds=web.seeds, DOWNLOAD_DELAY=5).wait_for(STARTED)
    assert not child_named(run, "redis-server").net_connections("inet")
    assert stat.S_IMODE((job / "redis" / "socket").resolve().parent.stat().st_mode) == 0o700
    assert "no failures" in distcrawl("retry", job).stdout
    assert "in use by process" in distcrawl("move", job, job.with_name("backup")).stderr
    run.signal(signal.SIGTERM).wait()


def test_a_password_reaches_no_output_file_or_command_line(up, web, job, tmp_path):
    with RedisServer(tmp_path / "server", "--requirepass", "hunter2") as server:
        url = f"redis://:hunter2@127.0.0.1:{server.port}"
        run = up(seeds=web.seeds, DOWNLOAD_DELAY=1, REDIS_URL=url).wait_for(STARTED)
        command_lines = [" ".join(child.cmdline()) for child in children(run)]
        run.signal(signal.SIGTERM).wait()
    files = [path.read_text(errors="replace") for path in job.rglob("*") if path.is_file()]
    assert len(command_lines) == 2
    assert "To resume" in run.output
    assert "hunter2" not in "".join([run.output, *command_lines, *files])


@pytest.mark.parametrize(
    ("pipeline", "words"), [("DiskFull", "No space left"), ("Broken", "cannot start")]
)
def test_a_node_that_cannot_work_ends_the_run(up, web, pipeline, words):
    run = up(seeds=web.seeds, ITEM_PIPELINES=with_pipeline(pipeline))
    assert run.process.wait(60) == 1
    (error,) = [line for line in run.output.splitlines() if line.startswith("Error: ")]
    assert words in error


@pytest.mark.parametrize(
    ("arguments", "path", "words"),
    [
        ("", None, "No seeds"),
        ("-a seeds=missing.txt", None, "missing.txt"),
        ("sight", None, "no spider sight"),
        ("-a seeds=missing.txt -o pages.jsonl", None, "distcrawl export"),
        ("-a seeds", None, "NAME=VALUE"),
        ("-s REDIS_URL=redis://:hunter2@127.0.0.1:1", None, "cannot be reached"),
        ("-a seeds=missing.txt", "", "apt install redis-server"),
    ],
)
def test_a_mistake_is_refused_in_one_line_and_leaves_nothing(tmp_path, arguments, path, words):
    env = environment() if path is None else environment(PATH=path)
    arguments = ["--nodes", 2, "-s", "JOBDIR=job", *arguments.split()]
    result = distcrawl("up", *arguments, cwd=tmp_path, env=env)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert words in line
    assert "hunter2" not in line
    assert not list(tmp_path.iterdir())
