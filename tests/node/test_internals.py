"""What we rely on in Scrapy beyond its public interface. These run stock Scrapy, with no add-on."""

import asyncio
import gzip
import inspect
import json
import ssl
import sys
from collections import defaultdict
from importlib.util import find_spec
from unittest.mock import AsyncMock, Mock

import pytest
from scrapy import Request, Spider, cmdline, signals
from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.exceptions import (
    DontCloseSpider,
    DownloadCancelledError,
    DropItem,
    IgnoreRequest,
    StopDownload,
)
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.http.cookies import CookieJar
from scrapy.settings import Settings

from distcrawl.node import internals

URL = "http://a.test/"
SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "LOG_INSTALL_ROOT_HANDLER": False,
    "DOWNLOAD_DELAY": 0,
    "HTTPPROXY_ENABLED": False,
}


class Idle(Spider):
    name = "idle"

    def __init__(self, *arguments, **options):
        super().__init__()


@pytest.fixture
async def running():
    """Gives a crawler whose engine has nothing to do."""
    started = []

    async def start(*arguments, options=None, **settings):
        crawler, is_idle = Crawler(Idle, SETTINGS | settings), asyncio.Event()

        def stay_open():
            is_idle.set()
            raise DontCloseSpider

        crawler.signals.connect(stay_open, signals.spider_idle, weak=False)
        task = asyncio.create_task(crawler.crawl_async(*arguments, **options or {}))
        task.add_done_callback(lambda _: is_idle.set())
        await is_idle.wait()
        assert not task.done(), task.result()
        started.append((crawler, task))
        return crawler

    yield start
    for crawler, task in started:
        if not internals.is_closing(crawler.engine):
            await crawler.engine.close_spider_async()
        await task


def middleware_of(crawler, kind):
    (found,) = [m for m in crawler.engine.downloader.middleware.middlewares if type(m) is kind]
    return found


async def until(condition):
    async with asyncio.timeout(3):  # Less than the engine's sleep.
        while not condition():
            await asyncio.sleep(0.001)


@pytest.mark.parametrize(
    ("command", "is_trial"),
    [
        ("python /bin/scrapy shell", True),
        ("python -u -m scrapy parse x", True),
        ("python -m scrapy crawl check", False),
        ("python script.py shell", False),
    ],
)
def test_the_trial_commands_are_scrapys_and_are_told_from_a_crawl(monkeypatch, command, is_trial):
    assert all(find_spec(f"scrapy.commands.{name}") for name in internals.TRIAL_COMMANDS)
    monkeypatch.setattr(sys, "orig_argv", command.split())
    assert internals.is_trial_command() is is_trial


async def test_a_component_that_is_being_built_finds_the_spiders_arguments(running):
    found = []

    class Extension:
        @classmethod
        def from_crawler(cls, crawler):
            found.append(internals.spider_arguments(crawler))
            return cls()

    crawler = await running("first", options={"size": 2}, EXTENSIONS={Extension: 0})
    assert found == [{0: "first", "size": 2}]
    assert internals.spider_arguments(crawler) == {}
    assert inspect.unwrap(Crawler.crawl).__code__.co_qualname == "Crawler.crawl"


async def test_a_woken_engine_asks_its_scheduler_at_once(running):
    crawler, answers = await running(), []
    await asyncio.sleep(0.02)
    crawler.engine._slot.scheduler.enqueue_request(Request("data:,", answers.append))
    await asyncio.sleep(0.05)
    assert not answers
    internals.wake_engine(crawler)
    await until(lambda: answers)


