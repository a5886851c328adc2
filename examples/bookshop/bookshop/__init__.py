"""An ordinary Scrapy project. Only its ADDONS setting knows of distcrawl."""
