from contextlib import closing

import pytest

from tests.frontier.simulation import Cluster


@pytest.fixture
def cluster(cleanup, tmp_path, monkeypatch):
    def make(routes, **settings):
        return cleanup.enter_context(closing(Cluster(tmp_path, monkeypatch, routes, **settings)))

    return make
