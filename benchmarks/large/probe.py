"""A Scrapy extension that times the reactor, by its thread's CPU time, until the crawl is paused.

A timer rings once on each pass of a busy loop, which gives the longest pass. A profiling signal
notes which of the loop's calls is running, which gives the longest call to within one interval.
"""

import asyncio
import atexit
import gc
import json
import signal
import sys
import time
from pathlib import Path
from types import FrameType
from typing import Self

from scrapy.crawler import Crawler

from distcrawl.node.node import Node

INTERVAL = 0.004
REPORT = "stalls.jsonl"
SETTING = "EXTENSIONS=" + json.dumps({f"{__name__}.Probe": 0})


class Probe:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._longest = {"pass": 0.0, "call": 0.0, "collection": 0.0}
        self._loop_frame: FrameType | None = None
        self._call: FrameType | None = None
        self._pass_began = self._call_began = self._sampled = self._collection_began = 0.0
        asyncio.get_event_loop().call_soon(self._start)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Node.of(crawler))

    def _start(self) -> None:
        self._loop_frame = sys._getframe(1)
        self._pass_began = self._sampled = time.thread_time()
        gc.callbacks.append(self._collecting)
        signal.signal(signal.SIGPROF, self._sample)
        signal.setitimer(signal.ITIMER_PROF, INTERVAL, INTERVAL)
        atexit.register(signal.setitimer, signal.ITIMER_PROF, 0)  # Unhandled, the signal kills.
        self._ring()

    def _ring(self) -> None:
        now = time.thread_time()
        self._note("pass", now - self._pass_began, "")
        self._pass_began, self._call = now, None
        if self._node.sessions and self._node.crawl.control.paused:
            signal.setitimer(signal.ITIMER_PROF, 0)
        else:
            asyncio.get_running_loop().call_later(INTERVAL, self._ring)

    def _sample(self, _number: int, innermost: FrameType | None) -> None:
        now, call = time.thread_time(), innermost
        while call and call.f_back is not self._loop_frame:
            call = call.f_back
        if call is None or call is not self._call:
            self._call, self._call_began = call, self._sampled
        self._sampled = now
        place = " > ".join(frame.f_code.co_qualname for frame in (call, innermost) if frame)
        self._note("call", now - self._call_began, place)

    def _collecting(self, phase: str, _info: object) -> None:
        if phase == "start":
            self._collection_began = time.thread_time()
        else:
            self._note("collection", time.thread_time() - self._collection_began, "")

    def _note(self, kind: str, seconds: float, place: str) -> None:
        if seconds > self._longest[kind]:
            self._longest[kind] = seconds
            with Path(REPORT).open("a") as report:
                print(json.dumps([kind, seconds, place]), file=report)


def longest(folder: Path, kind: str) -> tuple[float, str]:
    """Of all nodes that ran in the folder: the seconds, and where they were spent."""
    notes = map(json.loads, (folder / REPORT).read_text().splitlines())
    return max([(0.0, ""), *((took, place) for noted, took, place in notes if noted == kind)])
