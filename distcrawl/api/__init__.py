"""`distcrawl.crawl` and `distcrawl.read`: crawling and reading from a Python program."""
