"""Bad input gets one line that names cause and remedy, and a non-zero exit."""

import json

import pytest

from tests.nodes import distcrawl, export, exported_urls
from tests.servers import free_port
from tests.sites import Answer, page

SEED = "seeds=http://127.0.0.1:1/"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("site", "-a seeds="),
        ("site -a seeds=missing.txt", "missing.txt"),
        ("site -a seeds=empty.txt", "empty.txt"),
        ("site -a seeds=prose.txt", "prose.txt"),
        (f"site -a {SEED} -a scope=planet", "host, path, domain"),
        (f"site -a {SEED} -a maxpages=3", "Did you mean max_pages?"),
        (f"site -a {SEED} -a max_pages=ten", "whole number"),
        (f"site -a {SEED} -a allow=(", "regular expression"),
        (f"site -a {SEED} -s DOWNLOAD_DELAY=-1", "0 or more"),
        (f"site -a {SEED} -s CONCURRENT_REQUESTS=many", "CONCURRENT_REQUESTS=many"),
        (f"site -a {SEED} -s DNS_OVERRIDES=a.test", "DNS_OVERRIDES"),
        (f"site -a {SEED} -s JOBDIR=empty.txt/job", "choose another folder"),
        (f"site -a {SEED} -s REDIS_URL=redis://:hunter2@127.0.0.1:1", "127.0.0.1:1"),
        (f"site -a {SEED} -s JOBDIR=job -o empty.txt/out.csv", "Cannot write the feed"),
        (f"site -a {SEED} -s RETRY_ENABLED=no", "True or False"),
        (f"site -a {SEED} -s CONCURRENT_ITEMS=0", "1 or more"),
        (f"site -a {SEED} -s REDIS_PARAMS=hunter2", "give JSON"),
        (f'site -a {SEED} -s ITEM_PIPELINES={{"no.Such":1}}', "no.Such"),
        ("site REDIS_URL=redis://:hunter2@127.0.0.1:1", "Name one spider"),
        (f"sight -a {SEED}", "Choose from"),
        ("site seeds.txt", "-a seeds="),
        (f"site -a {SEED} -s max_pages=3", "-a max_pages="),
        (f"site -a {SEED} -s MAX_DEPTH=3", "-a max_depth="),
        (f"http://127.0.0.1:1/ -a {SEED}", "not both"),
    ],
)
def test_a_mistake_is_refused_in_one_line_and_leaves_nothing(tmp_path, arguments, words):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "prose.txt").write_text("this is no URL\n")
    result = distcrawl("crawl", *arguments.split(), cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0
    assert words in line
    assert "hunter2" not in line
    assert not (tmp_path / "crawls").exists()


def test_one_bad_line_gets_a_warning_with_its_number(nodes, serve, tmp_path):
    site = serve({"*": page()})
    (tmp_path / "seeds.txt").write_text(f"{site.url('/a')}\nnot a url\n{site.url('/b')}\n")
    node = nodes.crawl(seeds=tmp_path / "seeds.txt")
    assert "line 2" in node.output.lower()
    assert exported_urls(node.job) == [site.url("/a"), site.url("/b")]


def test_a_jobdir_in_use_is_refused(nodes, serve):
    site = serve({"/": Answer(page(), delay=100)})
    first = nodes.start(seeds=[site.url()]).wait_for("Results and log")
    (line,) = nodes.crawl(seeds=[site.url()], code=1).output.splitlines()
    assert f"in use by process {first.process.pid}" in line


def test_other_seeds_or_another_crawl_in_the_same_jobdir_are_refused(nodes, serve):
    site = serve({"*": page()})
    nodes.crawl(seeds=[site.url("/a"), site.url("/b")])
    nodes.crawl(seeds=[site.url("/b"), site.url("/a"), site.url("/a")])
    output = nodes.crawl(seeds=[site.url("/c")], code=1).output
    assert "-a crawl=" in output
    assert "distcrawl add" in output
    assert "-a crawl=" in nodes.crawl(seeds=[site.url("/c")], crawl="other", code=1).output
    assert len(site.visits) == 3


def test_unreachable_seeds_are_an_error_and_are_tried_again_next_time(nodes, serve):
    site = serve({"/robots.txt": b"", "/": page()})
    seeds = [site.url(), f"http://127.0.0.1:{free_port()}/"]
    node = nodes.crawl(seeds=seeds, RETRY_TIMES=0, code=1)
    assert "Every seed was unreachable" in node.output.splitlines()[-1]
    del site.routes["/robots.txt"]
    assert exported_urls(nodes.crawl(seeds=seeds).job) == [site.url()]


def test_a_misspelt_setting_gets_a_warning(nodes, serve, tmp_path):
    site = serve({"/": page()})
    node = nodes.crawl("job", "-O", tmp_path / "out.json", seeds=[site.url()], DOWNLOAD_DELAI=3)
    assert "Did you mean DOWNLOAD_DELAY?" in node.output
    assert len(json.loads((tmp_path / "out.json").read_text())) == 1


def test_the_resume_line_hides_the_password(nodes, serve, redis_server):
    redis_server.client().config_set("requirepass", "hunter2")
    site = serve({"*": page("/a", "/b")})
    url = redis_server.url.replace("//", "//:hunter2@")
    node = nodes.crawl(seeds=[site.url()], max_pages=1, REDIS_URL=url, LOG_LEVEL="DEBUG")
    assert "redis://:***@" in node.output
    assert "hunter2" not in node.output
    assert not [path for path in node.job.iterdir() if b"hunter2" in path.read_bytes()]


def test_a_resume_reads_the_seeds_file_only_if_it_has_changed(nodes, serve, tmp_path):
    site, seeds = serve({"*": page()}), tmp_path / "seeds.txt"
    seeds.write_text(f"{site.url()}\nnot a url\n")
    assert "line 2" in nodes.crawl(seeds=seeds).output
    assert "line 2" not in nodes.crawl(seeds=seeds).output
    seeds.write_text(site.url("/other"))
    assert "other seeds" in nodes.crawl(seeds=seeds, code=1).output


def test_an_answer_that_withholds_its_content_is_no_page(nodes, serve):
    routes = {
        "/empty": Answer(status=202),
        "/challenge": Answer("<title></title><script>solve()</script>", 202),
        "/nothing": Answer(status=204, headers={"Content-Type": None}),
        "/queued": Answer(page(), 202),
    }
    site = serve({"/": page(*routes)} | routes)
    job = nodes.crawl(seeds=[site.url()]).job
    assert exported_urls(job) == [site.url(), site.url("/queued")]
    assert exported_urls(job, "--failures") == [site.url("/challenge"), site.url("/empty")]
    assert [skip["reason"] for skip in export(job, "--skipped")] == ["HTTP 204 with no content"]


def test_urls_alone_are_seeds_and_a_second_run_says_that_it_fetched_nothing(serve, tmp_path):
    site = serve({"*": page()})
    urls = [site.url("/a"), site.url("/b")]
    command = ("crawl", *urls, "-s", "JOBDIR=job", "-s", "DOWNLOAD_DELAY=0")
    assert "fetched nothing" not in distcrawl(*command, cwd=tmp_path).stderr
    assert exported_urls(tmp_path / "job") == urls
    again = distcrawl(*command, cwd=tmp_path)
    assert again.returncode == 0
    assert "this run fetched nothing" in again.stderr
    assert "distcrawl recrawl job" in again.stderr


def test_a_hook_that_always_raises_is_not_blamed_on_the_network(serve, tmp_path):
    site = serve({"/": page()})
    source = (
        "from distcrawl import SiteSpider\n"
        "class Mine(SiteSpider):\n"
        "    def process_record(self, record, response):\n"
        "        return {'name': record['titel']}\n"
    )
    (tmp_path / "my.py").write_text(source)
    options = ("-a", f"seeds={site.url()}", "-s", "JOBDIR=job", "-s", "DOWNLOAD_DELAY=0")
    error = distcrawl("crawl", "my.py", *options, cwd=tmp_path).stderr.splitlines()[-1]
    assert error.startswith("Error: The spider raised")
    assert error.endswith("job/crawl.log.")
    assert "record['titel']" in (tmp_path / "job" / "crawl.log").read_text()
    (tmp_path / "my.py").write_text(source.replace("titel", "title"))
    distcrawl("crawl", "my.py", *options, cwd=tmp_path)
    assert exported_urls(tmp_path / "job") == [site.url()]


def test_a_report_with_no_folder_is_refused_before_the_audit(serve, tmp_path):
    site = serve({"/": page()})
    result = distcrawl("audit", site.url(), "--report", "no/audit.html", cwd=tmp_path)
    assert result.returncode == 2
    assert "There is no folder no" in result.stderr
    assert not site.visits


def test_a_misspelt_demo_starts_nothing(tmp_path):
    result = distcrawl("demo", "stie", cwd=tmp_path)
    assert "no such demo" in result.stderr
    assert not result.stdout


def test_extract_takes_a_saved_page(tmp_path):
    html = "\n<!doctype html><meta charset=latin1><title>Café</title><p class=price>3.50"
    (tmp_path / "saved.html").write_bytes(html.encode("latin1"))
    result = distcrawl("extract", "saved.html", "-s", 'FIELDS={"price": ".price"}', cwd=tmp_path)
    record = json.loads(result.stdout)
    assert (record["url"], record["title"], record["price"]) == ("saved.html", "Café", "3.50")
