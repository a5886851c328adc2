"""A fast, polite, crash-proof web crawler for one PC or many, built on Scrapy."""

__version__ = "0.1.0"
