import re
import subprocess
import sys

import pytest
from scrapy.settings import Settings

from distcrawl.cluster.config import SETTINGS, CrawlConfig
from scripts.settings_reference import MEANINGS, PAGE, project_settings, reference
from tests.nodes import ROOT


def test_the_settings_reference_is_true_and_whole():
    settings = project_settings()
    assert PAGE.read_text(encoding="utf-8") == reference(), "python -m scripts.settings_reference"
    assert set(settings) - set(Settings()) - set(MEANINGS) == {"DISTCRAWL_PROJECT"}
    assert set(MEANINGS) <= set(settings)
    assert CrawlConfig().changed_by({name: settings[name] for name in SETTINGS}) == {}


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_link_between_pages_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_benchmark_that_the_figures_name_can_be_imported():
    names = set(re.findall(r"python -m (benchmarks\.\w+)", (ROOT / "docs/figures.md").read_text()))
    peers = ("benchmarks.extraction", "benchmarks.neardup")  # They need the extra `benchmark`.
    program = "import " + ", ".join(name for name in sorted(names) if not name.startswith(peers))
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
