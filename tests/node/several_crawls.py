"""A script that runs crawls one after another, and prints what each has left behind.

python -m tests.node.several_crawls reactor|asyncio SEED REDIS_URL
"""

import asyncio
import gc
import json
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.log import configure_logging
from scrapy.utils.reactor import install_reactor

from distcrawl.core.errors import CrawlError
from distcrawl.node.node import Node
from distcrawl.spiders.site import SiteSpider
from tests.addon.project import Links

ROUNDS = 2
SETTINGS = {
    "ADDONS": {"distcrawl.Addon": 0},
    "DOWNLOAD_DELAY": 0,
    "CLUSTER_BUCKETS": 4,
    "LOG_LEVEL": "WARNING",
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
}


async def crawl(name, spider, settings, **arguments):
    """Gives weak references to what it was made of."""
    runner = AsyncCrawlerRunner(SETTINGS | settings | {"JOBDIR": name})
    crawler = runner.create_crawler(spider)
    try:
        await runner.crawl(crawler, crawl=name, **arguments)
    except CrawlError as error:
        print(f"{name}: {error}", file=sys.stderr)
    return {"crawler": weakref.ref(crawler), "node": weakref.ref(Node.of(crawler))}


async def main(seed, redis_url, settings):
    # The default pool adds a thread whenever all are busy, so its size varies from run to run.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    shared, rounds = settings | {"REDIS_URL": redis_url}, []
    for number in range(ROUNDS):
        alive = []
        for name, spider, own, arguments in [
            ("site-sqlite", SiteSpider, settings, {"seeds": seed}),
            ("failing", SiteSpider, settings, {}),
            ("site-redis", SiteSpider, shared, {"seeds": seed}),
            ("links-sqlite", Links, settings, {"urls": seed}),
            ("links-redis", Links, shared, {"urls": seed}),
        ]:
            parts = await crawl(f"{name}-{number}", spider, own, **arguments)
            await asyncio.sleep(0.05)  # Cancelled tasks end, and closed sockets go.
            gc.collect()
            alive += [f"{name} {part}" for part, reference in parts.items() if reference()]
        files, threads = psutil.Process().num_fds(), threading.active_count()
        tasks = len(asyncio.all_tasks())
        rounds.append({"alive": alive, "files": files, "threads": threads, "tasks": tasks})
    print(json.dumps(rounds), flush=True)


if __name__ == "__main__":
    mode, *where = sys.argv[1:]
    configure_logging(SETTINGS)
    if mode == "asyncio":
        asyncio.run(main(*where, {"TWISTED_REACTOR_ENABLED": False}))
    else:
        install_reactor("twisted.internet.asyncioreactor.AsyncioSelectorReactor")
        from twisted.internet.task import react

        react(lambda reactor: deferred_from_coro(main(*where, {})))