async def test_a_stop_is_announced_while_a_download_is_still_under_way(running):
    may_answer, announced = asyncio.Event(), []

    class Slow:
        async def process_request(self, request):
            await may_answer.wait()

    crawler = await running(DOWNLOADER_MIDDLEWARES={Slow: 1})
    engine = crawler.engine
    internals.before_closing_spider(engine, lambda: announced.append(len(engine.downloader.active)))
    engine.crawl(Request("data:,", lambda response: None))
    await until(lambda: engine.downloader.active)
    assert not internals.is_closing(engine)
    stop = asyncio.create_task(crawler.stop_async())
    await until(lambda: announced)
    assert announced == [1]
    assert internals.is_closing(engine)
    may_answer.set()
    await stop


async def test_a_stop_during_the_close_waits_for_all_of_it(running):
    begun, may_close = asyncio.Event(), asyncio.Event()

    class Slow:
        async def close_spider(self):
            await engine.close_spider_async()  # This one must not wait for itself.
            begun.set()
            await may_close.wait()

    crawler = await running(ITEM_PIPELINES={Slow: 1})
    engine = crawler.engine
    internals.before_closing_spider(engine, lambda: None)
    closing = asyncio.create_task(engine.close_spider_async())
    await begun.wait()
    stop = asyncio.create_task(crawler.stop_async())
    assert not (await asyncio.wait([stop], timeout=0.2))[0]
    may_close.set()
    await stop
    assert closing.done()


async def test_an_engine_is_closing_from_the_first_step_of_closing_its_spider(running):
    engine = (await running()).engine
    closing = asyncio.create_task(engine.close_spider_async())
    await asyncio.sleep(0)
    assert engine.running
    assert internals.is_closing(engine)
    await closing
    assert internals.is_closing(engine)


async def test_a_schemes_handler_is_found(running):
    downloader = (await running()).engine.downloader
    assert type(internals.handler_for(downloader, "data")).__name__ == "DataURIDownloadHandler"
    assert internals.handler_for(downloader, "unknown") is None


async def test_a_new_size_limit_holds_for_decompression_and_for_scrapys_handler(running, serve):
    crawler = await running()
    middleware = middleware_of(crawler, HttpCompressionMiddleware)
    packed = Response(URL, headers={"Content-Encoding": "gzip"}, body=gzip.compress(b"x" * 100))
    assert len(middleware.process_response(Request(URL), packed.copy()).body) == 100
    internals.set_max_size(middleware, 50)
    with pytest.raises(IgnoreRequest):
        middleware.process_response(Request(URL), packed)

    handler = internals.handler_for(crawler.engine.downloader, "http")
    url = serve({"/": "x" * 100}).url()
    assert len((await handler.download_request(Request(url))).body) == 100
    internals.set_max_size(handler, 50)
    with pytest.raises(DownloadCancelledError):
        await handler.download_request(Request(url))


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT"])
async def test_a_redirect_is_the_one_that_scrapy_would_make(running, method):
    middleware, target = middleware_of(await running(), RedirectMiddleware), "http://b.test/"
    headers, body = {"Authorization": "secret"}, b"form" * (method in ("POST", "PUT"))
    for status in (301, 302, 303, 307, 308):
        request = Request(URL, method=method, headers=headers, body=body)
        response = Response(URL, status, {"Location": target}, request=request)
        ours = internals.redirected(middleware, request, response, target)
        assert ours.to_dict() == middleware.process_response(request, response).to_dict()
        assert (ours.url, ours.meta["redirect_urls"]) == (target, [URL])
        assert "Authorization" not in ours.headers


def test_scrapy_judges_a_cookies_domain_by_the_suffix_list_that_we_give_it(monkeypatch):
    monkeypatch.setattr(cookies, "_split_domain", None)
    internals.use_bundled_suffix_list()
    assert cookies._split_domain.suffix_list_urls == ()
    assert cookies._is_public_domain("github.io")
    assert not cookies._is_public_domain("example.org")


def test_scrapy_runs_the_one_command_that_it_is_offered(monkeypatch):
    class Command(ScrapyCommand):
        requires_crawler_process = False

        def short_desc(self):
            return "ours"

        def run(self, args, opts):
            self.exitcode = int(args[0])

    monkeypatch.setattr(cmdline, "_get_commands_dict", cmdline._get_commands_dict)
    internals.offer_only("crawl", Command())
    with pytest.raises(SystemExit, match="7"):
        cmdline.execute(["scrapy", "crawl", "7"], Settings())


