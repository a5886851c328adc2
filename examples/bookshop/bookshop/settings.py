BOT_NAME = "bookshop"
SPIDER_MODULES = ["bookshop.spiders"]
ITEM_PIPELINES = {"bookshop.pipelines.PricePipeline": 300}
DOWNLOADER_MIDDLEWARES = {"bookshop.middlewares.CurrencyMiddleware": 543}
DOWNLOAD_DELAY = 0.05
LOG_LEVEL = "INFO"

ADDONS = {"distcrawl.Addon": 0}
