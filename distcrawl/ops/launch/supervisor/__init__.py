"""`distcrawl up`: several nodes on one machine, and their Redis, kept running as one crawl."""
