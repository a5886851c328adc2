import shutil
from contextlib import closing

import pytest

from distcrawl.store.base import FORMAT
from tests.formats.node_sample import run_node
from tests.formats.sample import HERE, HOME, serve_sample
from tests.nodes import exported_urls
from tests.sites import page


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_released_folder_of_distcrawl_node_is_resumed_whole(nodes, version):
    job = shutil.copytree(HERE / str(version) / "node", nodes.folder / "job")
    with closing(serve_sample()) as site:
        site.routes[HOME + "busy"] = page()
        run_node(nodes, site, max_pages="none", CLUSTER_LEASE=3)

    def urls(*paths):
        return sorted(HOME + path for path in paths)

    assert not set(site.paths()) & set(urls("", "1", "copy", "missing", "old"))
    assert exported_urls(job) == urls("", "1", "2", "3", "busy", "new")
    assert exported_urls(job, "--duplicates") == urls("copy", "late-copy")
    assert exported_urls(job, "--failures") == urls("missing")
