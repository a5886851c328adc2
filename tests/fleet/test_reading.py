"""What a fleet reads: scrapy.cfg, and the end of a job's log."""

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.node.scrapyd import STARTED
from distcrawl.ops.launch.fleet.pool import JobExit
from distcrawl.ops.launch.fleet.scrapyd import read_targets

STOPPED = "Stopped after 1.0 s.\nResults: distcrawl export '/my job' > pages.jsonl\n"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return tmp_path / "scrapy.cfg"


def test_named_targets_inherit_from_the_default_one_and_replace_it(config):
    config.write_text("[deploy]\nurl = http://a\nproject = p\n[deploy:b]\nurl = http://b/\n")
    assert [(t.name, t.url, t.project) for t in read_targets([])] == [("b", "http://b", "p")]
    assert [target.url for target in read_targets(["default"])] == ["http://a"]
    with pytest.raises(CrawlError, match="Choose from: default, b"):
        read_targets(["c"])


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("", "Add a section"),
        ("[deploy:a]\nurl = a:6800", "url = http://"),
        ("[deploy:a]\nurl = http://me:hush@a", "lines of their own"),
        ("[deploy:a]\nurl = http://a\npassword = 5%hush", "write % as %%"),
    ],
)
def test_a_bad_scrapy_cfg_gets_a_remedy_that_quotes_no_password(config, text, remedy):
    config.write_text(text)
    with pytest.raises(CrawlError, match=remedy) as error:
        read_targets([])
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("log", "ending"),
    [
        (STOPPED, JobExit(clean="Stopped", folder="/my job")),
        (f"{STOPPED}{STARTED}\nfetched 3\n", JobExit()),
        (f"{STOPPED}{STARTED}\nError: No seeds.\n", JobExit(error="No seeds.")),
        ("Traceback:\n  ...\nImportError: no x\n", JobExit(error="ImportError: no x")),
        ("Traceback:\n  ...\nValueError: one page\nfetched 3\n", JobExit()),
    ],
)
def test_only_the_end_of_the_last_run_says_how_a_job_ended(log, ending):
    assert JobExit.from_log(log) == ending
