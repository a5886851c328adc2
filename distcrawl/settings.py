"""The project's Scrapy settings. docs/settings.md explains those that users change."""

import os
from importlib.util import find_spec

from distcrawl import __version__
from distcrawl.web import urls

BOT_NAME = "distcrawl"
USER_AGENT = f"distcrawl/{__version__} (a polite crawler; it obeys robots.txt for 'distcrawl')"
# Scrapy's, less its Accept-Language: a site that negotiates then answers in its own language.
DEFAULT_REQUEST_HEADERS = {
    "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
}

# Politeness and limits. These belong to the crawl, and hold for the whole cluster.
DOWNLOAD_DELAY = 1.0
CONCURRENT_REQUESTS_PER_DOMAIN = 1
POLITENESS_IP_DELAY = None
ROBOTSTXT_OBEY = True
SITEMAPS_ENABLED = True
ALLOW_PRIVATE_ADDRESSES = False
URLLENGTH_LIMIT = 8192
TRAP_PATH_REPEATS = 3
TRAP_QUERY_GROWTH = 8
TRAP_REPEATED_PAGES = 1000
TRAP_FILTER_VIEWS = 50

# Real pages, each once. These belong to the crawl too, and only the site spider uses them.
SKIP_FALSE_PAGES = True
SKIP_INTERSTITIALS = True
MERGE_URL_VARIANTS = True
FOLLOW_HEAD_LINKS = True
WITHHOLD_PREFERENCE_COOKIES = True
SKIP_ACTION_LINKS = True

# Near-duplicates. These belong to the crawl too.
NEARDUP_ENABLED = True
NEARDUP_DROP = True  # False keeps them, with `duplicate_of` and `similarity`.
NEARDUP_ALGORITHM = "bloom"
NEARDUP_THRESHOLD = None  # The algorithm's own.

# A record's text and fields. These belong to the crawl too.
TEXT_FORMAT = "plain"
CONTENT_SELECTOR = None
EXCLUDE_SELECTOR = None
FIELDS: dict[str, str | list[str]] = {}

# The node.
CONCURRENT_REQUESTS = 256
DOWNLOAD_DELAY_JITTER = 0.0
DOWNLOAD_TIMEOUT = 30
DOWNLOAD_MAXSIZE = 32 * 1024 * 1024
DOWNLOAD_VERIFY_CERTIFICATES = True
# Scrapy's, and the others by which Cloudflare says that it cannot reach a site.
RETRY_HTTP_CODES = [408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 525, 530]
DNS_OVERRIDES: dict[str, str] = {}
DNS_TIMEOUT = 15
DNSCACHE_SIZE = 20_000
STRIP_PARAMETERS = list(urls.TRACKING_PARAMETERS)
FILE_TYPES: list[str] = []
RECORD_LINKS = "anchors"
WARC_ENABLED = False
WARC_FILE_SIZE = 1_000_000_000
RESULTS_URL = None  # It belongs to the crawl.
RESULTS_BATCH_PAGES = 256
RESULTS_BATCH_SECONDS = 10.0
STOP_GRACE = 4.0
PROGRESS_INTERVAL = 3.0

# Pages that need JavaScript.
RENDER_PATTERN = None  # A regular expression on the URL.
RENDER_BROWSER = None  # Chromium, as found on PATH.
RENDER_TABS = 4
RENDER_TIMEOUT = 30.0

# Gnutella.
GNUTELLA_REVERSE_DNS = True
GNUTELLA_REVISIT_DELAY = None  # What real servents ask for.

# The cluster.
REDIS_URL = os.environ.get("DISTCRAWL_REDIS_URL")
CLUSTER_RECEIPTS = True
CLUSTER_LEASE = 10.0
CLUSTER_WEIGHT = 1.0
CLUSTER_BUCKETS = 1024
CLUSTER_SHARE_PAGES = True
SCHEDULER_FLUSH_ON_START = False

