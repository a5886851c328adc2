"""Scrapy's hooks into distcrawl's frontier and cluster."""
