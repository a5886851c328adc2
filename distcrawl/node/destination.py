"""Where a node's results go: to its folder, which lists the crawl's nodes, and to RESULTS_URL."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from distcrawl.cluster.config import CrawlConfig
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.node.node import Node
from distcrawl.store.base import Store
from distcrawl.store.results import layout
from distcrawl.store.results.layout import Manifest, open_objects, read_manifest
from distcrawl.store.results.objects import FolderObjects, Objects, ObjectsUnavailable
from distcrawl.store.results.upload import Uploader, in_daemon_thread

PAUSES = (0.2, 0.8)
TIME_TO_UPLOAD = 5.0  # At a stop, for what follows the last commit. No page depends on that.


class Destination:
    """The runner calls `check` before it looks for its crawl, and `open` once it has joined."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._url: str | None = None
        self._objects: Objects | None = None
        self._switching: asyncio.Task[None] | None = None
        self._catching_up: asyncio.Task[None] | None = None

    async def check(self, store: Store) -> None:
        """So that no crawl is created with a wrong URL, or changed to one."""
        if url := self._node.config.values["RESULTS_URL"]:
            _, manifest = await self._reach(url)
            record = await store.describe()  # Second, since another node may be creating both.
            layout.refuse_other_crawl(url, manifest, record.id if record else None)

    async def check_unused(self) -> None:
        """Before a flush, whose new crawl could not go where the old one's results are."""
        if (url := self._node.config.values["RESULTS_URL"]) and (await self._reach(url))[1]:
            raise CrawlError(
                f"{url} holds this crawl's results, so nothing was flushed. Give the new crawl a "
                f"place of its own, such as RESULTS_URL={url}/2, or resume without "
                "SCHEDULER_FLUSH_ON_START."
            )

    async def open(self) -> None:
        """After the crawl has taken this node's values, and before the first commit."""
        node, crawl = self._node, self._node.crawl
        self._url = crawl.config.results_url
        await self._upload_to(self._url)
        crawl.config_listeners.append(self._follow)
        node.before_closing(self._close)
        self._follow(crawl.config)

    async def _reach(self, url: str) -> tuple[Objects, Manifest | None]:
        if not (self._objects and self._objects.url == url):
            self._objects = await in_daemon_thread(partial(open_objects, url))
        objects = self._objects
        if isinstance(objects, FolderObjects):
            await in_daemon_thread(objects.create)
        for pause in PAUSES:  # Another node may be writing the manifest.
            with suppress(layout.DamagedManifest):
                return objects, await in_daemon_thread(partial(read_manifest, objects))
            await asyncio.sleep(pause)
        return objects, await in_daemon_thread(partial(read_manifest, objects))

    async def _upload_to(self, url: str | None) -> None:
        node, crawl, name = self._node, self._node.crawl, self._node.frontier.node
        if self._catching_up:
            self._catching_up.cancel()
        node.results.uploader = await self._uploader(url) if url else None
        if url and crawl.control.nodes.get(name, url) != url:
            self._catching_up = asyncio.create_task(self._catch_up())
        else:
            await self._announce()

    async def _catch_up(self) -> None:
        """`refetch` believes the announcement, so the node's earlier records go first."""
        with suppress(CrawlError):  # The commit meets the same error, and `_close` tries again.
            await self._node.results.upload()
            await self._announce()

    async def _announce(self) -> None:
        crawl, name = self._node.crawl, self._node.frontier.node
        if (name, self._url) not in crawl.control.nodes.items():
            await crawl.announce("node", [name, self._url])

    async def _uploader(self, url: str) -> Uploader:
        node, crawl, control = self._node, self._node.crawl, self._node.crawl.control
        is_in_use = url in control.nodes.values()  # A node says so only after the manifest.
        objects, manifest = await self._reach(url)
        layout.refuse_other_crawl(url, manifest, crawl.record.id)
        if manifest is None and is_in_use:
            raise layout.results_gone(url)
        if manifest is None:  # Never again, since some servers lose an object whose PUT is cut.
            others = control.nodes.keys() - node.job.state.names
            manifest = Manifest(crawl.name, crawl.record.id, sorted(others))
            await in_daemon_thread(partial(layout.write_manifest, objects, manifest))
        # So every node learns at once whether it may write.
        await in_daemon_thread(partial(layout.write_node, objects, node.job.node, crawl.record.id))
        return Uploader(objects, crawl.record.id, node.job, node.results)

    def _follow(self, config: CrawlConfig) -> None:
        node, job, control = self._node, self._node.job, self._node.crawl.control
        if config.results_url != self._url:  # Another node resumed the crawl with a new one.
            self._url = config.results_url
            self._switching = asyncio.create_task(self._switch())
        state = replace(
            job.state,
            names=sorted({*job.state.names, node.frontier.node}),
            nodes=sorted({*job.state.nodes, *control.nodes}),
            refetched_nodes=sorted(control.refetched_nodes),
        )
        if state != job.state:
            job.state = state
            try:
                job.save_state()
            except CrawlError as error:
                node.fail(error)

    async def _switch(self) -> None:
        try:
            await self._upload_to(self._url)
        except CrawlError as error:
            self._node.fail(error)

    async def _close(self) -> None:
        """A finished crawl has no later run, and its folder may hold much from before the URL."""
        node = self._node
        if self._switching:
            await self._switching
        if self._catching_up:
            self._catching_up.cancel()
        if (uploader := node.results.uploader) and not (uploader.outage or node.error):
            await node.results.sync()
            try:
                async with asyncio.timeout(None if node.is_finished else TIME_TO_UPLOAD):
                    await uploader.try_upload()
            except (ObjectsUnavailable, TimeoutError):
                notices.warning(
                    f"{uploader.url} does not have the last lines of {node.job.folder}. "
                    "Run the same command to send them."
                )
            else:
                with suppress(CrawlError):  # Without it, `refetch` only fetches more than it must.
                    await self._announce()
