"""Fetching a crawl's pages again, and telling what changed."""
