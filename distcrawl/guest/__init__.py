"""Guests: the spiders of any Scrapy project, run unchanged on distcrawl's frontier."""
