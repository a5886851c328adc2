"""Pages that need JavaScript, run in Chromium through scrapy-playwright."""
