"""Nodes under scrapyd, and `distcrawl fleet`, which runs one crawl on many scrapyds."""
