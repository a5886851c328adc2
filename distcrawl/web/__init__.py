"""What URLs, pages, seeds and robots rules mean. No network, no Scrapy."""

from distcrawl.web.compiled import load

WHY_NOT_COMPILED = load()
