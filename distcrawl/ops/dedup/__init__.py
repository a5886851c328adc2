"""Near-duplicate detection for pages from outside a crawl."""
