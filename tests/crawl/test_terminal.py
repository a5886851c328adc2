import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.nodes import ROOT, environment, flags

FIGURES = ("fetched", "queued", "failed", "duplicates", "pages/s", "hosts waiting")


def test_a_pipe_gets_plain_lines_with_the_figures(nodes, serve_web):
    web = serve_web(hosts=2, pages=15)
    output = nodes.crawl(seeds=web.seeds, DOWNLOAD_DELAY=0.1, PROGRESS_INTERVAL=0.4).output
    assert [line for line in output.splitlines() if all(name in line for name in FIGURES)]
    assert "\x1b" not in output
    assert "Warning" not in output


def test_a_plain_crawl_imports_no_tools_for_items_of_other_classes(serve_web, tmp_path):
    arguments = flags(seeds=serve_web(hosts=1, pages=2).seeds, DOWNLOAD_DELAY=0, JOBDIR=tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "distcrawl", "crawl", "site", *arguments]
    run = subprocess.run(command, capture_output=True, cwd=ROOT, env=environment(), check=True)
    assert b"scrapy.crawler" in run.stderr
    assert b"itemadapter" not in run.stderr


def test_a_terminal_gets_a_live_display(serve_web, tmp_path):
    web = serve_web(hosts=2, pages=15)
    ours, theirs = pty.openpty()
    arguments = flags(seeds=web.seeds, DOWNLOAD_DELAY=0.1, JOBDIR=tmp_path)
    command = [sys.executable, "-m", "scrapy", "crawl", "site", *arguments]
    env = environment(TERM="xterm", COLUMNS="100")
    with subprocess.Popen(command, stderr=theirs, cwd=ROOT, env=env) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while data := screen.read(4096):
                shown += data
    assert process.returncode == 0
    assert all(name.encode() in shown for name in FIGURES)
    assert b"\x1b[2K" in shown  # It redraws in place.
    assert b"30 pages" in shown
