"""The egg of scrapyd-deploy, driven through scrapyd's own API."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from distcrawl.ops.launch.fleet.scrapyd import PACKAGES
from tests.fleet.scrapyds import PLAIN, Scrapyd, isolated
from tests.nodes import ROOT, exported_urls
from tests.servers import wait_until
from tests.sites import page

FILES = (".gitignore", "LICENSE", "README.md", "pyproject.toml", "scrapy.cfg", "setup.py")
QUICK = [f"{name}={value}" for name, value in PLAIN.items()]


def git(clone, *arguments):
    command = ["git", "-C", clone, *arguments]
    return subprocess.check_output(command, text=True, env=isolated(clone))


@pytest.fixture(scope="module")
def scrapyd(tmp_path_factory, python):
    folder = tmp_path_factory.mktemp("scrapyd") / "home"
    with closing(Scrapyd(folder, python, items_dir="items").launch()) as scrapyd:
        yield scrapyd


@pytest.fixture(scope="module", autouse=True)
def clone(tmp_path_factory, scrapyd):
    """A copy of the project, all of it staged, which has then been deployed."""
    clone = tmp_path_factory.mktemp("clone")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(ROOT / name, clone)
    with (clone / "scrapy.cfg").open("a") as config:
        config.write(f"[deploy:test]\nurl = {scrapyd.url}/\n")
    git(clone, "init", "--quiet")
    git(clone, "add", ".")
    scrapyd.ready()
    command = [sys.executable, "-m", "scrapyd_client.deploy", "test"]
    answer = subprocess.check_output(command, cwd=clone, env=isolated(clone), text=True)
    assert '"status": "ok"' in answer
    return clone


def test_deploying_leaves_the_tree_clean(clone):
    assert git(clone, "ls-files", "--modified", "--others", "--exclude-standard") == ""


def test_scrapyd_lists_the_spiders_though_its_python_has_no_distcrawl(scrapyd):
    attempt = [scrapyd.python, "-c", "import distcrawl"]
    result = subprocess.run(attempt, cwd=scrapyd.folder, env=scrapyd.env, capture_output=True)
    assert b"No module named 'distcrawl'" in result.stderr
    listed = scrapyd.session.get(f"{scrapyd.url}/listspiders.json?project=distcrawl").json()
    assert "site" in listed["spiders"]


def test_a_job_with_no_jobdir_runs_from_the_egg_and_logs_where_its_results_are(scrapyd, serve):
    site = serve({"/": page("/a"), "/a": page()})
    job = scrapyd.schedule(seeds=site.url(), setting=QUICK)
    log = scrapyd.log_when_done(job).splitlines()
    folder = scrapyd.folder / "crawls" / "site" / job
    assert log[0].endswith(".egg.")
    assert log[-2].startswith("Finished after")
    assert log[-1] == f"Results: distcrawl export {folder} > pages.jsonl"
    assert exported_urls(folder) == [site.url(), site.url("/a")]
    assert (folder / "crawl.log").read_text()
    items = scrapyd.session.get(f"{scrapyd.url}/items/distcrawl/site/{job}.jl").text
    assert len(items.splitlines()) == 2


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_cancelled_job_resumes_with_no_page_fetched_twice(
    store, scrapyd, endless, tmp_path, request
):
    seeds = tmp_path / "seeds.txt"
    seeds.write_text(endless.url())
    setting = [*QUICK, f"JOBDIR=jobs/{store}"]
    if store == "redis":
        setting.append(f"REDIS_URL={request.getfixturevalue('redis_server').url}")
    job = scrapyd.schedule(seeds=seeds, setting=setting)
    wait_until(lambda: len(endless.pages()) > 3, "some pages")
    scrapyd.post("cancel", job=job)
    folder = Path(scrapyd.folder, "jobs", store)
    assert f"To resume: schedule it again with JOBDIR={folder}\n" in scrapyd.log_when_done(job)
    before = len(endless.pages())

    endless.ending.set()
    assert "Finished after" in scrapyd.log_when_done(scrapyd.schedule(setting=setting))
    assert len(endless.pages()) == before + 1
    assert exported_urls(folder) == sorted(endless.pages())


def test_an_error_is_the_last_line_of_the_job_log(scrapyd):
    log = scrapyd.log_when_done(scrapyd.schedule(seeds="missing.txt"))
    assert log.splitlines()[-1].startswith("Error: ")
    assert "missing.txt" in log.splitlines()[-1]
    assert "Traceback" not in log