DISTCRAWL_PROJECT = True  # Tells the add-on that these settings are loaded.
ADDONS = {"distcrawl.Addon": 0}
SPIDER_MODULES = ["distcrawl.spiders"]
COMMANDS_MODULE = "distcrawl.cli.scrapy_commands"
SCHEDULER = "distcrawl.node.scheduler.Scheduler"
DOWNLOADER = "distcrawl.node.download.downloader.Downloader"
DOWNLOAD_HANDLERS = {
    "http": "distcrawl.node.download.handler.HttpHandler",
    "https": "distcrawl.node.download.handler.HttpHandler",
    "data": None,
    "file": None,
    "ftp": None,
    "s3": None,
}
REQUEST_FINGERPRINTER_CLASS = "distcrawl.frontier.codec.Fingerprinter"
DOWNLOADER_MIDDLEWARES = {
    "middlewares.politeness.AffinityMiddleware": 10,
    "middlewares.reading.ReadingMiddleware": 20,
    "middlewares.robots.RobotsMiddleware": 100,
    "middlewares.rendering.RenderingMiddleware": 540,
    "middlewares.redirects.RedirectMiddleware": 600,
    "middlewares.recrawl.RecrawlMiddleware": 610,
    "middlewares.cookies.CookiesMiddleware": 700,
    "middlewares.checkpoint.PoisonMiddleware": 990,
    "middlewares.politeness.PolitenessMiddleware": 1000,
    "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None,
    "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
    "scrapy.downloadermiddlewares.downloadtimeout.DownloadTimeoutMiddleware": None,
    "scrapy.downloadermiddlewares.redirect.MetaRefreshMiddleware": None,
    "scrapy.downloadermiddlewares.redirect.RedirectMiddleware": None,
    "scrapy.downloadermiddlewares.cookies.CookiesMiddleware": None,
}
SPIDER_MIDDLEWARES = {
    "middlewares.checkpoint.StartMiddleware": 1,
    "middlewares.checkpoint.CheckpointMiddleware": 60,
    "middlewares.reading.ReadAheadMiddleware": 10_000,
    # The spider sets depth and referer itself, at a fraction of the cost.
    "scrapy.spidermiddlewares.start.StartSpiderMiddleware": None,
    "scrapy.spidermiddlewares.referer.RefererMiddleware": None,
    "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": None,
    "scrapy.spidermiddlewares.depth.DepthMiddleware": None,
    "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None,
}
ITEM_PIPELINES = {
    "pipelines.realpages.RealPagePipeline": 5,
    "pipelines.neardup.NearDuplicatePipeline": 50,
    "pipelines.warc.WarcPipeline": 990,
    "pipelines.journal.JournalPipeline": 1000,
}
EXTENSIONS = {
    "distcrawl.node.feeds.extension.Feeds": 0,
    "distcrawl.node.progress.Progress": 10,
    "distcrawl.console.recorder.Recorder": 20,
    "scrapy.extensions.feedexport.FeedExporter": None,
    "scrapy.extensions.spiderstate.SpiderState": None,  # It would unpickle a file in JOBDIR.
    "scrapy.extensions.throttle.AutoThrottle": None,  # It steers slots, which are not used.
    "scrapy.extensions.telnet.TelnetConsole": None,
    "scrapy.extensions.remote_control.RemoteControl": None,
}
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
FEED_EXPORT_ENCODING = "utf-8"

ASYNCIO_EVENT_LOOP = "uvloop.Loop" if find_spec("uvloop") else None
CONCURRENT_ITEMS = 1
SCRAPER_SLOT_MAX_ACTIVE_SIZE = 2 * DOWNLOAD_MAXSIZE  # Past it, all downloads wait.
WARN_ON_GENERATOR_RETURN_VALUE = False

# The log goes to JOBDIR; `-L LEVEL` shows it on the terminal too.
LOG_ENABLED = False
LOG_LEVEL = "INFO"
LOG_VERSIONS: list[str] = []
LOG_FORMATTER = "distcrawl.node.log.QuietLogFormatter"
RETRY_GIVE_UP_LOG_LEVEL = "DEBUG"
STATS_CLASS = "distcrawl.node.quickstats.QuickStats"
STATS_DUMP = False
DOWNLOADER_STATS = False  # It serialises every request, only to count its bytes.
