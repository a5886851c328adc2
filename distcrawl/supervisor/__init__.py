"""`distcrawl up`: several nodes on one PC, and their Redis, kept running as one crawl."""
