"""One Scrapy process: the add-on, the scheduler, downloads, rendering and feeds."""
