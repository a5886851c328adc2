"""Our way through the middlewares, against Scrapy's own."""

import itertools
from types import SimpleNamespace

import pytest
from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.http import Response
from twisted.internet.defer import succeed

from distcrawl.node.download.chain import Chain

pytestmark = pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")


async def later(value):
    return value


def fail(given):
    raise LookupError


ANSWERS = {
    "the same": lambda given: given,
    "None": lambda given: None,
    "a response": lambda given: Response("http://made.test/"),
    "a request": lambda given: Request("http://other.test/"),
    "junk": lambda given: 7,
    "an error": fail,
    "the same, later": later,
    "a response, later": lambda given: later(Response("http://later.test/")),
    "a Deferred": succeed,
}


class Middleware:
    def __init__(self, calls, on_request="None", on_response="the same", on_error="None"):
        self.calls, self.answers = calls, (on_request, on_response, on_error)

    def answer(self, hook, given):
        self.calls.append((self.answers, hook, repr(given)))
        return ANSWERS[self.answers[hook]](given)

    def process_request(self, request):
        return self.answer(0, None)

    def process_response(self, request, response, spider):
        assert spider == "the spider"
        return self.answer(1, response)

    def process_exception(self, request, exception):
        return self.answer(2, None)


async def outcome(way, answers):
    async def send(request):
        calls.append("sent")
        return Response(request.url)

    calls = []
    middlewares = Middleware(calls), Middleware(calls, *answers), Middleware(calls)
    crawler = SimpleNamespace(spider="the spider")
    download = way(DownloaderMiddlewareManager(*middlewares, crawler=crawler))
    try:
        return repr(await download(send, Request("http://site.test/"))), calls
    except Exception as error:
        return type(error), calls


async def test_every_answer_of_a_middleware_ends_as_in_scrapy():
    for answers in itertools.product(ANSWERS, ANSWERS, ("None", "a response", "a request")):
        ours = await outcome(lambda manager: Chain(manager).download, answers)
        assert ours == await outcome(lambda manager: manager.download_async, answers), answers
