"""Scrapy's feeds, written from the journal."""
