import sys

import pytest

from tests.nodes import environment, flags


@pytest.fixture
def project(nodes, tmp_path):
    """Starts the stock `scrapy crawl` in the project of tests.addon.project."""

    def start(spider, job="job", *extra, **values):
        values = {"JOBDIR": tmp_path / job} | values
        command = [sys.executable, "-m", "scrapy", "crawl", spider, *flags(**values), *extra]
        settings = environment(SCRAPY_SETTINGS_MODULE="tests.addon.project")
        node = nodes.run(command, env=settings, cwd=tmp_path)
        node.job = values["JOBDIR"]
        return node

    return start
