"""The sample crawl, stopped half-way, in a folder of `distcrawl node`.

    python -m tests.formats.node_sample

adds that folder to those of the current version. It is never written again after a release.
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from distcrawl.store.base import FORMAT
from tests.formats.sample import HERE, HOME, serve_sample
from tests.nodes import Nodes, environment, flags

LISTEN = "127.0.0.1:9461"  # A folder belongs to one address.
WITH_PLAIN_HOST_NAME = (
    "import socket; socket.gethostname = lambda: 'pc'; from distcrawl.cli.main import main; main()"
)


def run_node(nodes, site, **values):
    words = flags(
        DOWNLOAD_DELAY=0,
        DNS_OVERRIDES={"sample.test": "127.0.0.1"},
        EXTENSIONS={"tests.formats.sample.PlainHostName": 0},
        **values,
    )
    node = ("node", "--listen", LISTEN, "--dir", nodes.folder / "job")
    env = environment(http_proxy=site.url(""), DISTCRAWL_SECRET="the sample's secret")
    return nodes.run([sys.executable, "-c", WITH_PLAIN_HOST_NAME, *node, *words], env=env).wait()


def main():
    values = {"seeds": [HOME], "max_pages": 4, "max_depth": 3, "CLUSTER_BUCKETS": 2}
    with tempfile.TemporaryDirectory() as folder, closing(serve_sample()) as site:
        run_node(Nodes(Path(folder)), site, **values)
        for database in Path(folder).rglob("*.sqlite"):
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("VACUUM")
        left_out = shutil.ignore_patterns("*.log", "pid", "*lock", "in-hand")
        shutil.copytree(Path(folder, "job"), HERE / str(FORMAT) / "node", ignore=left_out)


if __name__ == "__main__":
    main()
