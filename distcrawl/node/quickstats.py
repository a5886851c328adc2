"""Scrapy's statistics, less its costly watch for a deprecated argument, which is still accepted."""

from scrapy.statscollectors import MemoryStatsCollector


class QuickStats(MemoryStatsCollector):
    __getattribute__ = object.__getattribute__
