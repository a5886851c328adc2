import json
import os
import re
import signal
import subprocess
import sys
import time

from distcrawl.cli.demo.sites import SITES

DISTCRAWL = [sys.executable, "-m", "distcrawl"]


def distcrawl(folder, *arguments):
    return subprocess.run([*DISTCRAWL, *arguments], cwd=folder, capture_output=True, text=True)


def export(job, *flags):
    return [json.loads(line) for line in distcrawl(job, "export", ".", *flags).stdout.splitlines()]


def test_the_demo_crawls_every_sample_page_politely_and_shows_records(tmp_path):
    demo = distcrawl(tmp_path, "demo")
    assert demo.returncode == 0, demo.stderr
    [job] = (tmp_path / "crawls").iterdir()
    pages = export(job)
    assert len(pages + export(job, "--duplicates")) == sum(len(site.articles) for site in SITES)
    assert {page["site_name"] for page in pages} == {site.name for site in SITES}
    [mars] = (page for page in pages if page["url"].endswith("/mars"))
    assert SITES[0].articles["Mars"] in mars["text"]
    assert any(failure["url"].endswith("/pluto") for failure in export(job, "--failures"))

    assert re.search(r"Fetched against robots.txt +0\n", demo.stdout)
    assert float(re.search(r"Shortest gap at one site +(\S+) s", demo.stdout)[1]) >= 1
    assert sum(f"  {page['url']}\n    site_name" in demo.stdout for page in pages) == 3
    assert f"distcrawl export crawls/{job.name}" in demo.stdout.replace("'", "")


def test_the_demo_takes_a_folder_and_passes_other_options_to_the_crawl(tmp_path):
    demo = distcrawl(tmp_path, "demo", "--job", "my job", "-a", "max_depth=0")
    assert demo.returncode == 0, demo.stderr
    assert [page["depth"] for page in export(tmp_path / "my job")] == [0] * len(SITES)
    assert "export 'my job'" in demo.stdout


def test_the_demo_leaves_a_folder_in_use_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    demo = distcrawl(tmp_path, "demo", "--job", ".")
    assert demo.returncode != 0
    [line] = demo.stderr.splitlines()
    assert "not empty" in line
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_ctrl_c_ends_the_demo_its_crawler_and_its_web_with_no_traceback(tmp_path):
    with subprocess.Popen(
        [*DISTCRAWL, "demo", "--job", "job"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as demo:
        while not ((tmp_path / "job").exists() and export(tmp_path / "job")):
            assert demo.poll() is None
            time.sleep(0.2)
        os.killpg(demo.pid, signal.SIGINT)  # As a terminal does.
        output, _ = demo.communicate()  # Returns once all three have let go of the pipe.
    assert demo.returncode == 0
    assert "run it again" in output
    assert "Traceback" not in output
