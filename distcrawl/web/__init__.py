"""What URLs, pages, seeds and robots rules mean. No network, no Scrapy."""
