"""`distcrawl retry`, and the options that all control commands share."""

import pytest

from tests.nodes import distcrawl, environment, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, page


@pytest.fixture
def site(serve):
    return serve({"/": page("/gone", "/closed"), "/closed": Answer(status=403)})


def retry(*arguments, **options):
    result = distcrawl("retry", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_mended_failures_are_fetched_by_the_next_run_and_no_longer_listed(nodes, site):
    job = nodes.crawl(seeds=[site.url()]).job
    site.routes["/closed"] = page("/beyond")
    site.routes["/beyond"] = page()
    assert "Queued 2 of 2 failed URLs again. To fetch them, resume" in retry(job)
    nodes.crawl()
    assert exported_urls(job) == [site.url(path) for path in ("/", "/beyond", "/closed")]
    assert exported_urls(job, "--failures") == [site.url("/gone")]
    assert site.paths().count("/") == 1


def test_a_reason_chooses_among_the_failures(nodes, site):
    job = nodes.crawl(seeds=[site.url()], crawl="news").job
    assert "Queued 0 of 2" in retry("--job", job, "--reason", "HTTP 5")
    assert "Queued 1 of 2" in retry("--job", job, "--reason", "40[13]")
    nodes.crawl(crawl="news")
    assert (site.paths().count("/closed"), site.paths().count("/gone")) == (2, 1)


@pytest.mark.parametrize("on_redis", [False, True])
def test_a_running_crawl_takes_up_its_failures(nodes, site, serve, redis_server, on_redis):
    endless = serve({"*": Answer(page(), delay=100)})
    url = redis_server.url if on_redis else None
    node = nodes.start(
        seeds=[site.url(), endless.url(host="endless.test")],
        DNS_OVERRIDES={"endless.test": endless.address},
        REDIS_URL=url,
        PROGRESS_INTERVAL=0.1,
    )
    node.wait_for("failed 2")
    site.routes["/closed"] = site.routes["/gone"] = page()
    output = retry(*["--redis", url] if on_redis else ["--job", node.job])
    assert "Queued 2 of 2 failed URLs again. The running nodes" in output
    wait_until(lambda: len(export(node.job)) == 3, "the mended pages")
    assert not export(node.job, "--failures")


def test_the_environment_names_the_redis_for_nodes_and_commands(nodes, site, redis_server):
    options = {"env": environment(DISTCRAWL_REDIS_URL=redis_server.url)}
    job = nodes.crawl(seeds=[site.url()], options=options).job
    assert "lives on a Redis. Use --redis" in distcrawl("retry", job).stderr
    assert "no crawl other" in distcrawl("retry", "--crawl", "other", **options).stderr
    assert "Queued 2 of 2" in retry(**options)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--job DIR or --redis URL"),
        ("--job . --redis redis://:hunter2@127.0.0.1:1", "either"),
        ("--job missing", "missing is not a folder"),
        (".", "holds no crawl"),
        (". --reason (", "regular expression"),
        ("--redis redis://:hunter2@127.0.0.1:1", "cannot be reached"),
        ("--job redis:/:hunter2@127.0.0.1:1", "malformed"),
    ],
)
def test_a_mistake_is_refused_in_one_line_and_leaves_nothing(tmp_path, arguments, words):
    result = distcrawl("retry", *arguments.split(), cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert words in line
    assert "hunter2" not in line
    assert not list(tmp_path.iterdir())
