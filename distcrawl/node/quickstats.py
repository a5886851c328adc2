"""Scrapy's statistics, less a watch for a deprecated argument, which slows each use severalfold."""

from scrapy.statscollectors import MemoryStatsCollector


class QuickStats(MemoryStatsCollector):
    __getattribute__ = object.__getattribute__