def test_a_jars_own_table_is_by_domain_path_and_name():
    jar, later = CookieJar(), Request(URL + "shop")
    jar.extract_cookies(Response(URL, headers={"Set-Cookie": "id=1; Path=/shop"}), Request(URL))
    table = internals.cookies_by_domain(jar)
    table["a.test"]["/shop"]["id"].value = "2"
    jar.add_cookie_header(later)
    assert later.headers["Cookie"] == b"id=2"


def test_a_signal_handler_can_stop_a_download():
    def stop(headers):
        raise StopDownload(fail=headers == "fail")

    def respond(headers):
        signal = signals.headers_received
        stopped = internals.check_stop_download(signal, crawler, Request(URL), headers=headers)
        html = Headers({"Content-Type": "text/html"})
        return internals.make_response(url=URL, status=200, headers=html, stop_download=stopped)

    crawler = Crawler(Idle, SETTINGS)
    assert (type(respond("")), respond("").flags) == (HtmlResponse, [])
    crawler.signals.connect(stop, signals.headers_received)
    assert respond("").flags == ["download_stopped"]
    with pytest.raises(StopDownload):
        respond("fail")


def test_a_bind_address_gets_a_port():
    given = [None, "127.0.0.1", ("127.0.0.1", 5)]
    assert [*map(internals.normalize_bind_address, given)] == [None, ("127.0.0.1", 0), given[2]]


@pytest.mark.parametrize(("verifies", "mode"), [(True, ssl.CERT_REQUIRED), (False, ssl.CERT_NONE)])
def test_the_tls_context_follows_the_settings(verifies, mode):
    context = internals.make_ssl_context(Settings({"DOWNLOAD_VERIFY_CERTIFICATES": verifies}))
    assert (context.verify_mode, context.check_hostname) == (mode, verifies)


async def test_playwrights_handler_launches_its_browser_when_asked(running, monkeypatch):
    from scrapy_playwright.handler import HTTP11DownloadHandler, ScrapyPlaywrightDownloadHandler

    # Only its plain downloads need Twisted's reactor.
    monkeypatch.setattr("scrapy_playwright.handler.verify_installed_reactor", Mock())
    monkeypatch.setattr(HTTP11DownloadHandler, "__init__", Mock(return_value=None))
    handler = ScrapyPlaywrightDownloadHandler.from_crawler(await running())
    provider = AsyncMock(**{"launch_browser.return_value": Mock()})
    handler.browser_provider_cls = lambda config: provider
    await internals.launch_browser(handler)
    assert [name for name, *_ in provider.method_calls] == ["start", "launch_browser"]
    assert handler.browser is provider.launch_browser.return_value


async def test_every_batch_of_a_feed_starts_and_closes_through_our_names(running, tmp_path):
    steps, template = [], f"{tmp_path}/%(name)s-%(batch_id)d.json"

    class Feeds(internals.FeedExporter):
        def start_batch(self, batch_id, uri, template, spider):
            assert uri == self.uri_of_batch(batch_id, template, spider)
            steps.append(("start", batch_id))
            return super().start_batch(batch_id, uri, template, spider)

        async def close_batch(self, slot, spider):
            assert asyncio.current_task() in self.closing_batches
            steps.append(("close", slot.batch_id))
            await super().close_batch(slot, spider)

    crawler = await running(
        FEEDS={template: {"format": "json", "batch_item_count": 2}},
        EXTENSIONS={Feeds: 0, "scrapy.extensions.feedexport.FeedExporter": None},
    )
    crawler.engine.crawl(Request("data:,", lambda response: [{"n": n} for n in range(3)]))
    await until(lambda: crawler.stats.get_value("item_scraped_count") == 3)
    await crawler.engine.close_spider_async()
    assert steps == [("start", 1), ("start", 2), ("close", 1), ("close", 2)]
    assert [len(json.loads(file.read_text())) for file in sorted(tmp_path.iterdir())] == [2, 1]


