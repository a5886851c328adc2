import json

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.crawlfile import CrawlFile
from distcrawl.ops.launch.fleet.pool import LaunchSpec
from distcrawl.ops.launch.pool import Arguments
from scripts.settings_reference import project_settings

TEXT = r"""
seeds = ["http://a.test/茶 叶", "http://b.test/"]
max_pages = 500
deny = ['\?sort=', '(?i)/print/']

[settings]
JOBDIR = "job"
ROBOTSTXT_OBEY = false
FILE_TYPES = ["application/pdf", "image/*"]
FIELDS = { price = ".price::text" }
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "distcrawl.settings")
    (tmp_path / "crawl.toml").write_text(TEXT, "utf-8")
    return tmp_path / "crawl.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_stands_for_options_however_windows_saves_it(path, encoding):
    path.write_text(TEXT, encoding, newline="\r\n")
    assert CrawlFile.read(str(path), project_settings()) == (
        "site",
        {
            "seeds": "http://a.test/茶%20叶 http://b.test/",
            "max_pages": "500",
            "deny": r"(?:\?sort=)|(?i:/print/)",
        },
        {
            "JOBDIR": str(path.parent / "job"),
            "ROBOTSTXT_OBEY": "False",
            "FILE_TYPES": "application/pdf,image/*",
            "FIELDS": '{"price": ".price::text"}',
        },
    )


def test_paths_count_from_its_folder_and_an_own_spider_may_have_any_names(path):
    (path.parent / "seeds.txt").touch()
    path.write_text('spider = "my.py"\nseeds = "seeds.txt"\ntopic = 1\n[settings]\nMY_KEY = 2')
    assert CrawlFile.read(str(path), project_settings()) == (
        str(path.parent / "my.py"),
        {"seeds": str(path.parent / "seeds.txt"), "topic": "1"},
        {"MY_KEY": "2"},
    )


def test_no_path_counts_from_the_current_folder(path, monkeypatch):
    (elsewhere := path.parent / "elsewhere").mkdir()
    (elsewhere / "seeds.txt").touch()
    monkeypatch.chdir(elsewhere)
    path.write_text('[settings.FEEDS]\n"pages.csv" = {}\n"stdout:" = {}')
    feeds = json.loads(CrawlFile.read(str(path), project_settings()).settings["FEEDS"])
    assert list(feeds) == [str(path.parent / "pages.csv"), "stdout:"]
    path.write_text('seeds = "seeds.txt"')
    with pytest.raises(CrawlError, match="count from the crawl file's folder"):
        CrawlFile.read(str(path), project_settings())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_page = 5", "no key max_page. Did you mean max_pages?"),
        ("[setings]\nJOBDIR = 'job'", "Did you mean settings?"),
        ("delay = 0", "Did you mean DOWNLOAD_DELAY among the [settings]?"),
        ("JOBDIR = 'job'", "JOBDIR is a setting"),
        ("[settings]\nmax_pages = 5", "Put it above [settings]"),
        ("[settings]\nDOWNLOAD_DELY = 0", "Did you mean DOWNLOAD_DELAY?"),
        ("[settings]\njobdir = 'job'", "Did you mean JOBDIR?"),
        ("scope = 'domian'", "did you mean domain?"),
        ("max_pages = 1.5", "max_pages=1.5 is not valid"),
        ("max_pages = true", "max_pages=True is not valid"),
        ("seeds = [1]", "seeds is not valid"),
        ("seeds = []", "seeds is empty"),
        ("settings = 1", "make it a table"),
        ("[settings]\nTEXT_FORMAT = 'markdwon'", "did you mean markdown?"),
        ("[settings]\nCOOKIES_ENABLED = 'perhaps'", "give True or False"),
        ("[settings]\nUSER_AGENT = ['a', 'b']", "USER_AGENT is not valid"),
        ("[settings]\nFILE_TYPES = ['pdf']", "give content types"),
        ("[settings]\nJOBDIR = 5", "JOBDIR is not valid"),
        ("[settings.FIELDS]\nprice = '.a::txt'", "for price, is no CSS selector"),
        ("\nseeds = http://a.test/", "line 2"),
        ("\nseeds = “http://a.test/”", "has a left double quotation mark there"),
        ("max_pages =\xa05", "has a no-break space there"),
        ("seeds = 'crawl.toml'", "is no list of seeds"),
        ("[settings]\nFEEDS = ['pages.csv']", "FEEDS is not valid"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(path, text, message):
    path.write_text(text, "utf-8")
    with pytest.raises(CrawlError) as error:
        CrawlFile.read(str(path), project_settings())
    assert str(error.value).startswith(f"{path}: ")
    assert message in str(error.value)


def test_up_and_node_take_it_and_the_command_line_wins(path):
    arguments = Arguments.parse(["-s", "JOBDIR=other", str(path), "-a", "crawl=tea"])
    assert (arguments.crawl, arguments.lacks_seeds) == ("tea", False)
    assert arguments.settings["JOBDIR"] == "other"
    assert json.loads(arguments.settings["FIELDS"]) == {"price": ".price::text"}
    assert arguments.words[0] == "site"
    assert str(path) not in arguments.words


def test_a_fleet_takes_it_and_leaves_its_jobdir_to_the_targets(path):
    spec = LaunchSpec.parse(str(path), {"max_pages": "7"}, {"REDIS_URL": "redis://127.0.0.1:1"})
    assert (spec.spider, spec.crawl.values["max_pages"]) == ("site", 7)
    assert spec.options.chosen["FIELDS"] == {"price": ".price::text"}
    assert spec.node_settings["JOBDIR"] == "job"
