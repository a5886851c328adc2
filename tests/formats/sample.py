"""A small crawl, stopped half-way, as each format version stored it.

    python -m tests.formats.sample

writes the folder of the current version. Those of released versions are never written again.
"""

import base64
import json
import random
import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from distcrawl.store.base import FORMAT
from tests.nodes import Nodes, environment
from tests.servers import RedisServer
from tests.sites import Answer, Site, page, redirect

HERE = Path(__file__).parent
HOME = "http://sample.test/"
WORDS = [a + b + c for a in "bdfgk" for b in "aeiou" for c in ("lo", "mi", "na", "ru")]


def article(number):
    rng = random.Random(number)
    return "</p><p>".join(" ".join(rng.choices(WORDS, k=12)) + "." for _ in range(12))


ROUTES = {
    "robots.txt": "User-agent: *\nDisallow: /private",
    "": page("/1", "/copy", "/missing", "/busy", "/old", "/2", "/3", "/late-copy", "/private"),
    "1": page(text=article(1)),
    "copy": page(text=article(1)),
    "late-copy": page(text=article(1)),
    "missing": Answer(status=404),
    "busy": Answer(status=500),
    "old": redirect("/new"),
    "new": page(text=article(4)),
    "2": page("/1", "/private", text=article(2)),
    "3": page(text=article(3)),
}


class PlainHostName:
    def __init__(self):
        socket.gethostname = lambda: "pc"


def crawl(nodes, site, job, **values):
    """The site is reached as a proxy, so that the stored URLs need no port."""
    return nodes.crawl(
        job,
        options={"env": environment(http_proxy=site.url(""))},
        DNS_OVERRIDES={"sample.test": "127.0.0.1"},
        EXTENSIONS={"tests.formats.sample.PlainHostName": 0},
        **values,
    )


def serve_sample():
    return Site({HOME + path: answer for path, answer in ROUTES.items()})


def main():
    target = HERE / str(FORMAT)
    shutil.rmtree(target, ignore_errors=True)
    values = {"seeds": [HOME], "max_pages": 4, "max_depth": 3, "CLUSTER_BUCKETS": 2}
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as redis:
        for name, url in (("embedded", None), ("shared", redis.url)):
            with closing(serve_sample()) as site:
                job = crawl(Nodes(Path(folder)), site, name, REDIS_URL=url, **values).job
            for database in job.glob("*.sqlite"):
                with closing(sqlite3.connect(database)) as connection:
                    connection.execute("VACUUM")
            left_out = shutil.ignore_patterns("crawl.log", "pid", "lock", "in-hand")
            shutil.copytree(job, target / name, ignore=left_out)
        client = redis.client()
        dumps = {key.decode(): base64.b64encode(client.dump(key)).decode() for key in client.keys()}  # noqa: SIM118
        (target / "redis.json").write_text(json.dumps(dumps, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