async def test_a_request_is_finished_once_it_is_in_neither_active_set(running):
    """Looks at every pass of the loop. No step may come after a request has left both sets."""
    steps = defaultdict(list)

    async def step(url, name):
        await asyncio.sleep(0.003)
        steps[url.removeprefix("data:,")].append(name)

    class Middleware:
        async def process_request(self, request):
            await step(request.url, "download")
            if "error" in request.url:
                raise LookupError
            if "ignored" in request.url:
                raise IgnoreRequest
            return Request("data:,target", parse) if "redirect" in request.url else None

    class Pipeline:
        async def process_item(self, item):
            await step(item["url"], "pipeline")
            if "dropped" in item["url"]:
                raise DropItem
            return item

    async def parse(response):
        await step(response.url, "callback")
        yield {"url": response.url}
        if "raises" in response.url:
            raise LookupError
        yield Request("data:,link", lambda response: None, meta={"parent": response.url})

    async def errback(failure):
        await step(failure.request.url, "errback")
        yield {"url": failure.request.url}

    def scheduled(request):
        if parent := "redirect" if "target" in request.url else request.meta.get("parent"):
            steps[parent.removeprefix("data:,")].append("scheduled")

    crawler = await running(DOWNLOADER_MIDDLEWARES={Middleware: 1}, ITEM_PIPELINES={Pipeline: 1})
    crawler.signals.connect(scheduled, signals.request_scheduled)
    engine, at_leaving = crawler.engine, {}
    for name in ("page", "dropped", "raises", "error", "ignored", "redirect"):
        engine.crawl(request := Request(f"data:,{name}", parse, errback=errback))
        await until(lambda request=request: request in engine.downloader.active)
        while request in engine.downloader.active or request in engine.scraper.slot.active:
            await asyncio.sleep(0)
        at_leaving[name] = sorted(steps[name])
    assert at_leaving == {
        "page": ["callback", "download", "pipeline", "scheduled"],
        "dropped": ["callback", "download", "pipeline", "scheduled"],
        "raises": ["callback", "download", "pipeline"],
        "error": ["download", "errback", "pipeline"],
        "ignored": ["download", "errback", "pipeline"],
        "redirect": ["download", "scheduled"],
    }


def test_a_default_header_can_be_changed_and_removed():
    middleware, request = DefaultHeadersMiddleware({"accept": "a", "B": "b"}.items()), Request(URL)
    internals.set_default_header(middleware, "Accept", "c")
    internals.set_default_header(middleware, "B", None)
    middleware.process_request(request)
    assert dict(request.headers) == {b"Accept": [b"c"]}


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize("hook", ["process_request", "process_response"])
@pytest.mark.parametrize("answer", [None, Response(URL, 201), Request(URL + "b"), "text"])
async def test_the_quick_middleware_loop_does_what_scrapys_does(running, hook, answer, is_awaited):
    async def later():
        return answer

    def respond(self, request, response=None):
        return later() if is_awaited else answer

    async def download(request):
        return Response(URL, headers=request.headers)

    async def outcome():
        try:
            result = await manager.download_async(download, Request(URL))
        except Exception as error:
            return type(error)
        return type(result), result.url, getattr(result, "status", 0), result.headers

    crawler = await running(DOWNLOADER_MIDDLEWARES={type("Middle", (), {hook: respond}): 545})
    manager = crawler.engine.downloader.middleware
    expected = await outcome()
    internals.await_only_awaitables(manager)
    assert {"_process_request", "_process_response"} <= vars(manager).keys()
    manager.methods["process_request"].clear()  # Scrapy's own loop would now differ.
    assert await outcome() == expected
